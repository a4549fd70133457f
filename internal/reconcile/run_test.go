package reconcile

import (
	"context"
	"errors"
	"io"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sirupsen/logrus"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/docker"
	"github.com/slipway-k8s/slipway/internal/actual"
	"github.com/slipway-k8s/slipway/internal/etcd"
	"github.com/slipway-k8s/slipway/internal/observe"
	"github.com/slipway-k8s/slipway/internal/plan"
	"github.com/slipway-k8s/slipway/internal/state"
	"github.com/slipway-k8s/slipway/test/phasetest"
)

// quietWatcher ignores a run's progress.
type quietWatcher struct{}

func (quietWatcher) Stage(string, int) {}

func (quietWatcher) Step(plan.Description) (plan.Report, func(error)) {
	return phasetest.NoReport, func(error) {}
}

// openRun opens a run in an empty folder. It connects to no host.
func openRun(t *testing.T, o Options) *Run {
	t.Helper()
	const text = "nodes: [{address: 192.0.2.1, hostname_override: h1, user: u, role: [etcd, controlplane, worker]}]"
	c, err := config.Parse(filepath.Join(t.TempDir(), "cluster.yml"), []byte(text))
	if err != nil {
		t.Fatal(err)
	}
	log := logrus.New()
	log.SetOutput(io.Discard)
	o.Observe = observe.Options{Log: log, Watcher: quietWatcher{}, Parallel: 1}
	r, err := Open(c, o)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { r.Session.Close(context.WithoutCancel(t.Context())) })
	return r
}

// recordedStep only records that it ran.
type recordedStep struct {
	destroys bool
	calls    *phasetest.Calls
}

func (s recordedStep) Describe() plan.Description { return plan.Description{Destroys: s.destroys} }

func (s recordedStep) Run(context.Context, *plan.Env, plan.Report) error {
	return s.calls.Record("run")
}

func TestNoStepOfADestructivePlanRunsWithoutAYes(t *testing.T) {
	for name, c := range map[string]struct {
		destroys     bool
		agreed       func(plan.Step) bool
		fails, calls string
	}{
		"harmless":      {false, nil, "", "run, run"},
		"yes":           {true, nil, "", "ask, run, run"},
		"no":            {true, nil, "ask", "ask"},
		"agreed before": {true, everyStep, "", "run, run"},
	} {
		t.Run(name, func(t *testing.T) {
			calls := &phasetest.Calls{Fails: c.fails}
			r := openRun(t, Options{Confirm: func(plan.Plan, bool) error { return calls.Record("ask") }})
			r.agreed = c.agreed
			var b plan.Builder
			b.Add("first", recordedStep{false, calls})
			b.Add("second", recordedStep{c.destroys, calls})
			phasetest.WantError(t, r.Apply(t.Context(), b.Plan), c.fails)
			calls.Want(t, c.calls)
			if r.Session.Changed != (c.fails == "") {
				t.Errorf("changed is %t", r.Session.Changed)
			}
		})
	}
}

// standInCycle gives a number of plans, each of one stage, and the errors of the first applies.
type standInCycle struct {
	phasetest.Calls
	plans int
	errs  []error
}

func (c *standInCycle) planUp(context.Context) (plan.Plan, error) {
	c.plans--
	return plan.Plan{Stages: make([]plan.Stage, 1), NeedsReplan: c.plans > 0}, c.Record("plan")
}

func (c *standInCycle) Apply(context.Context, plan.Plan) error {
	err := c.Record("apply")
	if len(c.errs) > 0 {
		err, c.errs = c.errs[0], c.errs[1:]
	}
	return err
}

func (c *standInCycle) refresh(context.Context) error { return c.Record("read") }

