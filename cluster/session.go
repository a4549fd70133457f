package cluster

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"sync"

	"github.com/sirupsen/logrus"
	"golang.org/x/sync/errgroup"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/hosts"
	"github.com/slipway-k8s/slipway/internal/bucket"
	"github.com/slipway-k8s/slipway/internal/fence"
	"github.com/slipway-k8s/slipway/internal/images"
	"github.com/slipway-k8s/slipway/internal/plan"
	"github.com/slipway-k8s/slipway/internal/state"
	"github.com/slipway-k8s/slipway/internal/step"
)

// A session is one run's connections, and what it has seen through them.
type session struct {
	config        *config.Config
	options       Options
	files         state.Files
	dialer        *hosts.Dialer
	watcher       watcher
	nodes         []config.Node // sorted by name; after connect, those that were reached
	departing     []config.Node // reached, and not in the file
	pending       []string      // edge nodes that are offline
	unreachable   error         // of the file's hosts, if the run goes on without them
	stateless     bool          // the workstation's state is not read
	recovered     bool          // the state is the hosts'
	mustExist     bool          // hosts that hold no cluster are a mistake
	restoring     bool
	rotating      bool // the run is for keys alone, and has yet to make its first plan
	checksBackups bool
	unresolved    []error // of the last plan
	wish          plan.Wish
	rotate        plan.Rotate
	warned        []string
	notes         []string             // for whoever is asked to agree
	agreed        func(step.Step) bool // if set, it knows the destructive steps that an earlier yes covers
	changed       bool                 // a plan has begun to run
	newHelpers    []string             // hosts that had nothing of Slipway's before this run

	mu    sync.Mutex // of the maps and locks, while hosts are worked on
	env   step.Env
	world plan.World
	locks []lock
}

// A lock is a host's, or a namespace's.
type lock interface {
	fence.Lock
	Gone() <-chan struct{}
	Release(context.Context)
}

// open is newSession, with the workstation's files read.
func open(c *config.Config, o Options) (*session, error) {
	s, err := newSession(c, o)
	if err != nil {
		return nil, err
	}
	return s, s.loadFiles()
}

func newSession(c *config.Config, o Options) (*session, error) {
	if c.Path() == "" {
		return nil, errors.New("the configuration must come from config.Load or config.Parse")
	}
	if o.Log == nil {
		silent := logrus.New()
		silent.SetOutput(io.Discard)
		o.Log = silent
	}
	if o.Parallel <= 0 {
		o.Parallel = DefaultParallel
	}
	if o.Progress == nil {
		o.Progress = func(Event) {}
	}
	guard := new(fence.Fence)
	s := &session{
		config: c, options: o, files: state.FilesBeside(c.Path()), watcher: o.Progress,
		dialer: hosts.NewDialer(hosts.Options{Log: o.Log, Strict: o.StrictHostKeys || c.SSHStrictHostKeys, Passphrase: o.Passphrase, Fence: guard}),
		nodes:  slices.Clone(c.Nodes),
	}
	slices.SortFunc(s.nodes, func(a, b config.Node) int { return strings.Compare(a.Name, b.Name) })
	var err error
	if s.files.Seal, err = state.NewSeal(o.AgeKeyFile, string(o.StatePassphrase)); err != nil {
		return nil, err
	}
	if o.ImageArchive != "" {
		if s.world.Archive, err = images.Open(o.ImageArchive); err != nil {
			return nil, err
		}
	}
	s.env = step.Env{Hosts: map[string]*hosts.Host{}, Files: s.files, Archive: s.world.Archive, Log: o.Log, Fence: guard}
	s.env.Bucket = func() (*bucket.Bucket, error) { return s.bucketToWrite(nil) }
	s.world.Hosts = map[string]*plan.Host{}
	if _, err := os.Stat(s.files.RKEState); err == nil {
		s.world.RKEState = s.files.RKEState
	}
	return s, nil
}

func (s *session) loadFiles() (err error) {
	if s.stateless {
		return nil
	}
	if s.world.Unsaved = ""; s.files.Unsealed() {
		s.world.Unsaved = "it is to be encrypted"
	}
	s.readKubeconfig()
	s.world.State, err = s.files.Load()
	return err
}

// needState fails without a state, for a command that has not asked every host for its copy.
func (s *session) needState() error {
	if s.world.State != nil {
		return nil
	}
	otherwise := "`slipway up` makes a new cluster"
	if s.world.RKEState != "" {
		otherwise = "a cluster that RKE still runs needs `slipway adopt` first"
	}
	return fmt.Errorf("there is no state at %s\nif it is lost, run `slipway util get-state-file`; %s", s.files.State, otherwise)
}

func (s *session) readKubeconfig() {
	kubeconfig, _ := os.ReadFile(s.files.Kubeconfig) // one that cannot be read is written anew
	s.world.Kubeconfig = string(kubeconfig)
}

// checkFlags knows what reading the file could not: the version of a running cluster.
func (s *session) checkFlags() error {
	// With the state lost, the version is not known yet.
	if s.world.State == nil && len(s.world.Hosts) == 0 {
		return nil
	}
	version, err := plan.VersionOf(s.config, s.world)
	if err != nil {
		return err
	}
	return s.config.CheckFlags(version)
}

func (s *session) close(ctx context.Context) {
	s.warnOfExpiry()
	s.env.Fence.Lift()
	s.removeNewHelpers(ctx)
	var releases sync.WaitGroup
	for _, lock := range s.locks {
		releases.Go(func() { lock.Release(ctx) })
	}
	releases.Wait()
	s.dialer.Close()
	s.world.Archive.Close()
}

func (s *session) reached() []config.Node { return slices.Concat(s.nodes, s.departing) }

// onHosts does one thing for each node, side by side, and lists all the failures.
func (s *session) onHosts(nodes []config.Node, what step.Description, do func(config.Node, step.Report) error) error {
	errs := make([]error, len(nodes))
	var g errgroup.Group
	g.SetLimit(s.options.Parallel)
	for i, n := range nodes {
		g.Go(func() error {
			d := what
			d.Host = n.Name
			report, finish := s.watcher.Step(d)
			err := do(n, report)
			if finish(err); err != nil {
				errs[i] = &step.Failure{Host: n.Name, Step: d.String(), Err: err}
			}
			return nil
		})
	}
	return errors.Join(append(errs, g.Wait())...)
}

// apply runs a plan. One that destroys something needs a yes first.
func (s *session) apply(ctx context.Context, p plan.Plan) error {
	if s.needsConsent(p) {
		if err := s.askFor(s.preview(p)); err != nil {
			return err
		}
	}
	s.changed = s.changed || len(p.Stages) > 0
	return step.Runner{Env: &s.env, Watcher: s.watcher, Pool: s.options.Parallel, Interrupted: s.options.Interrupt}.Run(ctx, p.Stages)
}

// applyLast runs a plan that ends by removing the helpers, and the hosts' locks with them.
func (s *session) applyLast(ctx context.Context, p plan.Plan) error {
	last := slices.IndexFunc(p.Stages, func(stage step.Stage) bool {
		_, removes := stage.Steps[0].(step.RemoveHelper)
		return removes
	})
	if last < 0 || s.config.Hosted != nil {
		return s.apply(ctx, p)
	}
	if err := s.apply(ctx, plan.Plan{Stages: p.Stages[:last]}); err != nil {
		return err
	}
	s.env.Fence.Lift()
	return s.apply(ctx, plan.Plan{Stages: p.Stages[last:]})
}
