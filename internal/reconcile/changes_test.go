package reconcile

import (
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/internal/actual"
	"github.com/slipway-k8s/slipway/internal/desired"
	"github.com/slipway-k8s/slipway/internal/phase/component"
	"github.com/slipway-k8s/slipway/internal/phase/image"
	"github.com/slipway-k8s/slipway/internal/phase/member"
	"github.com/slipway-k8s/slipway/internal/phase/node"
	"github.com/slipway-k8s/slipway/internal/plan"
	"github.com/slipway-k8s/slipway/services"
)

var seed = flag.Uint64("seed", 1, "of the order of steps that run side by side")

func at(version string) string { return "kubernetes_version: " + version + "\n" }

func marked(roles, more string) *config.Config {
	c := file(roles, more)
	for i := range c.Nodes {
		c.Nodes[i].Labels = map[string]string{"file": fmt.Sprint(len(roles), len(more))}
		c.Nodes[i].Taints = []config.Taint{{Key: fmt.Sprint("t", len(roles)), Effect: "PreferNoSchedule"}}
	}
	return c
}

// runUpTo applies at most so many steps, those of a stage in any order, and checks after each that the cluster
// still serves.
func (m *model) runUpTo(t *testing.T, c *config.Config, most int, order *rand.Rand) (finished bool) {
	t.Helper()
	p, err := m.plan(c)
	if err != nil {
		t.Fatal(err)
	}
	serving := m.API != nil
	for _, stage := range p.Stages {
		steps := slices.Clone(stage.Steps)
		if stage.Parallel != 1 {
			order.Shuffle(len(steps), func(i, j int) { steps[i], steps[j] = steps[j], steps[i] })
		}
		for _, s := range steps {
			// Checks and pulls change nothing that a later plan could trip on.
			if action := s.Describe().Action; action != "check" && action != "pull" {
				if most--; most < 0 {
					return false
				}
			}
			m.apply(c, s)
			if m.State != nil && m.State.Established && !m.etcd().Quorum() {
				t.Fatalf("no quorum after %s", s.Describe())
			}
			if serving && !slices.ContainsFunc(slices.Collect(maps.Values(m.Hosts)),
				func(h *actual.Host) bool { return h.Healthy(services.APIServer) }) {
				t.Fatalf("no API server after %s", s.Describe())
			}
		}
	}
	return true
}

func (m *model) matches(t *testing.T, c *config.Config) {
	t.Helper()
	if p, err := m.plan(c); err != nil || len(p.Stages) > 0 {
		t.Fatalf("the next plan is not empty: %s %v", lines(p, ""), err)
	}
	if len(m.members) != len(c.NodesWith(config.Etcd)) || m.etcd().Dead() != nil || len(m.API.Nodes) != len(c.Nodes) ||
		len(m.State.Nodes) != len(c.Nodes) {
		t.Fatalf("members %v, %d nodes, state %v", m.etcd(), len(m.API.Nodes), m.State.Nodes)
	}
	for _, n := range c.Nodes {
		live, h := m.API.Nodes[n.Name], m.Hosts[n.Name]
		if !maps.Equal(live.Labels, services.Labels(n)) || len(live.Spec.Taints) != len(services.Taints(n)) ||
			live.Spec.Unschedulable {
			t.Fatalf("%s has %v, %+v", n.Name, live.Labels, live.Spec)
		}
		_, hasCAKey := h.Facts.Files["/etc/kubernetes/ssl/kube-ca-key.pem"]
		if hasCAKey != n.Is(config.ControlPlane) || m.data[n.Name] != n.Is(config.Etcd) ||
			h.Has(services.APIServer) == h.Has(services.APIProxy) {
			t.Fatalf("%s has what its roles do not", n.Name)
		}
	}
}

func TestARunCutOffAtAnyStepConverges(t *testing.T) {
	for name, c := range map[string]struct{ from, to, version string }{
		"create":       {"", "ecw ecw ecw w", "1.33"},
		"add":          {"ecw", "ecw ecw ecw w", "1.33"},
		"remove":       {"ecw ecw ecw w", "ecw", "1.33"},
		"replace all":  {"ecw", "- ecw", "1.33"},
		"change roles": {"ecw ecw ecw w", "w ecw ecw ecw", "1.33"},
		"upgrade":      {"ecw ecw ecw w", "ecw ecw ecw w", "1.34"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			order, target := rand.New(rand.NewPCG(*seed, 0)), marked(c.to, at(c.version))
			before := &model{}
			if c.from != "" {
				before.up(t, marked(c.from, at("1.33")))
			}
			for cut, finished := 0, false; !finished; cut += stride() {
				m := before.clone(t)
				finished = m.runUpTo(t, target, cut, order)
				m.runUpTo(t, target, 1000, order)
				m.matches(t, target)
				if (m.snapshots > 0) != (name == "upgrade") {
					t.Fatalf("%d snapshots", m.snapshots)
				}
			}
		})
	}
}

