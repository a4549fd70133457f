// Package observe connects to a cluster, takes its locks, reads it, and chooses which copy of the state counts.
// It changes nothing but the helper containers.
package observe

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/hosts"
	"github.com/slipway-k8s/slipway/internal/actual"
	"github.com/slipway-k8s/slipway/internal/adopt/guard"
	"github.com/slipway-k8s/slipway/internal/adopt/recognize"
	"github.com/slipway-k8s/slipway/internal/controlplane"
	"github.com/slipway-k8s/slipway/internal/desired"
	"github.com/slipway-k8s/slipway/internal/fence"
	"github.com/slipway-k8s/slipway/internal/images"
	"github.com/slipway-k8s/slipway/internal/plan"
	"github.com/slipway-k8s/slipway/internal/state"
)

// manyHosts is roughly the number of hosts from which the workstation's processor limits a run, and not the network.
const manyHosts = 200

// Options are the choices of one run that matter before there is a plan.
type Options struct {
	Log     logrus.FieldLogger
	Watcher plan.Watcher
	// Parallel is how many hosts are changed at once, and ParallelReads how many are logged in to or read.
	Parallel, ParallelReads int
	// Rename accepts hosts whose cluster has another name than cluster.yml says.
	Rename bool
	// ForApproval is set while a plan is saved or applied. It accepts a cluster.yml that lacks nodes which the
	// workstation's state does not know, and changes nothing while a host is down.
	ForApproval  bool
	ImageArchive string
	Passphrase   func(key string) ([]byte, error)
	// AgeKeyFile, or else StatePassphrase, encrypts the state on the workstation.
	AgeKeyFile, StatePassphrase string
	// SnapshotKeyFile decrypts the state in a snapshot.
	SnapshotKeyFile              string
	SSHAgentAuth, StrictHostKeys bool
}

// A Session is one run's connections, and what the run has seen through them.
type Session struct {
	Config       *config.Config
	Options      Options
	Kind         controlplane.Kind
	ControlPlane controlplane.Access
	Env          *plan.Env
	Actual       actual.Cluster

	// Nodes are the nodes to work on, sorted by name. After a survey, they are those that were reached.
	Nodes []config.Node
	// Deferred names the edge nodes that are offline.
	Deferred []string
	// Unreachable is the error of the hosts that the run goes on without.
	Unreachable error
	// Notes are for the user who is asked to agree to a plan.
	Notes []string
	// HasLogins is set once Config has the registries' logins.
	HasLogins bool
	// EndsTunnel is set, before the hosts are connected to, by a run that may end the edge nodes' tunnel.
	EndsTunnel bool
	// Changed is set once a plan has begun to run.
	Changed bool

	departing  []config.Node // reached, and not in cluster.yml
	readsFiles bool          // the workstation's state is used
	loaded     state.Cache
	recovered  bool     // the state is the hosts' copy
	newHelpers []string // hosts that had nothing of Slipway's before this run
	dialer     *hosts.Dialer
	sites      *sites // nil until an edge node is connected to
	headStart  headStart
	// suspended are the hosts that are left out until the tunnel runs again.
	suspended map[string]*actual.Host

	mu     sync.Mutex                   // of the maps, the locks and the warnings
	locks  map[string]controlplane.Lock // by where each is
	lose   func(error)                  // ends the run, once it has lost a host's lock
	warned []string
}

// Open reads the workstation's files. It contacts no host.
func Open(c *config.Config, kind controlplane.Kind, o Options) (*Session, error) {
	s, err := OpenWithoutState(c, kind, o)
	if err != nil {
		return nil, err
	}
	s.readsFiles = true
	return s, s.readFiles()
}

