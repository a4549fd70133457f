package reconcile

import (
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/slipway-k8s/slipway/internal/actual"
	"github.com/slipway-k8s/slipway/internal/phase/canal"
	"github.com/slipway-k8s/slipway/internal/plan"
	"github.com/slipway-k8s/slipway/internal/state"
	"github.com/slipway-k8s/slipway/services"
	"github.com/slipway-k8s/slipway/templates"
	"github.com/slipway-k8s/slipway/test/phasetest"
)

const (
	canalConfig  = "/etc/cni/net.d/10-canal.conflist"
	flannelKey   = "apps/DaemonSet/kube-system/kube-flannel"
	toFlannel    = "network: {plugin: flannel}"
	standInCanal = `{apiVersion: apps/v1, kind: DaemonSet, metadata: {name: canal, namespace: kube-system}}
---
{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: ippools.crd.projectcalico.org}}`
)

func withCanal(t *testing.T, roles string) *model {
	m := &model{}
	m.own("")
	m.Sources.Calico = []byte(standInCanal)
	m.up(t, file(roles, "network: {plugin: canal}"))
	m.Sources.Calico = nil
	for _, h := range m.Hosts {
		h.Facts.Exists[canalConfig] = true
	}
	return m
}

// readCanal is what [canal.Read] would return.
func (m *model) readCanal() *actual.Canal {
	set := m.objects[templates.CanalDaemonSet().Key()]
	if set == "" {
		return nil
	}
	return &actual.Canal{Confined: strings.Contains(set, templates.CanalLabel), InUse: m.calicoPolicies}
}

func (m *model) moveFromCanal(s plan.Step) {
	switch s := s.(type) {
	case canal.LabelNodes:
		for _, name := range s.Nodes {
			metav1.SetMetaDataLabel(&m.API.Nodes[name].ObjectMeta, templates.CanalLabel, "true")
		}
		if m.readCanal() != nil {
			m.objects[templates.CanalDaemonSet().Key()] = templates.CanalLabel
		}
	case canal.MoveNode:
		if m.objects[flannelKey] == "" {
			panic(s.Host + " loses Canal before there is a Flannel")
		}
		delete(m.API.Nodes[s.Host].Labels, templates.CanalLabel)
		delete(m.Hosts[s.Host].Facts.Exists, canalConfig)
	case canal.Delete:
		for name, h := range m.Hosts {
			if h.Exists(canalConfig) && h.ClusterID() != "" {
				panic("Canal is deleted while " + name + " uses it")
			}
		}
		delete(m.objects, templates.CanalDaemonSet().Key())
	}
}

func TestAMoveFromCanalCutOffAtEveryStepGoesOn(t *testing.T) {
	start, c, order := withCanal(t, "ecw w w"), file("ecw w w", toFlannel), rand.New(rand.NewPCG(*seed, 0))
	for most, finished := 0, false; !finished; most++ {
		m := start.clone(t)
		finished = m.runUpTo(t, c, most, order)
		if seen := m.readCanal(); m.objects[flannelKey] != "" && seen != nil && !seen.Confined {
			t.Fatalf("after %d steps, Flannel and Canal run on the same nodes", most)
		}
		m.runUpTo(t, c, math.MaxInt, order)
		again := m.up(t, c)
		if m.readCanal() != nil || lines(again, "") != "" || again.Warnings != nil {
			t.Fatalf("after %d steps and a second run, a third does %q, and warns of %q", most, lines(again, ""), again.Warnings)
		}
		if flannel := m.objects[flannelKey]; !strings.Contains(flannel, "k8s-pod-network") || !strings.Contains(flannel, templates.CanalLabel) {
			t.Fatal("Flannel lacks Canal's leases, or would run beside it:", flannel)
		}
	}
}

func TestTheMoveFromCanalTakesOneNodeAtATimeAndRestartsNothing(t *testing.T) {
	m := withCanal(t, "ecw w")
	p := m.up(t, file("ecw w", toFlannel))
	const move = " replace Canal with Flannel and kube-router"
	if got := lines(p, "replace create drain and replace"); got != "h1"+move+"; h2"+move {
		t.Error(got)
	}
	i := slices.IndexFunc(p.Stages, func(s plan.Stage) bool { return s.Name == "Move from Canal to Flannel" })
	if !p.Stages[i].InOrder || !p.Has(func(d plan.Description) bool { return d.Destroys }) {
		t.Error("the nodes move together, or without a yes")
	}
	_, err := m.plan(file("ecw w", "network: {plugin: canal}"))
	phasetest.WantError(t, err, "cannot be undone")
}

