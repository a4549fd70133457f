package observe

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/internal/actual"
	"github.com/slipway-k8s/slipway/internal/state"
)

// A Request says why a cluster is surveyed.
type Request struct {
	// Lock is set by a run that may change the cluster.
	Lock bool
	// MustExist refuses hosts that hold no cluster.
	MustExist bool
	// InspectsNext is set if [Inspect] follows at once, so that its connections can be opened early.
	InspectsNext bool
	// Restoring is set by a restore, which brings a state of its own.
	Restoring bool
}

// ErrNoCluster is the error of a command that needs a cluster, and finds none.
var ErrNoCluster = errors.New("these hosts hold no cluster: run `slipway up` first")

// Survey reaches the hosts of cluster.yml and those that were removed from it, checks whose they are, and chooses
// the state. If it takes the locks, the returned context ends when one is lost.
func Survey(ctx context.Context, s *Session, r Request) (context.Context, error) {
	s.EndsTunnel = r.Restoring
	began := time.Now()
	if err := reach(ctx, s, r); err != nil {
		return ctx, err
	}
	if r.InspectsNext {
		takeHeadStart(ctx, s)
	}
	var err error
	if r.Lock {
		ctx, err = lockAndRead(ctx, s, began)
	} else {
		err = readFacts(ctx, s)
	}
	if err != nil {
		return ctx, err
	}
	local := s.Actual.State
	if err := chooseState(ctx, s, local); err != nil {
		return ctx, err
	}
	if err := checkCluster(ctx, s, r, local); err != nil {
		return ctx, err
	}
	if err := reachDeparting(ctx, s, r); err != nil {
		return ctx, err
	}
	// A departing host may have the newest copy.
	if len(s.departing) > 0 {
		if err := chooseState(ctx, s, local); err != nil {
			return ctx, err
		}
		if err := s.checkStale(local); err != nil {
			return ctx, err
		}
	}
	if r.MustExist && !s.Actual.Established() {
		return ctx, ErrNoCluster
	}
	return ctx, nil
}

func isNew(seen actual.Cluster) bool { return seen.State == nil && seen.Empty() }

// reach connects, and runs the checks that need no helper container.
func reach(ctx context.Context, s *Session, r Request) error {
	if err := s.ReadControlPlane(ctx); err != nil {
		return err
	}
	if err := connectAll(ctx, s); err != nil {
		noWayIn := len(s.Nodes) == 0 && len(s.Config.NodesWith(config.ControlPlane)) > 0
		if noWayIn || !allUnreachable(err) || isNew(s.Actual) {
			return err
		}
		if s.Options.ForApproval && r.Lock {
			return fmt.Errorf("%w\na saved plan needs every host, so nothing was changed; "+
				"run the command again when the host is back", err)
		}
		s.Unreachable = err
		s.Options.Log.Warnf("%v\ncontinuing with only the changes that are safe without the unreachable hosts", err)
	}
	if err := errors.Join(CheckHosts(s.Actual), s.Kind.CheckLocation(s.Actual, r.Restoring)); err != nil {
		return err
	}
	if r.MustExist && isNew(s.Actual) {
		return ErrNoCluster
	}
	return nil
}

func checkCluster(ctx context.Context, s *Session, r Request, local *state.State) error {
	// A snapshot brings a state of its own, against which the hosts are then checked.
	if !r.Restoring || s.Actual.State != nil {
		if err := CheckOwner(s.Config, s.Actual); err != nil {
			return err
		}
	}
	if err := CheckIdentity(ctx, s, local); err != nil {
		return err
	}
	return s.checkStale(local)
}

// ReadOnly is [Survey] for a command that only reports: it takes no lock, and continues if hosts cannot be reached.
func ReadOnly(ctx context.Context, s *Session) error {
	if err := ResolveLogins(ctx, s); err != nil {
		s.Options.Log.Warn(err)
	}
	if err := s.ReadControlPlane(ctx); err != nil {
		return err
	}
	s.Unreachable = connectAll(ctx, s)
	if err := readFacts(ctx, s); err != nil {
		s.Options.Log.Warn(err)
	}
	copies, err := StateCopies(ctx, s, s.Actual.State)
	if err == nil {
		s.Actual.State, err = Newest(s.Actual.State, copies)
	}
	switch {
	case err != nil:
		return err
	case s.Actual.State == nil && s.Unreachable != nil: // such a host may have a copy
		return errors.Join(s.Unreachable, s.NeedState())
	case s.Actual.State == nil:
		return cmp.Or(CheckHosts(s.Actual),
			errors.New("there is no state here or on the hosts: run `slipway up` first"))
	case s.Unreachable != nil:
		s.Options.Log.Warn(s.Unreachable)
	}
	return nil
}

// Refresh reads the hosts again, between two plans of one run.
func Refresh(ctx context.Context, s *Session) error {
	seen := &s.Actual
	seen.API, seen.Unsaved = nil, ""
	seen.State = cmp.Or(s.Env.Saved, seen.State)
	seen.Kubeconfig = readKubeconfig(s.Env.Files)
	s.departing = slices.DeleteFunc(s.departing, func(n config.Node) bool {
		_, inCluster := seen.State.Node(n.Name)
		if !inCluster {
			delete(seen.Hosts, n.Name)
		}
		return !inCluster
	})
	err := s.ReadControlPlane(ctx)
	followTunnel(s)
	return errors.Join(err, s.ReadHosts(ctx, s.Reached()))
}

func (s *Session) checkStale(local *state.State) error {
	if s.Options.ForApproval {
		return nil
	}
	return checkStaleFile(s.Config, local, s.Actual.State)
}