func TestWhenARunPlansAgain(t *testing.T) {
	const once, again = "plan, apply", ", read, plan, apply"
	damaged := etcd.ErrDamaged
	for name, c := range map[string]struct {
		cycle          standInCycle
		preview, noAPI bool
		calls, err     string
		stages         int
	}{
		"a preview":        {cycle: standInCycle{plans: 2}, preview: true, calls: "plan", stages: 1},
		"two plans":        {cycle: standInCycle{plans: 2}, calls: once + again, stages: 2},
		"a failure":        {cycle: standInCycle{plans: 2, errs: []error{io.EOF}}, calls: once, err: "EOF"},
		"a damaged member": {cycle: standInCycle{errs: []error{damaged}}, calls: once + again, stages: 1},
		"damage again": {
			cycle: standInCycle{errs: []error{damaged, damaged}}, calls: once + again, err: damaged.Error(),
		},
		"the API never runs": {
			cycle: standInCycle{plans: 9}, noAPI: true,
			calls: once + again + again + ", read, plan", err: "the API cannot be read",
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := openRun(t, Options{})
			if !c.noAPI {
				r.Session.Actual.API = new(actual.API)
			}
			result, err := r.repeat(t.Context(), &c.cycle, !c.preview)
			phasetest.WantError(t, err, c.err)
			c.cycle.Want(t, c.calls)
			if len(result.Plan.Stages) != c.stages || result.Preview != c.preview {
				t.Errorf("%+v", result)
			}
		})
	}
}

// standInMember is an etcd container, with the error of its health check.
type standInMember struct {
	running  bool
	probeErr error
}

func (m standInMember) Exec(context.Context, string, []string, string) (string, error) {
	return "", m.probeErr
}

func (m standInMember) Inspect(context.Context, string) (docker.Status, error) {
	return docker.Status{Container: docker.Container{Running: m.running}}, nil
}

func TestSilenceIsNotTakenForALostQuorum(t *testing.T) {
	silence := errors.New("no answer")
	for _, c := range []struct {
		member standInMember
		want   string
	}{
		{standInMember{true, nil}, "has a quorum there, but"},
		{standInMember{true, silence}, "is not known"},
		{standInMember{true, &docker.ExitError{Code: 1}}, ""},
		{standInMember{false, silence}, ""},
	} {
		phasetest.WantError(t, confirmNoQuorum(t.Context(), c.member, silence), c.want)
	}
}

func TestARemovalSaysWhoseHostsItCleans(t *testing.T) {
	s := openRun(t, Options{}).Session
	if got := whoseHosts(t.Context(), s, false); got != "These hosts hold no cluster." {
		t.Error(got)
	}
	s.Actual = running(t, "ecw").Cluster
	for noState, want := range map[bool]string{false: `This removes the cluster "local"`,
		true: "There is no state here"} {
		got := whoseHosts(t.Context(), s, noState)
		if !strings.HasPrefix(got, want) || !strings.HasSuffix(got, "h1 (192.0.2.1)") {
			t.Error(got)
		}
	}
}

func TestTheKeysAreKeptIfSomeOfARemovedClusterMayBeLeft(t *testing.T) {
	addNode := func(address string) func(*state.State) {
		return func(s *state.State) {
			s.Nodes = append(s.Nodes, state.Node{Name: "h2", Login: state.Login{Address: address}})
		}
	}
	for name, c := range map[string]struct {
		change func(*state.State)
		kept   bool
	}{
		"all is clean":                {func(*state.State) {}, false},
		"a node is no longer listed":  {addNode("192.0.2.2"), true},
		"only a snapshot knew a node": {addNode(""), false},
		"an external etcd":            {func(s *state.State) { s.Identity.ExternalEtcd = "/registry" }, true},
	} {
		s := openRun(t, Options{}).Session
		s.Actual.State = running(t, "ecw").State
		c.change(s.Actual.State)
		err := errors.Join(s.Env.Files.Save(s.Actual.State), deleteState(s))
		if left := phasetest.List(t, filepath.Dir(s.Env.Files.State)); err != nil || (left != "") != c.kept {
			t.Errorf("%s: %q is left: %v", name, left, err)
		}
	}
}

func TestOnlyPEMFilesAreReadAndWithoutAByteOrderMark(t *testing.T) {
	dir := t.TempDir()
	phasetest.WriteFiles(t, dir, map[string]string{"ca.pem": "\ufeffCA", "notes.txt": "other"})
	if got, err := readPEMFiles(dir); err != nil || len(got) != 1 || got["ca.pem"] != "CA" {
		t.Errorf("got %q, %v", got, err)
	}
	_, err := readPEMFiles(filepath.Join(dir, "missing"))
	phasetest.WantError(t, err, "generate-csr")
}
