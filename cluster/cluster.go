// Package cluster owns the operations on a cluster. Each one observes the
// hosts, plans, and applies the plan; so each can be previewed, interrupted and repeated.
package cluster

import (
	"context"
	"errors"
	"fmt"

	"github.com/sirupsen/logrus"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/internal/plan"
	"github.com/slipway-k8s/slipway/internal/state"
)

// Options are the choices of one run. The zero value works.
type Options struct {
	// Log takes warnings and details. Nil discards them.
	Log logrus.FieldLogger
	// Progress is told of each stage and step, from many goroutines.
	Progress func(Event)
	// Interrupt, once closed, stops the run when its running steps have finished.
	// Cancelling the context stops it sooner, and rolls those steps back.
	Interrupt <-chan struct{}
	// SkipPortCheck leaves out the check of ports between hosts.
	SkipPortCheck bool
}

// KubeconfigPath is where [Up] writes a cluster's kubeconfig.
func KubeconfigPath(c *config.Config) string { return state.FilesBeside(c.Path()).Kubeconfig }

// Preview returns what [Up] would do. It changes nothing on the hosts or in the cluster.
func Preview(ctx context.Context, c *config.Config, o Options) (Plan, error) {
	s, err := open(c, o)
	if err != nil {
		return Plan{}, err
	}
	defer s.close(ctx)
	if err := s.connect(ctx); err != nil {
		return Plan{}, err
	}
	p, err := s.planUp(ctx)
	return describe(p), err
}

// Up makes the cluster as the configuration says, and returns the plan that it
// ran. With no error, every node is Ready and cluster DNS is available.
func Up(ctx context.Context, c *config.Config, o Options) (Plan, error) {
	s, err := open(c, o)
	if err != nil {
		return Plan{}, err
	}
	defer s.close(ctx)
	if err := s.connect(ctx); err != nil {
		return Plan{}, err
	}
	if ctx, err = s.occupy(ctx); err != nil {
		return Plan{}, err
	}
	p, err := s.planUp(ctx)
	if err != nil {
		return Plan{}, err
	}
	return describe(p), s.apply(ctx, p)
}

// Remove takes the cluster off its hosts, with etcd's data and every key, and
// then deletes the state and the kubeconfig. It keeps those if a host was not cleaned.
func Remove(ctx context.Context, c *config.Config, o Options) error {
	s, err := open(c, o)
	if err != nil {
		return err
	}
	defer s.close(ctx)
	unreachable := s.connect(ctx)
	if ctx, err = s.occupy(ctx); err != nil {
		return errors.Join(unreachable, err)
	}
	if err := s.gatherFacts(ctx); err != nil {
		return errors.Join(unreachable, err)
	}
	p, err := plan.Remove(s.world)
	if err != nil {
		return errors.Join(unreachable, err)
	}
	s.expectLocksToGo()
	if err := errors.Join(unreachable, s.apply(ctx, p)); err != nil {
		return fmt.Errorf("%w\nnot every host is clean, so the state is kept: run `slipway remove` again, "+
			"or first drop from the file any host that is gone for good", err)
	}
	s.warnOfUnlisted()
	return s.files.Delete()
}

// ServerVersion asks a running cluster for its version of Kubernetes.
func ServerVersion(ctx context.Context, c *config.Config, o Options) (string, error) {
	s, err := open(c, o)
	if err != nil {
		return "", err
	}
	defer s.close(ctx)
	if s.world.State == nil {
		return "", fmt.Errorf("there is no state at %s: run `slipway up` first", s.files.State)
	}
	s.nodes = c.NodesWith(config.ControlPlane)
	if err := s.connect(ctx); len(s.env.Hosts) == 0 {
		return "", err
	}
	if err := s.useKeys(s.world.State.PKI); err != nil {
		return "", err
	}
	return s.env.API.Version(ctx)
}
