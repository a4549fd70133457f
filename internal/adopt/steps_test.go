package adopt

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/docker"
	"github.com/slipway-k8s/slipway/hosts"
	"github.com/slipway-k8s/slipway/internal/actual"
	"github.com/slipway-k8s/slipway/internal/kube"
	"github.com/slipway-k8s/slipway/internal/plan"
	"github.com/slipway-k8s/slipway/internal/rke"
	"github.com/slipway-k8s/slipway/internal/state"
	"github.com/slipway-k8s/slipway/services"
	"github.com/slipway-k8s/slipway/templates"
	"github.com/slipway-k8s/slipway/test/fakehost"
)

func noReport(int64, int64, string) {}

func readyPod(name, node string) corev1.Pod {
	pod := corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: corev1.PodSpec{NodeName: node}}
	pod.OwnerReferences = []metav1.OwnerReference{{Kind: "DaemonSet", Controller: new(true)}}
	pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}
	return pod
}

// apiStandIn has one node. It calls stop on the first read, so that a step that would wait ends at once.
type apiStandIn struct {
	runtime       string
	pods, traefik []corev1.Pod
	stop          func()
	changes       []string
}

func (a *apiStandIn) Node(context.Context, string) (*corev1.Node, error) {
	a.stop()
	node := &corev1.Node{}
	node.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}
	node.Status.NodeInfo.ContainerRuntimeVersion = a.runtime
	return node, nil
}

func (a *apiStandIn) Pods(context.Context, string, metav1.ListOptions) ([]corev1.Pod, error) {
	return a.pods, nil
}

func (a *apiStandIn) Uncordon(context.Context, string) error {
	a.changes = append(a.changes, "uncordon")
	return nil
}

func (a *apiStandIn) Remove(_ context.Context, r templates.Ref, orphan bool) error {
	a.changes = append(a.changes, fmt.Sprint(r.Name, " ", orphan))
	a.pods = slices.DeleteFunc(a.pods, func(pod corev1.Pod) bool { return pod.Name == r.Name })
	return nil
}

func (a *apiStandIn) Rollout(context.Context, templates.Ref) (string, kube.Readiness, error) {
	a.stop()
	return "", kube.Readiness{Pods: a.traefik}, nil
}

func (*apiStandIn) WithWarnings(_ context.Context, err error, _ []corev1.Pod) error { return err }

func TestANodeStaysCordonedUntilItsDaemonSetsRunInTheNewRuntime(t *testing.T) {
	const inDocker, inContainerd = "docker://1", "containerd://1"
	for name, c := range map[string]struct {
		node, pod  string
		unreadyFor time.Duration
		want       bool
	}{
		"all have moved":            {node: inContainerd, pod: inContainerd, want: true},
		"the node has not moved":    {node: inDocker, pod: inContainerd},
		"the pod has not moved":     {node: inContainerd, pod: inDocker},
		"the pod is starting":       {node: inContainerd, pod: inContainerd, unreadyFor: time.Second},
		"the pod was broken before": {node: inContainerd, pod: inContainerd, unreadyFor: time.Hour, want: true},
	} {
		pod := readyPod("a", "h1")
		pod.Status.ContainerStatuses = []corev1.ContainerStatus{{ContainerID: c.pod}}
		if c.unreadyFor > 0 {
			pod.Status.Conditions[0].Status = corev1.ConditionFalse
			pod.Status.Conditions[0].LastTransitionTime = metav1.NewTime(time.Now().Add(-c.unreadyFor))
		}
		ctx, stop := context.WithCancel(t.Context())
		api := &apiStandIn{runtime: c.node, pods: []corev1.Pod{pod}, stop: stop}
		err := UncordonWhenReady{Host: "h1", Containerd: true}.uncordon(ctx, api, noReport)
		if (err == nil) != c.want || (api.changes != nil) != c.want {
			t.Errorf("%s: got %v, %v", name, api.changes, err)
		}
	}
}

func TestTheNextNginxPodStopsOnlyWhenTraefikServesWhereTheLastOneWas(t *testing.T) {
	starting := func(node string) corev1.Pod { return corev1.Pod{Spec: corev1.PodSpec{NodeName: node}} }
	for want, traefik := range map[string][]corev1.Pod{
		"[nginx-ingress-controller true n1 false n2 false]": {readyPod("t1", "h1"), starting("h2")},
		"[nginx-ingress-controller true n1 false]":          {starting("h1"), starting("h2")},
	} {
		ctx, stop := context.WithCancel(t.Context())
		api := &apiStandIn{pods: []corev1.Pod{readyPod("n1", "h1"), readyPod("n2", "h2")}, traefik: traefik, stop: stop}
		err := ReplaceNginx{}.replace(ctx, api, noReport)
		if fmt.Sprint(api.changes) != want || (err == nil) != (len(api.pods) == 0) {
			t.Errorf("want %s, got %v, %v", want, api.changes, err)
		}
	}
}

func TestOnlyTheOtherBackEndsRulesAreDeleted(t *testing.T) {
	for version, want := range map[string]string{
		"v1.8 (nf_tables)": "iptables-legacy", "v1.8 (legacy)": "iptables-nft", "": "",
	} {
		for _, program := range []string{"iptables-legacy", "iptables-nft"} {
			if isOtherBackEnd(version, program) != (program == want) {
				t.Errorf("wrong for %s with %q", program, version)
			}
		}
	}
}