func TestAMoveFromCanalThatWouldLoseSomethingIsRefused(t *testing.T) {
	start := withCanal(t, "ecw w")
	for _, c := range []struct {
		file   string
		change func(*model)
		says   string
	}{
		{"", nil, "cluster.yml has no network.plugin"},
		{"network: {plugin: none}", nil, `changes from "canal" to "none"`},
		{"network: {plugin: flannel, policy: false}", nil, "would stop being enforced"},
		{"network: {plugin: flannel, options: {canal_iface: eth1}}", nil, "set network.options.flannel_iface to eth1"},
		{"network: {plugin: flannel, options: {canal_iface: eth1, flannel_iface: eth1}}", nil, ""},
		{"network: {plugin: flannel, options: {flannel_backend_type: host-gw}}", nil, "Flannel's backend changes"},
		{toFlannel + "\nservices: {kubeproxy: {extra_args: {proxy-mode: nftables}}}", nil, "not in iptables"},
		{toFlannel, func(m *model) { m.calicoPolicies = []string{"deny-all"} }, "only Calico acts on these:\n  deny-all"},
		{toFlannel, func(m *model) { m.powerOff("h2") }, "some hosts cannot be reached"},
		{toFlannel, func(m *model) {
			m.Sources.Own = false
			m.State.Objects = append(m.State.Objects, state.Object{Ref: templates.CanalDaemonSet(), Own: true})
		}, "DaemonSet kube-system/canal, in the manifests"},
		{toFlannel, func(m *model) {
			m.Sources.Calico = []byte(standInCanal)
			m.up(t, file("ecw w", "network: {plugin: canal}\nservices: {kubeproxy: {extra_args: {proxy-mode: nftables}}}"))
		}, "from a run before the move"},
		{toFlannel, func(m *model) { m.API = nil }, "the API does not answer"},
		{toFlannel, func(m *model) { m.State.Adoption.Phase = state.Converted }, "until `slipway adopt --finish`"},
		{toFlannel, func(m *model) {
			m.own("{apiVersion: crd.projectcalico.org/v1, kind: IPPool, metadata: {name: a}}")
		}, "IPPool a, in the manifests of cluster.yml"},
	} {
		m := start.clone(t)
		if c.change != nil {
			c.change(m)
		}
		_, err := m.plan(file("ecw w", c.file))
		phasetest.WantError(t, err, c.says)
	}
}

func TestAMoveFromCanalWaitsForAHostThatIsDown(t *testing.T) {
	m, c := withCanal(t, "ecw w w"), file("ecw w w", toFlannel)
	for order := rand.New(rand.NewPCG(*seed, 0)); m.Hosts["h1"].Exists(canalConfig); {
		m.runUpTo(t, c, 3, order)
	}
	m.powerOff("h3")
	if p := m.up(t, c); m.readCanal() == nil || !strings.Contains(strings.Join(p.Warnings, ""), "waits for the hosts") {
		t.Fatal(lines(p, ""), p.Warnings)
	}
	if m.up(t, file("ecw w -", toFlannel)); m.readCanal() != nil {
		t.Error("Canal is left")
	}
}

func TestANodeThatLeavesKeepsCanalUntilItIsDrained(t *testing.T) {
	m := withCanal(t, "ecw w w")
	// The model refuses to delete Canal while a host of the cluster has it.
	got := lines(m.up(t, file("ecw w -", toFlannel)), "replace drain")
	if strings.Contains(got, "h3 replace") || !strings.Contains(got, "h3 drain") || m.readCanal() != nil {
		t.Error(got)
	}
}

func TestCanalFromAnOldSnapshotStartsOnNoNode(t *testing.T) {
	m, c := withCanal(t, "ecw w"), file("ecw w", toFlannel)
	m.up(t, c)
	m.objects[templates.CanalDaemonSet().Key()], m.State.Restored, m.API = "{}", true, nil
	for _, h := range m.Hosts {
		for _, name := range []string{services.APIServer, services.ControllerManager, services.Kubelet} {
			if stopped, has := h.Containers[name]; has {
				stopped.Running = false
				h.Containers[name] = stopped
			}
		}
	}
	p := m.up(t, c)
	before, _, found := strings.Cut(lines(p, ""), "label the nodes")
	if !found || !p.NeedsReplan || strings.Contains(before, services.ControllerManager) || strings.Contains(before, "start kubelet") {
		t.Fatal(lines(p, ""))
	}
	if got := lines(m.up(t, c), "replace"); got != "" || m.readCanal() != nil {
		t.Error("Canal is left, or a node had to move again:", got)
	}
}

func TestAnAdoptedCanalMovesWithItsPoliciesAndItsBandwidthPlugin(t *testing.T) {
	m := withCanal(t, "ecw w")
	m.State.Adoption = state.Adoption{Phase: state.Finished, AddOns: map[templates.AddOn]string{templates.Network: "canal"}}
	m.State.Objects = slices.DeleteFunc(m.State.Objects, func(o state.Object) bool { return o.IsCanals() })
	m.up(t, file("ecw w", "certificates: {key_type: ecdsa-p256}\n"+toFlannel))
	// The plugin that the state has is now the default.
	m.up(t, file("ecw w", "certificates: {key_type: ecdsa-p256}"))
	if m.objects["apps/DaemonSet/kube-system/kube-router"] == "" || m.readCanal() != nil || len(m.State.Adoption.AddOns) > 0 {
		t.Error("there is no kube-router, or Canal is left")
	}
	if script := m.objects["ConfigMap/kube-system/kube-flannel"]; !strings.Contains(script, "bandwidth") {
		t.Error(script)
	}
}
