package reconcile

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/internal/desired"
	"github.com/slipway-k8s/slipway/internal/phase/static"
	"github.com/slipway-k8s/slipway/internal/phase/tunnel"
	"github.com/slipway-k8s/slipway/internal/plan"
	"github.com/slipway-k8s/slipway/internal/staticpod"
	"github.com/slipway-k8s/slipway/services"
	"github.com/slipway-k8s/slipway/templates"
	"github.com/slipway-k8s/slipway/test/phasetest"
)

func readyPod() (pod corev1.Pod) {
	pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}
	return pod
}

func policyPodsOn(nodes []string) (pods []corev1.Pod) {
	for _, name := range nodes {
		pod := readyPod()
		pod.Labels, pod.Spec.NodeName = map[string]string{"k8s-app": templates.EdgePolicyDaemonSet}, name
		pods = append(pods, pod)
	}
	return pods
}

func staticPodsOf(s static.AwaitPods) (pods []corev1.Pod) {
	for _, p := range s.Pods {
		pod := readyPod()
		pod.Annotations = map[string]string{staticpod.HashAnnotation: p.Hash}
		pod.Spec.Containers = []corev1.Container{{Image: p.Images[0]}}
		pods = append(pods, pod)
	}
	return pods
}

// withSite adds the edge node "shop", with more keys of its own.
func withSite(roles, keys, more string) *config.Config {
	return file(roles, "- {address: 192.168.1.20, hostname_override: shop, user: u, role: [worker], edge: true, "+keys+"}\n"+more)
}

// shipped is a cluster whose edge node only the tunnel leads to.
func shipped(t *testing.T, c *config.Config) *model {
	m := &model{}
	m.up(t, c)
	m.Hosts["shop"].ThroughTunnel = true
	return m
}

func guardedIn(p plan.Plan) (names []string) {
	for s := range p.Steps() {
		if guarded, ok := s.(tunnel.GuardedDeploy); ok {
			names = append(names, guarded.Component.Spec.Name)
		}
	}
	return names
}

func TestThroughTheTunnelOnlyItsOwnContainersAreGuarded(t *testing.T) {
	m := shipped(t, withSite("ecw", "", ""))
	c := withSite("ecw c", "", "system_images: {konnectivity_agent: r.example/agent:2}\nservices: {kubeproxy: {extra_env: [A=1]}}")
	p := m.up(t, c)
	// Elsewhere, the proxy would only reload for the new control-plane node.
	if got := fmt.Sprint(guardedIn(p)); got != "[api-proxy konnectivity-agent]" || strings.Contains(lines(p, "reload"), "shop") {
		t.Error(got, lines(p, "reload"))
	}
	m.matches(t, c)
	m.Hosts["shop"].ThroughTunnel = false
	if got := guardedIn(m.up(t, withSite("ecw c", "", ""))); got != nil {
		t.Error("with a direct connection:", got)
	}
}

func TestAChangeThatWouldStrandASiteIsRefusedOrNeedsAYes(t *testing.T) {
	for name, c := range map[string]*config.Config{
		"another port":          withSite("ecw", "", "konnectivity: {port: 9132}"),
		"another control plane": withSite("ew c", "", ""),
	} {
		t.Run(name, func(t *testing.T) {
			m := shipped(t, withSite("ecw", "", ""))
			_, err := m.plan(c)
			phasetest.WantError(t, err, "only the tunnel leads to this node")
			m.powerOff("shop")
			if got := lines(m.up(t, c), "cut off"); got != "cut off shop" {
				t.Errorf("offline: %q", got)
			}
			if got := lines(m.up(t, c), "cut off"); got != "" {
				t.Errorf("after the yes: %q", got)
			}
		})
	}
}

func TestASiteThatDoesNotTrustTheClustersCAsIsRefused(t *testing.T) {
	c := withSite("ecw", "", "")
	m := shipped(t, c)
	m.Hosts["shop"].Facts.Contents[services.CAPath(c)] = running(t, "ecw").Hosts["h1"].Facts.Contents[services.CAPath(c)]
	d, err := BuildDesired(c, m.Cluster, desired.Request{}, time.Now())
	phasetest.WantError(t, err, "")
	in, _, err := NewInput(d, m.Cluster, m.options)
	phasetest.WantError(t, err, "")
	phasetest.WantError(t, tunnel.Check(new(plan.Builder), in), "does not trust the CAs")
}

