package reconcile

import (
	"cmp"
	"errors"
	"time"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/internal/actual"
	"github.com/slipway-k8s/slipway/internal/adopt"
	"github.com/slipway-k8s/slipway/internal/controlplane"
	"github.com/slipway-k8s/slipway/internal/controlplane/hosted"
	"github.com/slipway-k8s/slipway/internal/controlplane/onhosts"
	"github.com/slipway-k8s/slipway/internal/desired"
	"github.com/slipway-k8s/slipway/internal/phase"
	"github.com/slipway-k8s/slipway/internal/phase/addon"
	"github.com/slipway-k8s/slipway/internal/phase/address"
	"github.com/slipway-k8s/slipway/internal/phase/canal"
	"github.com/slipway-k8s/slipway/internal/phase/component"
	"github.com/slipway-k8s/slipway/internal/phase/files"
	"github.com/slipway-k8s/slipway/internal/phase/limit"
	"github.com/slipway-k8s/slipway/internal/phase/member"
	"github.com/slipway-k8s/slipway/internal/phase/preflight"
	"github.com/slipway-k8s/slipway/internal/phase/static"
	"github.com/slipway-k8s/slipway/internal/phase/tunnel"
	"github.com/slipway-k8s/slipway/internal/plan"
)

// KindOf chooses where the control plane runs.
func KindOf(c *config.Config) controlplane.Kind {
	if c.Hosted != nil {
		return hosted.Kind{Config: c}
	}
	return onhosts.Kind{Config: c}
}

// BuildDesired works out the desired cluster, with the constraints of its control plane and of any adoption.
func BuildDesired(c *config.Config, seen actual.Cluster, request desired.Request, now time.Time) (*desired.Cluster, error) {
	limits := adopt.Constrain(c, seen, request)
	limits.Hosted = KindOf(c).Location(seen)
	return desired.Build(c, seen, request, limits, now)
}

// NewInput returns what phases read, and the planner of the control plane.
func NewInput(d *desired.Cluster, seen actual.Cluster, o phase.Options) (phase.Input, controlplane.Planner, error) {
	cp, err := KindOf(d.Config).Planner(d)
	// Moving etcd to a CA of its own is a rotation that needs no asking.
	o.Rotate.CA = o.Rotate.CA || d.Constraints.MovesEtcdCA
	return phase.NewInput(d, seen, cp, o), cp, err
}

// PlanUp plans the way from the actual cluster to the desired cluster. The plan is empty if they agree.
func PlanUp(d *desired.Cluster, seen actual.Cluster, o phase.Options) (plan.Plan, error) {
	p, _, err := planWithInput(d, seen, o)
	return p, err
}

// planWithInput also returns what the phases have read.
func planWithInput(d *desired.Cluster, seen actual.Cluster, o phase.Options) (plan.Plan, phase.Input, error) {
	in, cp, err := NewInput(d, seen, o)
	if err != nil {
		return plan.Plan{}, in, err
	}
	b := &plan.Builder{State: d.State}
	in.Desired, err = adopt.PostponeAddOns(b, in)
	if err == nil {
		err = checkAll(b, in, preflight.CheckChanges, preflight.CheckHosts, adopt.CheckChanges,
			files.Check, addon.Check, address.Check, canal.Check, adopt.CheckAddOns, tunnel.Check, static.Check,
			cp.Check)
	}
	if err == nil {
		in.Members, err = cp.PlanMembers(in)
	}
	if err == nil {
		err = cmp.Or(limit.Check(b, in), member.CheckMajority(in))
	}
	if err == nil {
		in.Changes = component.FindChanges(in)
		err = phasesFor(in, cp)(b, in)
	}
	b.Fail(err)
	p, err := b.Result()
	return p, in, err
}

// checkAll runs every check, so that the user sees all refusals at once.
func checkAll(b *plan.Builder, in phase.Input, checks ...phase.Func) error {
	var errs []error
	for _, check := range checks {
		errs = append(errs, check(b, in))
	}
	return errors.Join(errs...)
}

// checkMembers gives those refusals of [PlanUp] that depend on etcd's members, and not on the API.
func checkMembers(d *desired.Cluster, seen actual.Cluster) error {
	in, cp, err := NewInput(d, seen, phase.Options{})
	if err == nil {
		err = preflight.CheckChanges(new(plan.Builder), in)
	}
	if err == nil {
		_, err = cp.PlanMembers(in)
	}
	return err
}
