package reconcile

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/internal/actual"
	"github.com/slipway-k8s/slipway/internal/adopt"
	"github.com/slipway-k8s/slipway/internal/bucket"
	"github.com/slipway-k8s/slipway/internal/desired"
	"github.com/slipway-k8s/slipway/internal/etcd"
	"github.com/slipway-k8s/slipway/internal/kube"
	"github.com/slipway-k8s/slipway/internal/observe"
	"github.com/slipway-k8s/slipway/internal/phase"
	"github.com/slipway-k8s/slipway/internal/phase/canal"
	"github.com/slipway-k8s/slipway/internal/phase/limit"
	"github.com/slipway-k8s/slipway/internal/phase/node"
	"github.com/slipway-k8s/slipway/internal/phase/rotation"
	"github.com/slipway-k8s/slipway/internal/plan"
	"github.com/slipway-k8s/slipway/internal/snapshotstore"
	"github.com/slipway-k8s/slipway/internal/state"
	"github.com/slipway-k8s/slipway/pki"
)

// Options are the choices of one run.
type Options struct {
	Observe observe.Options
	Plan    phase.Options
	// Confirm is asked about each plan that destroys something. Its error stops the run before that plan.
	// Begun is set if an earlier plan of the run has been applied.
	Confirm func(p plan.Plan, begun bool) error
	// Interrupt, once closed, stops the run when its running steps have finished.
	Interrupt <-chan struct{}
	// CertDir, if set, is a folder of the user's own CAs and certificates.
	CertDir string
	// SkipAddOns leaves the user's manifests and charts unread.
	SkipAddOns bool
	// DeleteVolumes has a removal delete etcd's volumes too.
	DeleteVolumes bool
}

// A Run is one command's work on a cluster.
type Run struct {
	Session *observe.Session
	// Reviewer, if set before [Run.Up], is shown the run's first plan.
	Reviewer Reviewer
	options  Options
	request  desired.Request
	// rotating is set until a run that is only for keys has made its first plan.
	rotating bool
	// agreed, if set, knows the destructive steps that an earlier yes covers.
	agreed func(plan.Step) bool
}

// A Result is what a run did, or would do.
type Result struct {
	// Plan has the stages of every plan that was applied. In a preview it is the first plan.
	Plan plan.Plan
	// Preview is set if nothing was applied.
	Preview bool
}

// Open reads the workstation's files. The caller closes the run's session.
func Open(c *config.Config, o Options) (*Run, error) {
	s, err := observe.Open(c, KindOf(c), o.Observe)
	if err != nil {
		return nil, err
	}
	s.Env.Bucket = func() (*bucket.Bucket, error) { return snapshotstore.BucketForUpload(s, nil) }
	return &Run{Session: s, options: o}, nil
}

// Up makes the cluster match cluster.yml. Without apply, it only plans.
// If some pools and nodes are named, it changes only those.
func (r *Run) Up(ctx context.Context, apply bool, only []string) (_ Result, err error) {
	r.options.Plan.Limit, err = limit.Resolve(r.Session.Config, only)
	if err != nil {
		return Result{}, err
	}
	r.options.Plan.CheckBackups, r.options.Plan.Preview = true, !apply
	if err := r.readInput(ctx, !r.options.SkipAddOns); err != nil {
		return Result{}, err
	}
	ctx, err = observe.Survey(ctx, r.Session, observe.Request{Lock: apply, InspectsNext: true})
	if err != nil {
		return Result{}, err
	}
	return r.converge(ctx, apply)
}

// Rotate begins or continues rotations. Once the state is known, choose says which rotations to continue.
func (r *Run) Rotate(
	ctx context.Context, request desired.Request, choose func(state.Rotations) (phase.Rotate, error), apply bool,
) (Result, error) {
	r.request, r.rotating = request, true
	// A rotation must not depend on where the user's add-ons come from.
	if err := r.readInput(ctx, false); err != nil {
		return Result{}, err
	}
	ctx, err := observe.Survey(ctx, r.Session, observe.Request{Lock: apply, MustExist: true})
	if err != nil {
		return Result{}, err
	}
	snapshotstore.HoldBackUploads(ctx, r.Session)
	r.options.Plan.Rotate, err = choose(r.Session.Actual.State.Rotations)
	if err != nil {
		return Result{}, err
	}
	return r.converge(ctx, apply)
}

// maxPlansWithoutAPI is how many plans may come before the API runs:
// one for a hosted control plane's address, one for etcd's quorum, and one for the API itself.
const maxPlansWithoutAPI = 3

// converge observes, plans and applies, until a plan needs no further plan.
func (r *Run) converge(ctx context.Context, apply bool) (Result, error) {
	return r.repeat(ctx, r, apply)
}

// A cycle is the three things that a run repeats. [Run] implements it.
type cycle interface {
	planUp(context.Context) (plan.Plan, error)
	Apply(context.Context, plan.Plan) error
	refresh(context.Context) error
}

