package cluster

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/internal/etcd"
	"github.com/slipway-k8s/slipway/internal/kube"
	"github.com/slipway-k8s/slipway/internal/plan"
	"github.com/slipway-k8s/slipway/internal/state"
	"github.com/slipway-k8s/slipway/pki"
)

// A request is what a run is for, beyond the file.
type request struct {
	preview bool
	wish    plan.Wish
	// rotate, if set, makes it a rotation, and chooses what to carry on once the state that counts is known.
	rotate func(state.Rotations) (plan.Rotate, error)
}

// run brings the cluster to what the file and the request say.
func run(ctx context.Context, c *config.Config, o Options, r request) (Rotated, error) {
	s, err := open(c, o)
	if err != nil {
		return Rotated{}, err
	}
	defer s.close(ctx)
	s.wish, s.rotating, s.mustExist, s.checksBackups = r.wish, r.rotate != nil, r.rotate != nil, r.rotate == nil
	if err := errors.Join(s.checkFlags(), s.readSupplied()); err != nil {
		return Rotated{}, err
	}
	// A rotation must not depend on where the user's add-ons come from.
	if err := s.gather(ctx, !s.rotating && !o.SkipAddOns); err != nil {
		return Rotated{}, err
	}
	var done Rotated
	if ctx, err = s.survey(ctx, !r.preview); err == nil && s.rotating {
		s.holdBackUploads(ctx)
		if err = s.checkExists(); err == nil {
			s.rotate, err = r.rotate(s.world.State.Rotations)
		}
	}
	if err == nil {
		done, err = s.converge(ctx, !r.preview)
	}
	if err != nil {
		return Rotated{}, errors.Join(s.unreachable, err)
	}
	if s.unreachable != nil {
		return done, errors.Join(append(s.unresolved, &IncompleteError{s.unreachable})...)
	}
	return done, errors.Join(s.unresolved...)
}

var errNoCluster = errors.New("these hosts hold no cluster: run `slipway up` first")

func (s *session) checkExists() error {
	if s.world.State == nil || !s.world.State.Established {
		return errNoCluster
	}
	return nil
}

// mostUnseen is how many plans may come before the API runs: for a hosted one's address, for etcd's quorum, and for the API.
const mostUnseen = 3

// converge observes, plans and applies, once for each phase.
func (s *session) converge(ctx context.Context, apply bool) (Rotated, error) {
	done := Rotated{Plan: describe(plan.Plan{})}
	for unseen, repaired := 0, false; ; {
		p, err := s.planUp(ctx)
		if s.world.API == nil {
			// The first plan may have had to start it. A later one that cannot see it would be followed by another, without end.
			if unseen++; unseen > mostUnseen && err == nil {
				err = errors.New("the API cannot be read, so the rest cannot be planned\nsee `slipway status`")
			}
		}
		if err == nil && apply {
			err = s.apply(ctx, p)
		}
		// A member that was stopped shows its damage only now. The next plan replaces it.
		if errors.Is(err, etcd.ErrDamaged) && !repaired {
			s.options.Log.Warn(err)
			repaired, p.More, p.Stages = true, true, nil
		} else if err != nil {
			return Rotated{}, err
		}
		if s.unresolved = p.Unresolved; apply {
			done.Plan.Stages = append(done.Plan.Stages, describe(p).Stages...)
		} else {
			done.Plan = s.preview(p)
		}
		if !p.More || !apply {
			for _, pause := range p.Pauses {
				done.Pauses = append(done.Pauses, Pause{pause.Tokens, pause.Dependents, pause.Offline, pause.Switched})
			}
			return done, nil
		}
		if err := s.lookAgain(ctx); err != nil {
			return Rotated{}, err
		}
	}
}

// lookAgain comes between two plans of one run.
func (s *session) lookAgain(ctx context.Context) error {
	s.wish, s.rotating, s.world.API = plan.Wish{AddOns: s.wish.AddOns}, false, nil
	s.world.State, s.world.Unsaved = cmp.Or(s.env.Saved, s.world.State), ""
	s.readKubeconfig()
	s.departing = slices.DeleteFunc(s.departing, func(n config.Node) bool {
		_, still := s.world.State.Node(n.Name)
		if !still {
			delete(s.world.Hosts, n.Name)
		}
		return !still
	})
	return errors.Join(s.lookAtHostCluster(ctx), s.gatherFacts(ctx, s.reached()))
}

func (s *session) planUp(ctx context.Context) (plan.Plan, error) {
	if err := s.checkSchedule(s.world.State); err != nil && s.checksBackups {
		return plan.Plan{}, err
	}
	if err := errors.Join(s.checkFlags(), s.gatherPlugin(ctx, plan.OwnPlugin(s.config, s.world, s.wish))); err != nil {
		return plan.Plan{}, err
	}
	desired, err := s.observe(ctx, true)
	if err == nil && desired.UnusedTokenKey {
		s.warnOnce(pki.TokenKeyFile + " is not used: the cluster signs tokens with another key, which only " +
			"`slipway cert rotate --service-account` replaces")
	}
	if err == nil && s.rotating {
		err = plan.CheckRotation(desired, s.world, s.rotate.CA || s.rotate.Tokens)
	}
	if api := s.world.API; err == nil && api != nil && s.rotate.NeedsConsumers(desired.State) {
		if api.Consumers.Pods, err = s.env.API.Consumers(ctx, ""); err == nil {
			api.Consumers.TokenSecrets, err = s.env.API.TokenSecrets(ctx)
		}
	}
	if err != nil {
		return plan.Plan{}, err
	}
	if api := s.world.API; s.rotating && api != nil && api.Objects[desired.Applied.Key()].Drift == kube.Differs {
		s.warnOnce("the file has changed since the last up, and this run applies those changes too, except to your own add-ons")
	}
	p, err := plan.Up(desired, s.world, plan.Options{
		SkipPortCheck: s.options.SkipPortCheck, IgnoreDockerVersion: s.options.IgnoreDockerVersion, UpdateOnly: s.options.UpdateOnly,
		CheckBackups: s.checksBackups, PruneData: s.options.PruneData, Rotate: s.rotate,
	})
	for _, warning := range p.Warnings {
		s.warnOnce(warning)
	}
	return p, err
}

func (s *session) warnOnce(warning string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !slices.Contains(s.warned, warning) {
		s.warned = append(s.warned, warning)
		s.options.Log.Warn(warning)
	}
}