func TestSuccessorsComeBeforeTheOldGo(t *testing.T) {
	got := lines(running(t, "ecw").up(t, file("- ecw", "")), "join drain stop remove")
	want := "h2 join etcd; h1 drain the node; h1 stop kube-controller-manager, kube-scheduler, kube-apiserver; " +
		"h1 remove the etcd member at https://192.0.2.1:2380; h1 stop kubelet, etcd-rolling-snapshots, etcd; " +
		"h1 remove containers, pods, network, keys and data; h1 remove slipway-helper"
	if got != want {
		t.Errorf("got %s", got)
	}
}

func TestHostsThatAreDown(t *testing.T) {
	for _, c := range []struct{ from, down, to, more, refusal string }{
		{standard, "h3", standard + " w", "", ""},
		{standard, "h3", standard, "api_endpoint: lb.example", ""},
		{standard, "h3", "ecw ecw - w ecw", "", ""},
		{standard, "h3", standard + " e e", "", "while the member etcd-h3 is down"},
		{standard, "h3", "- ecw ecw w", "", "would lose its quorum"},
		{"e cw cw", "h3", "- cw cw e", "", "the API servers cannot be told"},
		{standard, "h4", standard, at("1.34"), "an upgrade needs every host"},
		{"ecw ecw", "h2", "ecw", "", "no quorum without etcd-h2"},
	} {
		m := &model{}
		m.up(t, file(c.from, at("1.33")))
		m.powerOff(c.down)
		p, err := m.plan(file(c.to, c.more))
		if (err == nil) != (c.refusal == "") || err != nil && !strings.Contains(err.Error(), c.refusal) {
			t.Errorf("%+v: got %v", c, err)
		}
		if listed := !strings.Contains(c.to, "-"); listed && lines(p, "replace remove delete stop") != "" {
			t.Errorf("%+v: it does %s", c, lines(p, "replace remove delete stop"))
		} else if !listed && err == nil {
			m.runUpTo(t, file(c.to, ""), 1000, rand.New(rand.NewPCG(1, 1)))
			m.matches(t, file(c.to, ""))
		}
	}
}

func TestAWipedHostRejoins(t *testing.T) {
	m := running(t, standard)
	m.Hosts["h2"], m.data["h2"] = bareHost("192.0.2.2"), false
	got := lines(m.up(t, file(standard, "")), "join remove replace")
	if got != "h2 remove the etcd member at https://192.0.2.2:2380; h2 join etcd" {
		t.Errorf("got %s", got)
	}
	m.matches(t, file(standard, ""))

	m = running(t, "ecw w")
	m.Hosts["h1"], m.data["h1"] = bareHost("192.0.2.1"), false
	if _, err := m.plan(file("ecw w", "")); err == nil || !strings.Contains(err.Error(), "snapshot-restore") {
		t.Errorf("with all data gone: %v", err)
	}
}

func TestUpgradesThatAreRefused(t *testing.T) {
	const oldEtcd = "system_images: {etcd: r.example/etcd:v3.5.16}"
	for _, c := range [][3]string{
		{at("1.33"), at("1.35"), "cannot be skipped"},
		{at("1.33"), at("1.32"), "cannot be downgraded"},
		{at("1.33.4"), at("1.33.3"), "cannot be downgraded"},
		{at("1.33") + oldEtcd, at("1.34"), "an image of 3.5.26"},
		{at("1.34"), at("1.34") + oldEtcd, "etcd cannot be downgraded"},
		{at("1.33"), at("1.33") + "services: {kubelet: {cluster_domain: other.local}}", "cluster_domain changes"},
	} {
		m := &model{}
		m.up(t, file("ecw", c[0]))
		if _, err := m.plan(file("ecw", c[1])); err == nil || !strings.Contains(err.Error(), c[2]) {
			t.Errorf("want %q, got %v", c[2], err)
		}
	}
}

func TestOnlyARunThatDrainsAsksAboutTheWorkloads(t *testing.T) {
	for to, refused := range map[string]bool{
		at("1.34"): true, at("1.34") + "upgrade_strategy: {drain: false}": false,
		at("1.33.9"): false, at("1.33.9") + "upgrade_strategy: {drain: true}": true,
		at("1.33.1") + "upgrade_strategy: {drain: true}": false,
	} {
		m, c := &model{}, file("ecw w", to)
		m.up(t, file("ecw w", at("1.33.1")))
		m.API.Workloads.Pods = []corev1.Pod{{Spec: corev1.PodSpec{NodeName: "h2"}}}
		d, err := BuildDesired(c, m.Cluster, desired.Request{}, time.Now())
		if err != nil || node.NeedsWorkloads(d, m.Cluster, false) != refused {
			t.Errorf("%s: the workloads are read: %t, %v", to, !refused, err)
		}
		if _, err := m.plan(c); refused {
			wantError(t, err, "no controller would recreate", "would drain h1, h2")
		} else if err != nil {
			t.Errorf("%s: %v", to, err)
		}
	}
}