func TestASiteIsCleanedWhileTheTunnelIsOpenAndNeverTouchedAgain(t *testing.T) {
	m := shipped(t, withSite("ecw", "", ""))
	removal, err := PlanRemove(m.Cluster)
	phasetest.WantError(t, err, "")
	for _, p := range []plan.Plan{removal, m.up(t, file("ecw", ""))} {
		before, after, found := strings.Cut(phasetest.Steps(p), "shop remove the tunnel and slipway-helper")
		closedEarly := strings.Contains(before, "h1 stop") || strings.Contains(before, "h1 remove")
		if !found || closedEarly || strings.Contains(after, "shop ") {
			t.Error(phasetest.Steps(p))
		}
	}
}

func TestAnOfflineSiteIsBehindOnExactlyWhatHasChanged(t *testing.T) {
	const pod = `static_pods: [{apiVersion: v1, kind: Pod, metadata: {name: a}, spec: {containers: [{name: a, image: a}]}}]`
	m := shipped(t, withSite("ecw", "", ""))
	m.powerOff("shop")
	for want, c := range map[string]*config.Config{
		"[]":                   withSite("ecw", "", ""),
		"[kubelet]":            withSite("ecw", "kubelet: {config: {maxPods: 9}}", ""),
		"[api-proxy]":          withSite("ecw c", "", ""),
		"[static pods]":        withSite("ecw", pod, ""),
		"[labels and taints]":  withSite("ecw", "labels: {a: b}", ""),
		"[files]":              withSite("ecw", "", "files: [{path: /a, content: b}]"),
		"[kube-proxy kubelet]": withSite("ecw", "", "feature_gates: {A: true}"),
	} {
		d, err := BuildDesired(c, m.Cluster, desired.Request{}, time.Now())
		phasetest.WantError(t, err, "")
		if got, err := d.BehindOn(c.EdgeNodes()[0]); err != nil || fmt.Sprint(got) != want {
			t.Errorf("got %v and %v, want %s", got, err, want)
		}
	}
}

func TestAHostKeyIsPinnedOnceAndOnlyHostKeyReplacesIt(t *testing.T) {
	m := shipped(t, withSite("ecw", "", ""))
	for _, run := range []struct{ presented, keys, want string }{
		{"first", "", "first"}, {"second", "", "first"}, {"third", "host_key: 'SHA256:x'", "third"},
	} {
		m.Hosts["shop"].Key = run.presented
		m.up(t, withSite("ecw", run.keys, ""))
		if known, _ := m.State.Node("shop"); known.Site.HostKey != run.want {
			t.Errorf("got %q, want %q", known.Site.HostKey, run.want)
		}
	}
}

func till(image, pin string) string {
	return fmt.Sprintf(`static_pods: [{apiVersion: v1, kind: Secret, metadata: {name: pin}, stringData: {pin: %q}},
		{apiVersion: v1, kind: Pod, metadata: {name: till, labels: {app: till}},
		spec: {containers: [{name: a, image: %q}], volumes: [{name: v, secret: {secretName: pin}}]}}]`, pin, image)
}

func TestAStaticPodsLife(t *testing.T) {
	m := shipped(t, withSite("ecw", "", ""))
	for _, run := range []struct{ keys, want string }{
		{till("r.example/till:1", "1"), "shop load r.example/till:1 for pods; shop create the static pod default/till"},
		{till("r.example/till:1", "1"), ""},
		{till("r.example/till:1", "2"), "shop replace the static pod default/till; shop delete the static pods' old ConfigMaps and Secrets"},
		{till("r.example/till:2", "2"), "shop load r.example/till:2 for pods; shop replace the static pod default/till; shop unpin r.example/till:1"},
		{"", "shop delete the static pod default/till; shop unpin r.example/till:2"},
	} {
		p := m.up(t, withSite("ecw", strings.Join(strings.Fields(run.keys), " "), ""))
		needsYes := p.Has(func(d plan.Description) bool { return d.Destroys })
		if got := lines(p, "load create replace delete unpin"); got != run.want || needsYes != (run.keys == "") {
			t.Errorf("got  %s (a yes: %v)\nwant %s", got, needsYes, run.want)
		}
	}
}

func TestAPolicyThatSelectsAStaticPodIsNeverSilentlyOpen(t *testing.T) {
	pod := strings.Join(strings.Fields(till("a", "1")), " ")
	var everyPod networkingv1.NetworkPolicy
	everyPod.Namespace, everyPod.Name = "default", "closed"
	const selects = "the NetworkPolicy closed selects the static pod default/till on shop"

	m := shipped(t, withSite("ecw", "", ""))
	m.API.Policies = []networkingv1.NetworkPolicy{everyPod}
	_, err := m.plan(withSite("ecw", pod, ""))
	phasetest.WantError(t, err, selects)
	_, err = m.plan(withSite("ecw", pod, "network: {policy: false}"))
	phasetest.WantError(t, err, "")

	m.API.Policies = nil
	m.up(t, withSite("ecw", pod, ""))
	m.API.Policies = []networkingv1.NetworkPolicy{everyPod}
	p, err := m.plan(withSite("ecw", pod, ""))
	if err != nil || !slices.ContainsFunc(p.Unresolved, func(err error) bool { return strings.Contains(err.Error(), selects) }) {
		t.Error("for a pod that runs already:", err, p.Unresolved)
	}

	m.API.Policies = nil
	m.own("{apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, metadata: {name: closed}, spec: {podSelector: {matchLabels: {app: till}}}}")
	_, err = m.plan(withSite("ecw", pod, ""))
	phasetest.WantError(t, err, selects)
}

