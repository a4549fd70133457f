package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/internal/plan"
	"github.com/slipway-k8s/slipway/internal/state"
	"github.com/slipway-k8s/slipway/internal/step"
	"github.com/slipway-k8s/slipway/templates"
)

// An Adoption says what to do with a cluster that RKE made. The zero value takes it over, or goes on with that.
type Adoption struct {
	// Finish removes RKE's containers, and closes the holes that they needed. There is no way back from it.
	Finish bool
	// Rollback gives every host back to RKE's containers, with the newest data.
	Rollback bool
	// AddOns, among [AdoptableAddOns], are replaced with Slipway's. The adoption must be finished.
	AddOns []string
	// Ignore goes on in spite of the blockers of these topics, among [IgnorableTopics].
	Ignore []string
	// Check changes nothing. It gives the report, or the plan once the adoption has begun.
	Check bool
}

// AdoptableAddOns are the names that [Adoption.AddOns] takes.
func AdoptableAddOns() []string {
	var names []string
	for _, addOn := range templates.AddOns() {
		names = append(names, string(addOn))
	}
	return names
}

// IgnorableTopics are the names that [Adoption.Ignore] takes.
func IgnorableTopics() []string { return plan.Topics() }

// Adopted is what [Adopt] found and did.
type Adopted struct {
	// Report is nil if an earlier run had begun the adoption.
	Report *AdoptionReport `json:"report"`
	Plan   Plan            `json:"plan"`
	// Finished is set if there is no way back to RKE.
	Finished bool `json:"finished"`
}

// An AdoptionReport says what taking a cluster over would mean. It holds no secret.
type AdoptionReport struct {
	// Source is where RKE's state was read.
	Source   string    `json:"source"`
	Kept     []string  `json:"kept"`
	Changes  []string  `json:"changes"`
	Blockers []Blocker `json:"blockers"`
}

// A Blocker keeps a cluster from being adopted.
type Blocker struct {
	// Topic is empty if it cannot be ignored.
	Topic   string `json:"topic,omitempty"`
	Problem string `json:"problem"`
	Cure    string `json:"cure"`
	Ignored bool   `json:"ignored,omitempty"`
}

// ErrBlocked comes with a report that has blockers.
var ErrBlocked = errors.New("the cluster cannot be adopted as it is; nothing was changed")

func (a Adoption) wish() (wish plan.Wish, err error) {
	for _, name := range a.AddOns {
		if !slices.Contains(AdoptableAddOns(), name) {
			return wish, fmt.Errorf("there is no add-on %q: use one of %s", name, strings.Join(AdoptableAddOns(), ", "))
		}
		wish.AddOns = append(wish.AddOns, templates.AddOn(name))
	}
	for _, topic := range a.Ignore {
		if !slices.Contains(plan.Topics(), topic) {
			return wish, fmt.Errorf("%q cannot be ignored: use one of %s", topic, strings.Join(plan.Topics(), ", "))
		}
	}
	switch wish.Standing = state.Converting; {
	case a.Rollback && (a.Finish || a.AddOns != nil):
		return wish, errors.New("--rollback goes with neither --finish nor --addon")
	case a.Rollback:
		wish.Standing = state.Reverting
	case a.Finish:
		wish.Standing = state.Finishing
	}
	return wish, nil
}

// check refuses a step that does not follow from where the cluster is.
func (a Adoption) check(s *state.State) error {
	switch {
	case s == nil && a.Rollback:
		return errors.New("no adoption has begun, so there is nothing to roll back")
	case s != nil && !s.Adopted():
		return errors.New("the state is of a cluster that Slipway made, so there is nothing to adopt\nif it is another cluster's, move it away")
	case (a.Finish || a.AddOns != nil) && (s == nil || s.Adoption.Mixed()):
		return errors.New("not every host is converted\nrun `slipway adopt` first")
	case a.Rollback && !s.Adoption.Reversible():
		return errors.New("`slipway adopt --finish` has begun, or a snapshot was restored, so there is no way back to RKE")
	case a.AddOns != nil && !a.Finish && s.Adoption.Reversible():
		return errors.New("RKE's add-ons stay for as long as there is a way back\nrun `slipway adopt --finish` first")
	}
	return nil
}

