package desired

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/hosts"
	"github.com/slipway-k8s/slipway/internal/actual"
	"github.com/slipway-k8s/slipway/internal/state"
	"github.com/slipway-k8s/slipway/pki"
	"github.com/slipway-k8s/slipway/services"
	"github.com/slipway-k8s/slipway/templates"
)

const oneNode = "nodes:\n- {address: 192.0.2.1, hostname_override: h1, user: u, role: [etcd, controlplane, worker]}\n"

func build(t *testing.T, text string, old *state.State, request Request) (*Cluster, error) {
	t.Helper()
	c, err := config.Parse("cluster.yml", []byte(text))
	if err != nil {
		t.Fatal(err)
	}
	seen := actual.Cluster{State: old, Hosts: map[string]*actual.Host{}}
	for _, n := range c.Nodes {
		seen.Hosts[n.Name] = &actual.Host{Facts: &hosts.Facts{Address: netip.MustParseAddr(n.Address)}}
	}
	return Build(c, seen, request, Constraints{Config: c}, time.Now())
}

// established returns the state after a run.
func established(t *testing.T, text string, old *state.State) *state.State {
	t.Helper()
	d, err := build(t, text, old, Request{})
	if err != nil {
		t.Fatal(err)
	}
	d.State.Established = true
	return d.State
}

func TestTheSerialRisesOnlyWhenTheStateChanges(t *testing.T) {
	old := established(t, oneNode, nil)
	before := old.Encode()
	if same := established(t, oneNode, old); same.Serial != old.Serial {
		t.Errorf("with no change, the serial went from %d to %d", old.Serial, same.Serial)
	}
	if changed := established(t, oneNode+"api_endpoint: lb.example", old); changed.Serial != old.Serial+1 {
		t.Errorf("with a new certificate, the serial went from %d to %d", old.Serial, changed.Serial)
	}
	if old.Encode() != before {
		t.Error("the observed state was changed")
	}
}

func TestARemovedNodeStaysInTheStateAsLeaving(t *testing.T) {
	old := established(t, oneNode+"- {address: 192.0.2.2, hostname_override: h2, user: u, role: [worker]}", nil)
	if leaving := established(t, oneNode, old).LeavingNodes(); len(leaving) != 1 || leaving[0].Name != "h2" {
		t.Errorf("%+v", leaving)
	}
}

func TestRequestsThatCannotBeMetAreRefused(t *testing.T) {
	const encryption = oneNode + "services: {kube-api: {secrets_encryption_config: %s}}"
	const custom = "{custom_config: {resources: [{resources: [secrets], " +
		"providers: [{aescbc: {keys: [{name: a, secret: YQ==}]}}]}]}}"
	for want, c := range map[string]struct {
		text    string
		request Request
	}{
		"not encrypted":           {fmt.Sprintf(encryption, "{enabled: false}"), Request{EncryptionKey: true}},
		"come from custom_config": {fmt.Sprintf(encryption, custom), Request{EncryptionKey: true}},
		"kube-ca.pem":             {oneNode, Request{Supplied: pki.Folder{}}},
	} {
		if _, err := build(t, c.text, nil, c.request); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("want %q, got %v", want, err)
		}
	}
}

func TestARotationThatIsUnderWayDoesNotBeginAgain(t *testing.T) {
	request := Request{CA: true, Tokens: true, EncryptionKey: true}
	first, err := build(t, oneNode, established(t, oneNode, nil), request)
	if err != nil {
		t.Fatal(err)
	}
	second, err := build(t, oneNode, first.State, request)
	if err != nil || first.State.Rotations.CA.Phase != state.Trust || !second.State.Equal(first.State) {
		t.Errorf("the second request changed the state, or the first began nothing: %v", err)
	}
}

func TestEdgeNodesKeepTheirRangesAndNewOnesGetTheFirstFree(t *testing.T) {
	c := new(config.Config)
	for _, name := range []string{"a", "b", "c"} {
		c.Nodes = append(c.Nodes, config.Node{Name: name, Edge: true, Roles: []config.Role{config.Worker}})
	}
	c.Network.EdgeCIDR = "10.44.0.0/16"
	leaving := state.Node{Name: "z", Leaving: true, EdgePods: netip.MustParsePrefix("10.44.2.0/24")}
	s := &state.State{Nodes: []state.Node{{Name: "a"}, {Name: "b"}, {Name: "c"}, leaving}}
	assignEdgeRanges(c, s, map[string]services.Facts{"b": {EdgePods: netip.MustParsePrefix("10.44.0.0/24")}})
	got := fmt.Sprint(s.Nodes[0].EdgePods, s.Nodes[1].EdgePods, s.Nodes[2].EdgePods)
	if got != "10.44.1.0/24 10.44.0.0/24 10.44.3.0/24" {
		t.Error(got)
	}
}

func TestAddOnsTolerateTaintsOnlyIfEveryWorkerHasOne(t *testing.T) {
	worker := func(taints ...config.Taint) config.Node {
		return config.Node{Roles: []config.Role{config.Worker}, Taints: taints}
	}
	hard, soft := config.Taint{Key: "k", Effect: "NoSchedule"}, config.Taint{Key: "k", Effect: "PreferNoSchedule"}
	for name, c := range map[string]struct {
		nodes []config.Node
		want  []config.Taint
	}{
		"one worker has no taint": {[]config.Node{worker(hard), worker()}, nil},
		"only a preference":       {[]config.Node{worker(soft)}, nil},
		"all are tainted":         {[]config.Node{worker(hard), worker(hard)}, []config.Taint{hard}},
	} {
		if got := unavoidableTaints(c.nodes); !slices.Equal(got, c.want) {
			t.Errorf("%s: %v", name, got)
		}
	}
}

func TestNothingCountsAsRemovedIfTheUsersManifestsWereNotRead(t *testing.T) {
	d := &Cluster{State: &state.State{
		Objects:  []state.Object{{Ref: templates.Ref{Kind: "ConfigMap", Name: "old"}}},
		Releases: []state.Release{{Name: "old"}},
	}}
	for read, want := range map[bool]int{false: 0, true: 2} {
		var seen actual.Cluster
		seen.Sources.Own = read
		if objects, releases := d.RemovedObjects(seen), d.RemovedReleases(seen); len(objects)+len(releases) != want {
			t.Errorf("read is %t: %v, %v", read, objects, releases)
		}
	}
}