func (r *Run) repeat(ctx context.Context, c cycle, apply bool) (Result, error) {
	var applied []plan.Stage
	var withoutAPI int
	var repairing bool
	for {
		p, err := c.planUp(ctx)
		if err != nil {
			return Result{}, err
		}
		if r.Session.Actual.API == nil {
			withoutAPI++
		}
		if withoutAPI > maxPlansWithoutAPI {
			return Result{}, errors.New("the API cannot be read, so the rest cannot be planned\nsee `slipway status`")
		}
		if !apply {
			return Result{Plan: r.withNotes(p), Preview: true}, nil
		}
		switch err := c.Apply(ctx, p); {
		// A member that was stopped shows its damage only now. The next plan replaces that member.
		case errors.Is(err, etcd.ErrDamaged) && !repairing:
			r.Session.Options.Log.Warn(err)
			repairing = true
		case err != nil:
			return Result{}, err
		case p.NeedsReplan, observe.AwaitsTunnel(r.Session):
			applied = append(applied, p.Stages...)
		default:
			p.Stages = append(applied, p.Stages...)
			return Result{Plan: p}, nil
		}
		if err := c.refresh(ctx); err != nil {
			return Result{}, err
		}
	}
}

// refresh comes between two plans of one run. The first plan has begun whatever rotation was requested.
func (r *Run) refresh(ctx context.Context) error {
	r.request, r.rotating = desired.Request{AddOns: r.request.AddOns}, false
	return observe.Refresh(ctx, r.Session)
}

// Inspect works out the desired cluster, and reads the actual cluster as deeply as asked.
func (r *Run) Inspect(ctx context.Context, objects bool) (*desired.Cluster, error) {
	s := r.Session
	observe.ProveEndpoint(ctx, s)
	d, err := BuildDesired(s.Config, s.Actual, r.request, time.Now())
	if err != nil {
		return nil, err
	}
	depth := observe.Depth{Objects: objects}
	// API servers hang for half a minute on a member that has just been cut off. A refusal need not wait for them.
	if objects && s.Unreachable != nil && !r.rotating {
		depth.AfterEtcd = func(seen actual.Cluster) error { return checkMembers(d, seen) }
	}
	if err := observe.Inspect(ctx, s, d, depth); err != nil || !objects {
		return d, err
	}
	return d, errors.Join(adopt.ObserveAddOns(ctx, s, d), adopt.ObserveBaseline(ctx, s, d))
}

func (r *Run) planUp(ctx context.Context) (plan.Plan, error) {
	s := r.Session
	if err := snapshotstore.CheckSchedule(s.Config, s.Actual.State); err != nil && r.options.Plan.CheckBackups {
		return plan.Plan{}, err
	}
	plugin := adopt.PluginToInstall(s.Config, s.Actual, r.request)
	if err := errors.Join(checkFlags(s), readPublished(ctx, s, plugin)); err != nil {
		return plan.Plan{}, err
	}
	d, err := r.Inspect(ctx, true)
	if err != nil {
		return plan.Plan{}, err
	}
	if d.UnusedTokenKey {
		s.WarnOnce(pki.TokenKeyFile + " is not used: the cluster signs tokens with another key, which only " +
			"`slipway cert rotate --service-account` replaces")
	}
	if r.rotating {
		if err := checkRotation(s, d, r.options.Plan); err != nil {
			return plan.Plan{}, err
		}
	}
	if err := r.readOnDemand(ctx, d); err != nil {
		return plan.Plan{}, err
	}
	p, in, err := planWithInput(d, s.Actual, r.options.Plan)
	for _, warning := range p.Warnings {
		s.WarnOnce(warning)
	}
	if err != nil {
		return p, err
	}
	return p, r.reviewFirst(ctx, in, p)
}

// readOnDemand reads what only some plans depend on.
func (r *Run) readOnDemand(ctx context.Context, d *desired.Cluster) (err error) {
	s := r.Session
	if s.Actual.API == nil {
		return nil
	}
	if rotation.NeedsConsumers(r.options.Plan.Rotate, d.State) {
		err = readConsumers(ctx, s)
	}
	if err == nil && node.NeedsWorkloads(d, s.Actual, r.Reviewer != nil) {
		s.Actual.API.Workloads, err = kube.ReadWorkloads(ctx, s.Env.API)
	}
	if err == nil && len(d.State.LeavingNodes()) > 0 {
		s.Actual.API.Workloads.Volumes, err = s.Env.API.Volumes(ctx)
	}
	if node.UpgradesAPIServers(d, s.Actual) {
		readDeprecatedAPIs(ctx, s)
	}
	if err == nil && d.State.WasCanal {
		s.Actual.API.Canal, err = canal.Read(ctx, s.Env.API)
	}
	return err
}

// readDeprecatedAPIs only warns of an API server that does not answer, since the upgrade may be what repairs it.
func readDeprecatedAPIs(ctx context.Context, s *observe.Session) {
	var err error
	s.Actual.API.DeprecatedAPIs, err = kube.DeprecatedAPIsOfEachServer(ctx, s.Env.API)
	if err != nil {
		s.WarnOnce("not every API server said which removed APIs its clients call: " + err.Error())
	}
}

func checkRotation(s *observe.Session, d *desired.Cluster, o phase.Options) error {
	in := phase.NewInput(d, s.Actual, nil, o)
	if err := cmp.Or(adopt.CheckRotation(in), rotation.Check(in)); err != nil {
		return err
	}
	if s.Actual.API.Object(d.AppliedFile.Ref).Drift == kube.Differs {
		s.WarnOnce("cluster.yml has changed since the last `slipway up`, and this run applies those changes too, " +
			"except to your own add-ons")
	}
	return nil
}

func readConsumers(ctx context.Context, s *observe.Session) (err error) {
	consumers := &s.Actual.API.Consumers
	consumers.Pods, err = s.Env.API.Consumers(ctx, "")
	if err == nil {
		consumers.TokenSecrets, err = s.Env.API.TokenSecrets(ctx)
	}
	return err
}