// Adopt takes over, in place, a running cluster that RKE made. Called again after an interruption, it goes on where that was.
// RKE's state file is only ever read.
func Adopt(ctx context.Context, c *config.Config, o Options, a Adoption) (Adopted, error) {
	done := Adopted{Plan: describe(plan.Plan{})}
	if c.Tunnels() {
		return done, errors.New("RKE has neither hosted control planes nor edge nodes: adopt with the file as RKE last ran it")
	}
	if err := c.CheckBucket(); err != nil && !a.Rollback {
		return done, err
	}
	s, err := open(c, o)
	if err != nil {
		return done, err
	}
	defer s.close(ctx)
	if s.wish, err = a.wish(); err != nil {
		return done, err
	}
	s.world.TakesRKE, s.checksBackups = true, !a.Rollback
	if err := errors.Join(s.readSupplied(), s.gather(ctx, !o.SkipAddOns && !a.Rollback)); err != nil {
		return done, err
	}
	// The first look starts no helper, so a cluster that is refused is left as it was.
	if err := s.surveyAll(ctx, a); err != nil {
		return done, err
	}
	var inherited *state.State
	// A state that no host knows of is that of an adoption which was rolled back, and RKE may have run since.
	if s.world.Fresh() && !a.Rollback {
		if done.Report, inherited, err = s.examine(ctx, a); err != nil || a.Check {
			return done, err
		}
	}
	if !a.Check {
		if ctx, err = s.occupyAll(ctx, a, inherited); err != nil {
			return done, err
		}
	}
	done.Finished = a.Finish || !s.world.State.Adoption.Reversible()
	if a.Finish && !a.Check && s.world.State.Adoption.Reversible() {
		if err := s.askToFinish(); err != nil {
			return done, err
		}
	}
	ran, err := s.converge(ctx, !a.Check)
	err = cmp.Or(err, errors.Join(s.unresolved...))
	if done.Plan.Stages = append(done.Plan.Stages, ran.Plan.Stages...); err != nil || !a.Rollback {
		return done, err
	}
	last := plan.Withdrawal(c, s.world)
	if done.Plan.Stages = append(done.Plan.Stages, describe(last).Stages...); a.Check {
		return done, nil
	}
	return done, s.applyLast(ctx, last)
}

// askToFinish comes before a first plan that deletes nothing yet, and ends the way back all the same.
func (s *session) askToFinish() error {
	s.agreed = step.RemovesRKE
	return s.askFor(Plan{
		Notes: []string{"After this, the cluster cannot go back to RKE."},
		Stages: []Stage{{Name: "Remove RKE", Steps: []Step{
			{Action: "delete", Subject: "RKE's containers, keys, bindings, jobs and stored state", Destructive: true},
		}}},
	})
}

func (s *session) surveyAll(ctx context.Context, a Adoption) error {
	if _, err := s.survey(ctx, false); err != nil {
		return err
	} else if s.unreachable != nil {
		return fmt.Errorf("%w\nevery host of the file is needed: bring it back, or drop it from the file if it is gone for good", s.unreachable)
	}
	if s.world.Fresh() && s.world.State.Adopted() && !a.Rollback {
		return a.check(nil)
	}
	return a.check(s.world.State)
}

// occupyAll takes the locks, and looks again, since another run may have ended meanwhile.
func (s *session) occupyAll(ctx context.Context, a Adoption, inherited *state.State) (context.Context, error) {
	s.recovered, s.world.API = false, nil
	ctx, err := s.survey(ctx, true)
	if err = errors.Join(err, s.unreachable); err != nil {
		return ctx, err
	}
	if inherited != nil && s.world.Fresh() {
		s.world.State, s.world.Unsaved = inherited, "taken from RKE"
	}
	if s.world.State == nil {
		return ctx, errors.New("another run has changed the hosts meanwhile: run this one again")
	}
	return ctx, a.check(s.world.State)
}