// OpenWithoutState is [Open] for a command that does not need the workstation's state, or that replaces it.
func OpenWithoutState(c *config.Config, kind controlplane.Kind, o Options) (*Session, error) {
	if c.Path() == "" {
		return nil, errors.New("the configuration must come from config.Load or config.Parse")
	}
	o.ParallelReads = max(o.ParallelReads, o.Parallel)
	env := &plan.Env{
		Hosts: map[string]*hosts.Host{}, Files: state.FilesBeside(c.Path()), Log: o.Log, Fence: new(fence.Fence),
	}
	s := &Session{
		Config: c, Options: o, Kind: kind, ControlPlane: kind.Access(env), Env: env, Nodes: desired.SortedNodes(c),
	}
	env.ControlPlane, s.locks = s.ControlPlane, map[string]controlplane.Lock{}
	env.TryTunnel = func(ctx context.Context, n config.Node, known state.Node) error { return tryTunnel(ctx, s, n, known) }
	s.dialer = hosts.NewDialer(hosts.Options{
		Log: o.Log, Strict: o.StrictHostKeys || c.SSHStrictHostKeys, Passphrase: o.Passphrase, Fence: env.Fence,
		ManyHosts: len(c.Nodes) > manyHosts,
	})
	var err error
	env.Files.Seal, err = state.NewSeal(o.AgeKeyFile, o.StatePassphrase)
	if err == nil && o.ImageArchive != "" {
		env.Archive, err = images.Open(o.ImageArchive)
	}
	if err != nil {
		return nil, err
	}
	s.Actual = actual.Cluster{Hosts: map[string]*actual.Host{}, Archive: env.Archive}
	s.Actual.Adoption.StateFile = recognize.StateFile(env.Files)
	return s, nil
}

func (s *Session) readFiles() (err error) {
	if !s.readsFiles {
		return nil
	}
	s.Actual.Unsaved = ""
	if s.Env.Files.Unsealed() {
		s.Actual.Unsaved = "it is to be encrypted"
	}
	s.Actual.Kubeconfig = readKubeconfig(s.Env.Files)
	s.Actual.State, err = s.loaded.Load(s.Env.Files)
	return err
}

func readKubeconfig(files state.Files) string {
	kubeconfig, _ := os.ReadFile(files.Kubeconfig) // a kubeconfig that cannot be read is written again
	return string(kubeconfig)
}

// Close releases the locks, and ends the connections.
func (s *Session) Close(ctx context.Context) {
	warnOfExpiry(s.Options.Log, cmp.Or(s.Env.Saved, s.Actual.State), time.Now())
	s.Env.Fence.Lift()
	removeNewHelpers(ctx, s)
	var releases sync.WaitGroup
	for _, lock := range s.locks {
		releases.Go(func() { lock.ReleaseAndLeave(ctx) })
	}
	releases.Wait()
	s.headStart.abandon()
	s.sites.close()
	s.dialer.Close()
	s.Env.Archive.Close()
}

// Reached lists the nodes that were reached, also those that cluster.yml no longer has.
func (s *Session) Reached() []config.Node { return slices.Concat(s.Nodes, s.departing) }

// WarnOnce logs a warning, unless this run has logged it before.
func (s *Session) WarnOnce(warning string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !slices.Contains(s.warned, warning) {
		s.warned = append(s.warned, warning)
		s.Options.Log.Warn(warning)
	}
}

// OnHosts does one thing for each node, side by side, and lists all the failures.
func (s *Session) OnHosts(nodes []config.Node, what plan.Description, do func(config.Node, plan.Report) error) error {
	return onHosts(s, nodes, s.Options.Parallel, what, do)
}

func onHosts(
	s *Session, nodes []config.Node, atOnce int, what plan.Description, do func(config.Node, plan.Report) error,
) error {
	errs := make([]error, len(nodes))
	Each(nodes, atOnce, func(i int, n config.Node) {
		d := what
		d.Host = n.Name
		report, finish := s.Options.Watcher.Step(d)
		err := do(n, report)
		finish(err)
		if err != nil {
			errs[i] = &plan.Failure{Host: n.Name, Step: d.String(), Err: err}
		}
	})
	return errors.Join(errs...)
}

// Each calls a function for every item, at most limit at a time, and waits for all calls.
func Each[T any](items []T, limit int, do func(int, T)) {
	slots := make(chan struct{}, limit)
	var calls sync.WaitGroup
	for i, item := range items {
		slots <- struct{}{}
		calls.Go(func() {
			defer func() { <-slots }()
			do(i, item)
		})
	}
	calls.Wait()
}

// NeedState fails without a state. It is for a command that has not asked every host for its copy.
func (s *Session) NeedState() error {
	if s.Actual.State != nil {
		return nil
	}
	otherwise := cmp.Or(guard.AdviceWithoutState(s.Actual), "`slipway up` makes a new cluster")
	return fmt.Errorf("there is no state at %s\nif the state file is lost, run `slipway util get-state-file`; %s",
		s.Env.Files.State, otherwise)
}
