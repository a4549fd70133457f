package component

import (
	"context"
	"time"

	"github.com/slipway-k8s/slipway/internal/plan"
	"github.com/slipway-k8s/slipway/internal/probe"
	"github.com/slipway-k8s/slipway/services"
)

// handOverTimeout is short, since a hand-over only saves time.
const handOverTimeout = 3 * time.Second

// leaseAPI is the part of the API client that [identityOfLeader] uses.
type leaseAPI interface {
	LeaseHolder(ctx context.Context, name string) (string, error)
}

// prepareHandOver returns what to call once a component's process has ended. A controller manager or a scheduler keeps
// its lease when it stops, and the others would wait 15 seconds for the lease to expire.
func prepareHandOver(ctx context.Context, env *plan.Env, host string, c services.Component) func(context.Context) {
	leads := func(ctx context.Context) (bool, error) { return probe.Leads(ctx, env, host, c) }
	holder, err := identityOfLeader(ctx, env.API, c.Spec.Name, leads)
	return func(ctx context.Context) {
		ctx, cancel := context.WithTimeout(ctx, handOverTimeout)
		defer cancel()
		if holder != "" {
			err = env.API.ReleaseLease(ctx, c.Spec.Name, holder)
		}
		if err != nil {
			env.Log.Debugf("%s: any lease of %s is left to expire: %v", host, c.Spec.Name, err)
		}
	}
}

// identityOfLeader returns the name under which a process holds a lease, or "" if it does not. The name says nothing
// certain of the host, so the process must say that it leads while the holder stays the same.
func identityOfLeader(
	ctx context.Context, api leaseAPI, lease string, leads func(context.Context) (bool, error),
) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, handOverTimeout)
	defer cancel()
	before, err := api.LeaseHolder(ctx, lease)
	if err != nil {
		return "", err
	}
	if isLeader, err := leads(ctx); err != nil || !isLeader {
		return "", err
	}
	if after, err := api.LeaseHolder(ctx, lease); err != nil || after != before {
		return "", err
	}
	return before, nil
}