func TestAnUpgradeRollsAsTheStrategySays(t *testing.T) {
	const roles = "ec ec ec w w w w"
	for _, c := range []struct {
		to, action string
		workers    int
	}{
		{at("1.34"), "drain and replace", 1},
		{at("1.34") + "upgrade_strategy: {drain: false, max_unavailable_worker: 50%}", "replace", 2},
		{at("1.33.9"), "replace", 1},
		{at("1.33.9") + "upgrade_strategy: {drain: true, max_unavailable_worker: 3}", "drain and replace", 3},
	} {
		m := &model{}
		m.up(t, file(roles, at("1.33.1")))
		var order []string
		for _, stage := range m.up(t, file(roles, c.to)).Stages {
			order = append(order, stage.Name)
			if stage.Name == "Roll worker nodes" &&
				(stage.Parallel != c.workers || stage.Steps[0].Describe().Action != c.action) {
				t.Errorf("%s: %d at once: %s", c.to, stage.Parallel, stage.Steps[0].Describe())
			}
			if stage.Name == "Roll etcd" && (stage.Steps[0].(component.Deploy).OneWay ||
				!stage.Steps[2].(component.Deploy).OneWay) {
				t.Error("only the last member's new minor has no way back")
			}
		}
		got := strings.NewReplacer("Roll etcd, Save the state, Copy the state, ",
			"", "Roll etcd-rolling-snapshots, ", "").Replace(strings.Join(order, ", "))
		want := "Check, and pull images, Pull images on etcd hosts, Take a snapshot, Roll kube-apiserver, " +
			"Roll kube-controller-manager, Roll kube-scheduler, "
		if c.action == "drain and replace" {
			want += "Wait for kube-proxy, "
		}
		want += "Roll control-plane nodes, Roll worker nodes"
		if !strings.Contains(got, want) {
			t.Error(got)
		}
	}
}

func TestHostsWhereEtcdRunsTakeOneImageAtATime(t *testing.T) {
	const roles = "ecw ec e c w"
	// pullers returns the hosts that pull at once, and those that pull in turn.
	pullers := func(p plan.Plan) string {
		hosts := map[bool][]string{}
		for _, stage := range p.Stages {
			for _, s := range stage.Steps {
				if pull, ok := s.(image.Pull); ok {
					inTurn := stage.InOrder && stage.Parallel == 1
					hosts[inTurn] = slices.Compact(slices.Sorted(slices.Values(append(hosts[inTurn], pull.Host))))
				}
			}
		}
		return fmt.Sprint(hosts[false], hosts[true])
	}
	m := &model{}
	if got := pullers(m.up(t, file(roles, at("1.33")))); got != "[h1 h2 h3 h4 h5] []" {
		t.Error("a new cluster:", got)
	}
	if got := pullers(m.up(t, file(roles, at("1.34")))); got != "[h4 h5] [h1 h2 h3]" {
		t.Error("an upgrade:", got)
	}
	m = madeByRKE(t, file(roles, asRKE))
	for _, h := range m.Hosts {
		clear(h.Images)
	}
	if got := pullers(m.up(t, file(roles, asRKE))); got != "[h4 h5] [h1 h2 h3]" {
		t.Error("an adoption:", got)
	}
}

func TestAStoppedEtcdRunsAgainBeforeItIsUpgraded(t *testing.T) {
	m := &model{}
	m.up(t, file("ecw", at("1.33")))
	stopped := m.Hosts["h1"].Containers["etcd"]
	stopped.Running = false
	m.Hosts["h1"].Containers["etcd"] = stopped
	if p, err := m.plan(file("ecw", at("1.34"))); !strings.Contains(lines(p, "start replace save"),
		"h1 start etcd; save a snapshot; h1 replace etcd") {
		t.Error(lines(p, ""), err)
	}
	if _, err := m.plan(file("ecw", at("1.33")+"system_images: {etcd: r.example/etcd:v3.7.0}")); err == nil {
		t.Error("a minor of etcd was skipped, because no member answered")
	}
}

func TestEtcdsLogIsCheckpointedOnlyOnTheWayTo37(t *testing.T) {
	const rare = "services: {etcd: {extra_args: {snapshot-count: 50000}}}\n"
	for _, c := range []struct {
		from, to, extra string
		interval        int
	}{
		{"1.33", "1.34", "", 0},
		{"1.35", "1.36", "", 0},
		{"1.36", "1.37", "", 10000},
		{"1.36", "1.37", rare, 50000},
		{"1.37.1", "1.37.2", "", 0},
	} {
		m, interval := &model{}, 0
		m.up(t, file("ecw ecw ecw", at(c.from)+c.extra))
		stages := m.up(t, file("ecw ecw ecw", at(c.to)+c.extra)).Stages
		for i, stage := range stages {
			if s, ok := stage.Steps[0].(member.Checkpoint); ok && stages[i+1].Name == "Roll etcd" {
				interval = s.Interval
			}
		}
		if interval != c.interval {
			t.Errorf("%+v: the interval is %d", c, interval)
		}
	}
	m := &model{}
	m.up(t, file("ecw", at("1.36")+rare))
	if _, err := m.plan(file("ecw", at("1.37"))); err == nil || !strings.Contains(err.Error(), "snapshot-count") {
		t.Errorf("the members' own interval is unknown, and the upgrade gives %v", err)
	}
}
