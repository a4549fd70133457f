package cluster

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/internal/desired"
	"github.com/slipway-k8s/slipway/internal/phase"
	"github.com/slipway-k8s/slipway/internal/reconcile"
	"github.com/slipway-k8s/slipway/internal/state"
	"github.com/slipway-k8s/slipway/services"
)

// A Rotation says which keys to replace. The zero value is every certificate but the CAs.
type Rotation struct {
	// Services limits the rotation to the certificates of some of [RotatableServices].
	Services []string
	// CA replaces the CAs and every certificate. [Options.CertDir] may hold the new ones.
	CA bool
	// ServiceAccount signs tokens with a new key, and accepts both until Finish.
	ServiceAccount bool
	// Finish continues the paused rotations that CA and ServiceAccount select. If neither is set, it continues the only
	// rotation in progress.
	Finish bool
	// Force continues even if pods depend on an old key.
	Force bool
	// Preview plans the next phase, and changes nothing.
	Preview bool
}

// RotatableServices are the names that [Rotation.Services] takes.
func RotatableServices() []string {
	hasNoCertificate := func(name string) bool { return services.LeavesOf(name) == nil }
	return append(slices.DeleteFunc(services.Names(), hasNoCertificate), "admin")
}

// Rotated is what a rotation did.
type Rotated struct {
	Plan Plan
	// Pauses are the rotations that wait for [Rotation.Finish].
	Pauses []Pause
}

// A Pause is a rotation that waits for the user. Both the old and the new key work meanwhile.
type Pause struct {
	ServiceAccount bool // or else the CAs
	// Dependents are the pods and Secrets that may know only the old key.
	Dependents []string
	// Offline are the edge nodes that the next phase would disconnect.
	Offline []string
	// Switched is set if the new CAs already issue certificates, and only removing the old CAs is left.
	Switched bool
}

func (r Rotation) onlyCertificates() bool { return !r.CA && !r.ServiceAccount && !r.Finish }

func (r Rotation) check(o Options) error {
	for _, name := range r.Services {
		if services.LeavesOf(name) == nil {
			return fmt.Errorf("there is no service %q: use one of %s", name, strings.Join(RotatableServices(), ", "))
		}
	}
	switch {
	case len(r.Services) > 0 && !r.onlyCertificates():
		return errors.New(
			"--service only selects certificates: leave it out with --rotate-ca, --service-account and --finish")
	case o.CertDir != "" && (!r.CA || r.Finish):
		return errors.New("--cert-dir works only when starting --rotate-ca; " +
			"to install new certificates from the same CA, run `slipway up --custom-certs`")
	}
	return nil
}

// Rotate replaces keys with no outage. Called again after an interruption, it continues where it stopped.
func Rotate(ctx context.Context, c *config.Config, o Options, r Rotation) (Rotated, error) {
	if err := r.check(o); err != nil {
		return Rotated{}, err
	}
	request := desired.Request{CA: r.CA && !r.Finish, Tokens: r.ServiceAccount && !r.Finish}
	if r.onlyCertificates() {
		request.Leaves = func(leaf string) bool {
			hasLeaf := func(service string) bool { return slices.Contains(services.LeavesOf(service), leaf) }
			return len(r.Services) == 0 || slices.ContainsFunc(r.Services, hasLeaf)
		}
	}
	return r.run(ctx, c, o, request)
}

func (r Rotation) run(ctx context.Context, c *config.Config, o Options, request desired.Request) (Rotated, error) {
	return withRun(ctx, c, o, func(run *reconcile.Run) (Rotated, error) {
		result, err := run.Rotate(ctx, request, r.toContinue, !r.Preview)
		return outcome(run, result, err)
	})
}

// toContinue chooses which of the rotations in progress this run moves forward.
func (r Rotation) toContinue(inProgress state.Rotations) (phase.Rotate, error) {
	if !r.Finish {
		return phase.Rotate{CA: r.CA, Tokens: r.ServiceAccount, Force: r.Force}, nil
	}
	both := !r.CA && !r.ServiceAccount
	chosen := phase.Rotate{
		CA:     (r.CA || both) && inProgress.CA.Phase != "",
		Tokens: (r.ServiceAccount || both) && inProgress.Tokens.Phase != "",
		// A rotation that was interrupted before its pause has not shown its pods yet.
		FinishCA: inProgress.CA.Phase == state.Pods, FinishTokens: true, Force: r.Force,
	}
	if both && chosen.CA && chosen.Tokens {
		return chosen, errors.New(
			"two rotations are in progress: add --rotate-ca or --service-account to choose which rotation to finish")
	}
	if !chosen.CA && !chosen.Tokens {
		return chosen, errors.New("no such rotation is in progress, so there is nothing to finish")
	}
	return chosen, nil
}

// RotateEncryptionKey encrypts every Secret with a new key, and removes the old key. With preview it only plans the
// next phase.
func RotateEncryptionKey(ctx context.Context, c *config.Config, o Options, preview bool) (Plan, error) {
	done, err := Rotation{Preview: preview}.run(ctx, c, o, desired.Request{EncryptionKey: true})
	return done.Plan, err
}