func TestASigningRequestHasTheAddressThatANewSiteWillGet(t *testing.T) {
	c, m := withSite("ecw", "", ""), running(t, "ecw")
	rows := services.Certificates(c, desired.Facts(c, m.Cluster), services.Endpoint{})
	m.up(t, c)
	for _, row := range rows {
		for _, name := range row.Names {
			if err := m.State.PKI.Leaves[row.ID()].Parsed().VerifyHostname(name); err != nil && name != "" {
				t.Error(row.ID(), err)
			}
		}
		if row.ID() == "kube-kubelet@shop" && fmt.Sprint(row.Names) != "[shop 10.44.0.1]" {
			t.Error(row.Names)
		}
	}
}

func TestASiteThatALimitedRunSetsUpIsProtectedToo(t *testing.T) {
	m := &model{}
	m.up(t, withSite("ecw", "", ""))
	const second = "- {address: 192.168.1.21, hostname_override: second, user: u, role: [worker], edge: true}\n"
	m.options.Limit = map[string]bool{"second": true}
	if got := lines(m.up(t, withSite("ecw", "", second)), "check"); !strings.Contains(got, "second check SSH through the tunnel") {
		t.Error(got)
	}
	m.options.Limit, m.Hosts["second"].ThroughTunnel = nil, true
	_, err := m.plan(withSite("ecw", "", second+"konnectivity: {port: 9132}"))
	phasetest.WantError(t, err, "only the tunnel leads to this node")
}

func TestAShippedSiteIsNotWipedForANewName(t *testing.T) {
	m, c := shipped(t, withSite("ecw", "", "")), withSite("ecw", "", "")
	c.Nodes[1].Name = "renamed"
	m.down["renamed"] = bareHost(c.Nodes[1].Address)
	_, err := m.plan(c)
	phasetest.WantError(t, err, "cannot be renamed to renamed")
}

func TestTheAPIGuardsEveryStaticPodThatMayRunAtASite(t *testing.T) {
	pod := strings.Join(strings.Fields(till("a", "1")), " ")
	guard := templates.Ref{APIVersion: "admissionregistration.k8s.io/v1", Kind: "ValidatingAdmissionPolicy", Name: templates.PolicyGuard}
	m := shipped(t, withSite("ecw", "", ""))
	isGuarded := func() bool { return strings.Contains(m.objects[guard.Key()], "till") }

	m.options.Limit = map[string]bool{"shop": true}
	before, _, _ := strings.Cut(phasetest.Steps(m.up(t, withSite("ecw", pod, ""))), "create the static pod")
	if !isGuarded() || !strings.Contains(before, templates.PolicyGuard) || !strings.Contains(before, "save the state") {
		t.Error("with a limit:", before)
	}

	m.options.Limit = nil
	m.powerOff("shop")
	if m.up(t, withSite("ecw", "", "")); !isGuarded() {
		t.Error("the pod is forgotten while its node is offline")
	}
	m.own("{apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, metadata: {name: closed}, spec: {podSelector: {}}}")
	_, err := m.plan(withSite("ecw", "", ""))
	phasetest.WantError(t, err, "selects the static pod default/till on shop")

	m.Hosts["shop"] = m.down["shop"]
	delete(m.down, "shop")
	before, _, _ = strings.Cut(phasetest.Steps(m.up(t, withSite("ecw", "", ""))), "delete the static pod")
	if isGuarded() || strings.Contains(before, templates.PolicyGuard) {
		t.Error("the guard must give the pod up, and only after the pod is gone:", before)
	}
	if next := phasetest.Steps(m.up(t, withSite("ecw", "", ""))); strings.Contains(next, templates.PolicyGuard) {
		t.Error("the next run:", next)
	}
}

func TestAGuardThatALimitedRunHasMadeIsPrunedWithTheLastSite(t *testing.T) {
	m := running(t, "ecw")
	m.Sources.Own = true
	m.options.Limit = map[string]bool{"h1": true, "shop": true}
	m.up(t, withSite("ecw", "", ""))
	m.options.Limit = nil
	if got := lines(m.up(t, file("ecw", "")), "delete"); strings.Count(got, templates.PolicyGuard) != 2 {
		t.Error(got)
	}
}
