package reconcile

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/slipway-k8s/slipway/internal/actual"
	"github.com/slipway-k8s/slipway/internal/desired"
	"github.com/slipway-k8s/slipway/internal/phase"
	"github.com/slipway-k8s/slipway/internal/phase/image"
	"github.com/slipway-k8s/slipway/internal/sources"
	"github.com/slipway-k8s/slipway/templates"
)

func (m *model) own(manifest string) {
	objects, err := templates.Parse([]byte(manifest))
	if err != nil {
		panic(err)
	}
	m.Sources = sources.Sources{Own: true, Objects: objects}
}

func TestOnlyWhatIsOursAndHoldsNoDataIsPruned(t *testing.T) {
	const objects = `{apiVersion: v1, kind: List, items: [
		{apiVersion: v1, kind: ConfigMap, metadata: {name: ours}}, {apiVersion: v1, kind: ConfigMap, metadata: {name: theirs}},
		{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: disk}}, {apiVersion: v1, kind: Namespace, metadata: {name: shop}}]}`
	m, c := running(t, "ecw"), file("ecw", "")
	m.objects["ConfigMap/default/theirs"] = "{}"
	m.own(objects)
	if got := lines(m.up(t, c), "apply"); !strings.HasPrefix(got, "apply Namespace shop; apply ConfigMap ours") {
		t.Error(got)
	}
	m.own(strings.ReplaceAll(objects, "name: ours", "name: ours, namespace: default"))
	if got := lines(m.up(t, c), "delete"); got != "" {
		t.Errorf("another spelling does: %s", got)
	}
	// So does a rotation or a restore plan.
	m.Sources = sources.Sources{}
	if got := lines(m.up(t, c), ""); got != "" {
		t.Errorf("with the manifests unread: %s", got)
	}
	m.own("")
	const kept = "Namespace shop, PersistentVolumeClaim disk are no longer in cluster.yml"
	if p := m.up(t, c); lines(p, "delete") != "delete ConfigMap default/ours" || !strings.HasPrefix(p.Warnings[0], kept) {
		t.Error(lines(p, "delete"), p.Warnings)
	}
	m.options.PruneData = true
	if got := lines(m.up(t, c), "delete"); got != "delete Namespace shop; delete PersistentVolumeClaim disk" {
		t.Error(got)
	}
}

func TestEveryImageIsFromTheDefaultRegistry(t *testing.T) {
	c := file("ec w", "ingress: {provider: traefik}\nmonitoring: {provider: metrics-server}\n"+
		"storage: {provider: local-path}\nprivate_registries: [{url: r.example/all, is_default: true}]")
	d, err := BuildDesired(c, actual.Cluster{}, desired.Request{}, time.Now())
	if err != nil {
		t.Fatal(err)
	}
	in, _, err := NewInput(d, actual.Cluster{}, phase.Options{})
	if err != nil {
		t.Fatal(err)
	}
	all := image.All(in)
	const calico, konnectivity, metalLB = 3, 2, 2
	if len(all) != len(c.Images(d.Version).All())-calico-konnectivity-metalLB ||
		slices.ContainsFunc(all, func(image string) bool { return !strings.HasPrefix(image, "r.example/all/") }) {
		t.Error(all)
	}
}

func TestAnOverrideIsAppliedBeforeTheClusterIsWaitedFor(t *testing.T) {
	m := &model{}
	m.own("{apiVersion: v1, kind: ConfigMap, metadata: {name: coredns, namespace: kube-system}, data: {Corefile: " +
		"mine}}")
	got := lines(m.up(t, file("ecw", "")), "apply await")
	if before, _, _ := strings.Cut(got, "await"); !strings.Contains(before, "ConfigMap kube-system/coredns") ||
		!strings.Contains(m.objects["ConfigMap/kube-system/coredns"], "mine") {
		t.Error(got)
	}
}

func TestANamespaceInUseIsNeverPruned(t *testing.T) {
	const inIt = "{apiVersion: v1, kind: ConfigMap, metadata: {name: a, namespace: shop}}"
	m := running(t, "ecw")
	m.own(inIt + "\n---\n{apiVersion: v1, kind: Namespace, metadata: {name: shop}}")
	m.up(t, file("ecw", ""))
	m.own(inIt)
	if m.options.PruneData = true; lines(m.up(t, file("ecw", "")), "delete") != "" {
		t.Error("it was")
	}
}
