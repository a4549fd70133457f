package canal

import (
	"context"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/slipway-k8s/slipway/templates"
	"github.com/slipway-k8s/slipway/test/phasetest"
)

const (
	calicoRules = `@iptables-nft
*filter
:cali-FORWARD - [0:0]
:KUBE-ROUTER-FORWARD - [0:0]
-A FORWARD -m comment --comment "cali:1" -j cali-FORWARD
`
	podRule = `-A KUBE-ROUTER-FORWARD -d 10.42.0.7/32 -m comment --comment "to web" -j KUBE-POD-FW-ABC` + "\n"
)

// A standInNode is one node's pods and host. Its label decides which of the network's pods it has.
type standInNode struct {
	phasetest.Calls
	labelled, canalStays, routerFails, canalFails bool
	hostSays, rules                               string
}

func pod(app string, ready bool) corev1.Pod {
	p := corev1.Pod{ObjectMeta: metav1.ObjectMeta{
		Namespace: templates.Namespace, Name: app, Labels: map[string]string{"k8s-app": app},
	}}
	p.Spec.HostNetwork, p.Status.PodIP = true, "192.0.2.1"
	if ready {
		p.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}
	}
	return p
}

func (n *standInNode) Merge(_ context.Context, _ templates.Ref, patch string) error {
	n.labelled = patch == setLabel
	return n.Record(map[bool]string{true: "label", false: "unlabel"}[n.labelled])
}

func (n *standInNode) Pods(context.Context, string, metav1.ListOptions) ([]corev1.Pod, error) {
	pods := []corev1.Pod{
		{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "web"}, Status: corev1.PodStatus{PodIP: "10.42.0.7"}},
		{Status: corev1.PodStatus{PodIP: "10.42.0.8", Phase: corev1.PodSucceeded}},
		{Status: corev1.PodStatus{Phase: corev1.PodPending}},
	}
	if n.labelled || n.canalStays {
		pods = append(pods, pod("canal", !n.canalFails))
	}
	if !n.labelled {
		pods = append(pods, pod("flannel", true), pod("kube-router", !n.routerFails))
	}
	return pods, nil
}

func (n *standInNode) WithWarnings(_ context.Context, err error, _ []corev1.Pod) error { return err }

func (n *standInNode) Script(_ context.Context, script string, _ ...string) (string, error) {
	switch {
	case script == whyNotReadyScript:
		return n.hostSays, nil
	case script == useBridgeScript:
		return "", n.Record("use the bridge")
	case strings.Contains(script, "-save"):
		return calicoRules + n.rules + "COMMIT\n", nil
	}
	return "", nil
}

func (n *standInNode) ScriptWithInput(_ context.Context, _, input string, _ ...string) (string, error) {
	_, last, _ := strings.Cut(input, "-X ")
	return "", n.Record("delete " + strings.Fields(last)[0])
}

func TestCalicosRulesGoOnlyWhenEveryPodHasOthers(t *testing.T) {
	const backToCanal = "unlabel, label, delete KUBE-ROUTER-FORWARD"
	for _, c := range []struct {
		node        standInNode
		calls, says string
	}{
		{standInNode{rules: podRule}, "unlabel, delete cali-FORWARD, use the bridge", ""},
		{standInNode{}, backToCanal, "no rules for the pod shop/web\nthe node runs Canal again"},
		{standInNode{rules: strings.Replace(podRule, ".7/", ".77/", 1)}, backToCanal, "no rules for the pod shop/web"},
		{standInNode{rules: podRule, canalStays: true}, backToCanal, "Canal's pod has not ended"},
		{standInNode{rules: podRule, hostSays: "calico-node still runs\n"}, backToCanal, "calico-node still runs"},
		{standInNode{rules: podRule, routerFails: true}, backToCanal, "pod kube-system/kube-router"},
		// kube-router's rules are then all that may enforce the policies.
		{standInNode{routerFails: true, canalFails: true}, "unlabel, label", "nor could the node go back to Canal"},
		{
			standInNode{rules: podRule, Calls: phasetest.Calls{Fails: "delete cali-FORWARD"}},
			"unlabel, delete cali-FORWARD", "delete Calico's firewall rules",
		},
	} {
		step := MoveNode{Host: "h1", Timeout: 20 * time.Millisecond}
		phasetest.WantError(t, step.move(t.Context(), &c.node, &c.node, phasetest.NoReport), c.says)
		c.node.Want(t, c.calls)
	}
}
