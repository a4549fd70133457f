package adopt

import (
	"context"
	_ "embed"
	"errors"
	"io/fs"
	"os"
	"slices"

	"github.com/slipway-k8s/slipway/docker"
	"github.com/slipway-k8s/slipway/internal/plan"
	"github.com/slipway-k8s/slipway/internal/rke"
	"github.com/slipway-k8s/slipway/internal/state"
	"github.com/slipway-k8s/slipway/services"
)

// RemoveSlipway takes what is left of Slipway off a host that RKE's containers run again.
type RemoveSlipway struct {
	Host    string
	Folders services.Folders
}

// Describe implements [plan.Step].
func (s RemoveSlipway) Describe() plan.Description {
	return plan.Description{Host: s.Host, Action: "remove", Subject: "Slipway's files and containerd"}
}

//go:embed scripts/remove-slipway.sh
var removeSlipwayScript string

// Run implements [plan.Step]. The host's marker is removed last.
func (s RemoveSlipway) Run(ctx context.Context, env *plan.Env, _ plan.Report) error {
	engine := env.Hosts[s.Host].Docker
	if err := engine.StopAndRemove(ctx, services.Containerd); err != nil {
		return err
	}
	_, err := engine.Script(ctx, removeSlipwayScript, docker.Ledger, docker.KeptDir, services.MarkerPath,
		services.RunDir, s.Folders.Containerd)
	return err
}

// RemoveRKE takes RKE's containers, pods and keys off a host, for good.
type RemoveRKE struct {
	Host    string
	Folders services.Folders
	// Ours are the files that Slipway writes. Named are the other paths in its components' flags.
	Ours, Named []string
	Unconverted bool // its pods are still in Docker
}

// Describe implements [plan.Step].
func (s RemoveRKE) Describe() plan.Description {
	return plan.Description{
		Host: s.Host, Action: "delete", Subject: "RKE's containers and keys", Reason: "there is no rollback after this",
		Destroys: true,
	}
}

//go:embed scripts/remove-rke.sh
var removeRKEScript string

// Run implements [plan.Step]. The containers are removed last, because a later run sees from them that work is left.
func (s RemoveRKE) Run(ctx context.Context, env *plan.Env, _ plan.Report) error {
	engine := env.Hosts[s.Host].Docker
	for _, name := range slices.Backward(rke.Services()) {
		if err := engine.Park(ctx, name, rke.Parked(name)); err != nil {
			return err
		}
	}
	all, err := engine.Containers(ctx)
	if err == nil && s.Unconverted {
		err = removeDockerPods(ctx, engine, s.Folders)
	}
	if err == nil {
		err = engine.Claim(ctx, s.Ours)
	}
	if err == nil {
		args := append([]string{docker.Ledger, docker.KeptDir, s.Folders.Config, s.Folders.Prefix()}, s.Named...)
		_, err = engine.Script(ctx, removeRKEScript, args...)
	}
	// Containers without RKE's label go first: they are recognized as RKE's only while a labelled container exists.
	for _, labelled := range []bool{false, true} {
		for name, c := range all {
			if err == nil && rke.Owns(c) && (c.Labels[rke.Label] != "") == labelled {
				err = engine.Remove(ctx, name)
			}
		}
	}
	return err
}

// ForgetState sets aside the state of a cluster that is RKE's again.
type ForgetState struct{}

// Describe implements [plan.Step].
func (ForgetState) Describe() plan.Description {
	return plan.Description{Action: "set aside", Subject: "the state", Reason: "the cluster is RKE's again"}
}

// Run implements [plan.Step].
func (ForgetState) Run(_ context.Context, env *plan.Env, _ plan.Report) error {
	if err := os.Remove(env.Files.Previous()); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	_, err := state.SetAside(env.Files.State)
	return err
}
