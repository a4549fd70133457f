package reconcile

import (
	"maps"
	"math"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/docker"
	"github.com/slipway-k8s/slipway/internal/adopt"
	"github.com/slipway-k8s/slipway/internal/adopt/recognize"
	"github.com/slipway-k8s/slipway/internal/phase/node"
	"github.com/slipway-k8s/slipway/internal/plan"
	"github.com/slipway-k8s/slipway/internal/rke"
	"github.com/slipway-k8s/slipway/internal/state"
	"github.com/slipway-k8s/slipway/pki"
	"github.com/slipway-k8s/slipway/services"
	"github.com/slipway-k8s/slipway/templates"
)

// RSA keys would only make the sweeps slower.
const asRKE = "kubernetes_version: v1.30.3\ncertificates: {key_type: ecdsa-p256}\n"

// madeByRKE gives a model's containers RKE's names and labels, and a state that is about to adopt them.
func madeByRKE(t *testing.T, c *config.Config) *model {
	m := &model{}
	m.up(t, c)
	s := *m.State
	s.PKI.Authorities[pki.EtcdCA], s.PKI.Leaves, s.Objects = s.PKI.Authorities[pki.KubernetesCA], nil, nil
	s.Adoption = state.Adoption{
		Phase: state.Converting, UnverifiedKubelets: true,
		AddOns: map[templates.AddOn]string{templates.Network: "flannel", templates.DNS: "coredns"},
	}
	m.State, m.Adoption.MayTakeOver, m.objects = &s, true, map[string]string{}
	for _, h := range m.Hosts {
		ours := h.Containers
		h.Containers, h.Facts.Files = map[string]docker.Container{}, map[string]string{}
		delete(h.Facts.Contents, services.MarkerPath)
		for component, c := range ours {
			if name := rke.Counterpart(component); name != "" {
				h.Containers[name] = docker.Container{
					Name: name, Image: c.Image, Running: true, Labels: map[string]string{rke.Label: name},
				}
			}
		}
		h.Adoptable = recognize.Containers(h.Containers)
	}
	return m
}

func (m *model) handOver(c *config.Config, s plan.Step) {
	h := m.Hosts[s.Describe().Host]
	move := func(from, to string, running bool) {
		moved := h.Containers[from]
		moved.Name, moved.Running = to, running
		delete(h.Containers, from)
		h.Containers[to] = moved
	}
	switch s := s.(type) {
	case adopt.TakeOver:
		name := rke.Counterpart(s.Component.Spec.Name)
		move(name, rke.Parked(name), false)
		m.write(s.Host, s.Component.Files...)
		m.start(c, s.Host, s.Component)
	case adopt.RestoreRKEContainer:
		name := rke.Counterpart(s.Component.Spec.Name)
		delete(h.Containers, s.Component.Spec.Name)
		move(rke.Parked(name), name, true)
	case adopt.RemoveRKE:
		maps.DeleteFunc(h.Containers, func(_ string, c docker.Container) bool { return rke.Owns(c) })
	case adopt.DrainGradually:
		m.apply(c, node.Cordon{Host: s.Host})
		for name, node := range m.API.Nodes {
			if node.Spec.Unschedulable && name != s.Host {
				panic(name + " is still cordoned when " + s.Host + " is drained")
			}
		}
	case adopt.UncordonWhenReady:
		m.API.Nodes[s.Host].Spec.Unschedulable = false
		delete(m.API.Nodes[s.Host].Annotations, "slipway-k8s.github.io/cordoned")
	}
}

func (m *model) reach(t *testing.T, c *config.Config, to state.AdoptionPhase, order *rand.Rand) {
	t.Helper()
	m.wish.Phase = to
	for range 6 {
		m.runUpTo(t, c, math.MaxInt, order)
	}
}

func (m *model) count(keep func(docker.Container) bool) (n int) {
	for _, h := range m.Hosts {
		for _, c := range h.Containers {
			if keep(c) {
				n++
			}
		}
	}
	return n
}

func TestAnAdoptionCutOffAtEveryStepGoesOnOrBack(t *testing.T) {
	c, order := file("ecw ec e w", asRKE), rand.New(rand.NewPCG(*seed, 0))
	atWork := func(c docker.Container) bool { return rke.Owns(c) && c.Running }
	for most, finished := 0, false; !finished; most += stride() {
		m := madeByRKE(t, c)
		before, tokens := m.count(atWork), m.State.PKI.Tokens.Signing
		finished = m.runUpTo(t, c, most, order)
		// The rollback is cut off too, and every other time the adoption then goes on after all.
		m.wish.Phase = state.Reverting
		m.runUpTo(t, c, order.IntN(30), order)
		if most%2 == 0 {
			m.runUpTo(t, c, math.MaxInt, order)
			left := m.count(func(c docker.Container) bool { return c.Ours() && c.Name != services.Containerd })
			if m.count(atWork) != before || left > 0 {
				t.Fatalf("after %d steps and a rollback, %d of RKE's %d containers run, and %d of ours are left",
					most, m.count(atWork), before, left)
			}
			continue
		}
		m.reach(t, c, state.Converting, order)
		m.matches(t, c)
		if m.count(atWork) > 0 || m.count(rke.Owns) != before || m.State.PKI.Tokens.Signing != tokens {
			t.Fatalf("after %d steps, %d of RKE's containers run, and %d of %d are kept",
				most, m.count(atWork), m.count(rke.Owns), before)
		}
	}
}

func TestFinishingGivesEtcdItsOwnCAAndChangesNoOther(t *testing.T) {
	c, order := file(standard, asRKE), rand.New(rand.NewPCG(*seed, 0))
	m := madeByRKE(t, c)
	m.reach(t, c, state.Converting, order)
	for more, says := range map[string]string{
		"kubernetes_version: v1.31.4\n":                                         "RKE ran v1.30.3",
		"services: {kube-api: {secrets_encryption_config: {enabled: false}}}\n": "secrets_encryption_config",
	} {
		if _, err := m.plan(file(standard, asRKE+more)); err == nil || !strings.Contains(err.Error(), says) {
			t.Errorf("want %q, got %v", says, err)
		}
	}
	before := m.State.PKI
	m.reach(t, c, state.Finishing, order)
	m.matches(t, c)
	if m.State.SharesEtcdCA() || len(m.State.PKI.Authorities[pki.EtcdCA].Accepted) != 1 || m.count(rke.Owns) > 0 ||
		m.State.Adoption.Phase != state.Finished {
		t.Fatalf("%+v, with %d of RKE's containers", m.State.Adoption, m.count(rke.Owns))
	}
	for id, leaf := range m.State.PKI.Leaves {
		if changed := leaf != before.Leaves[id]; changed != strings.Contains(id, "etcd") {
			t.Errorf("%s has changed: %t", id, changed)
		}
	}
}

func TestOnlyKeptNginxMayHaveGuardsThatTraefikLacks(t *testing.T) {
	c := file("ecw", asRKE+"ingress: {provider: nginx, options: {whitelist-source-range: 10.0.0.0/8}}\n")
	if _, err := new(model).plan(c); err == nil || !strings.Contains(err.Error(), "guards access") {
		t.Errorf("a new cluster: %v", err)
	}
	m := madeByRKE(t, file("ecw", asRKE))
	m.State.Adoption.AddOns[templates.Ingress] = "nginx"
	if _, err := m.plan(c); err != nil {
		t.Error(err)
	}
}