func rkeKubelet() docker.Container {
	const name = services.Kubelet
	return docker.Container{Name: name, Running: true, Labels: map[string]string{rke.Label: name}}
}

func ofSlipway(name string) docker.Container { return docker.Spec{Name: name, Image: "a"}.AsCreated() }

func envOf(h *fakehost.Host) *plan.Env { return &plan.Env{Hosts: map[string]*hosts.Host{"h1": h.Host}} }

func TestRemovingRKELeavesOtherContainersAndRemovesALabelledContainerLast(t *testing.T) {
	pod := func(name, kind string) docker.Container {
		return docker.Container{Name: name, Running: true, Labels: map[string]string{"io.kubernetes.docker.type": kind}}
	}
	h := fakehost.New(t, rkeKubelet(), docker.Container{Name: "cert-deployer"},
		docker.Container{Name: "database", Running: true}, pod("app", "container"), pod("sandbox", "podsandbox"))
	if err := (RemoveRKE{Host: "h1", Unconverted: true}).Run(t.Context(), envOf(h), noReport); err != nil {
		t.Fatal(err)
	}
	calls := slices.DeleteFunc(h.Calls(), func(call string) bool { return strings.HasPrefix(call, "script") })
	want := "stop kubelet-rke, stop app, stop sandbox, remove app, remove sandbox, remove cert-deployer, " +
		"remove kubelet-rke"
	if !strings.HasSuffix(strings.Join(calls, ", "), want) || h.Containers() != "database+" {
		t.Errorf("%q left %s", calls, h.Containers())
	}
}

func TestRKEsContainersStayIfItsFilesCannotBeRemoved(t *testing.T) {
	h := fakehost.New(t, rkeKubelet())
	h.Answer = func(string, []string) (string, error) { return "", errors.New("read-only file system") }
	wantError(t, "remove", RemoveRKE{Host: "h1"}.Run(t.Context(), envOf(h), noReport), "read-only")
	if h.Containers() != "kubelet-rke" {
		t.Errorf("left %s", h.Containers())
	}
}

func TestATakeOverParksRKEsContainerAndARollbackStartsItAgain(t *testing.T) {
	handover := Handover{Host: "h1", Component: services.Component{Spec: docker.Spec{Name: services.Snapshots}}}
	h := fakehost.New(t, docker.Container{Name: services.Snapshots, Running: true})
	for _, c := range []struct {
		step plan.Step
		want string
	}{
		{TakeOver{handover}, rke.Parked(services.Snapshots)},
		{TakeOver{handover}, rke.Parked(services.Snapshots)},
		{RestoreRKEContainer{handover}, services.Snapshots + "+"},
		{RestoreRKEContainer{handover}, services.Snapshots + "+"},
	} {
		if err := c.step.Run(t.Context(), envOf(h), noReport); err != nil || h.Containers() != c.want {
			t.Fatalf("%s: got %s, %v", c.step.Describe(), h.Containers(), err)
		}
	}
}

func TestAFailedTakeOverStartsRKEsContainerAgain(t *testing.T) {
	c := services.Component{Spec: docker.Spec{Name: services.Snapshots, Image: "a"}, Files: []docker.File{{Path: "/a"}}}
	// The stand-in has no helper container, so no file can be written.
	h := fakehost.New(t, docker.Container{Name: services.Snapshots, Running: true})
	err := TakeOver{Handover{Host: "h1", Component: c}}.Run(t.Context(), envOf(h), noReport)
	wantError(t, "take over", err, "RKE's container was put back")
	if h.Containers() != services.Snapshots+"+" {
		t.Errorf("left %s", h.Containers())
	}
}

func TestAnAdoptionStopsIfRKEsFilesChangedBeforeItTookAnyContainer(t *testing.T) {
	h := fakehost.New(t)
	h.Answer = func(string, []string) (string, error) { return "/etc/kubernetes/ssl/kube-ca.pem\n", nil }
	wantError(t, "untouched", KeepFiles{Host: "h1", Untouched: true}.Run(t.Context(), envOf(h), noReport),
		"may be stale")
	wantError(t, "begun", KeepFiles{Host: "h1"}.Run(t.Context(), envOf(h), noReport), "")
}

func TestAWithdrawalRemovesContainerdAndKeepsTheStateUnderAnotherName(t *testing.T) {
	h, dir := fakehost.New(t, rkeKubelet(), ofSlipway(services.Containerd)), t.TempDir()
	env := envOf(h)
	env.Files = state.FilesBeside(filepath.Join(dir, "cluster.yml"))
	err := errors.Join(state.WritePrivate(env.Files.State, "a"), state.WritePrivate(env.Files.Previous(), "b"))
	wantError(t, "write", err, "")
	seen := actual.Cluster{Hosts: map[string]*actual.Host{"h1": {}}}
	for s := range PlanWithdrawal(&config.Config{PrefixPath: "/"}, seen).Steps() {
		switch s.(type) {
		case RemoveSlipway, ForgetState:
			wantError(t, s.Describe().String(), s.Run(t.Context(), env, noReport), "")
		}
	}
	left, err := os.ReadDir(dir)
	if err != nil || len(left) != 1 || !strings.Contains(left[0].Name(), ".before-") {
		t.Errorf("left the files %v, %v", left, err)
	}
	if h.Containers() != "kubelet+" {
		t.Errorf("left %s", h.Containers())
	}
}
