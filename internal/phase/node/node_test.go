package node

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/docker"
	"github.com/slipway-k8s/slipway/internal/kube"
	"github.com/slipway-k8s/slipway/internal/phase/component"
	"github.com/slipway-k8s/slipway/services"
	"github.com/slipway-k8s/slipway/templates"
	"github.com/slipway-k8s/slipway/test/phasetest"
)

// standInAPI has one node. It shows each readiness once, and then the last readiness for ever.
type standInAPI struct {
	phasetest.Calls
	node      *corev1.Node
	beat      string
	readiness []kube.Readiness
}

func (a *standInAPI) Node(context.Context, string) (*corev1.Node, error) { return a.node, nil }
func (a *standInAPI) Heartbeat(context.Context, string) (string, error)  { return a.beat, nil }
func (a *standInAPI) Cordon(context.Context, string) error               { return a.Record("cordon") }
func (a *standInAPI) AwaitControllers(context.Context) error             { return a.Record("controllers") }

func (a *standInAPI) Uncordon(ctx context.Context, _ string) error {
	if ctx.Err() != nil {
		return ctx.Err()
	}
	return a.Record("uncordon")
}

func (a *standInAPI) Drain(context.Context, string, config.DrainInput, func(string)) error {
	return a.Record("drain")
}

func (a *standInAPI) Readiness(context.Context, ...templates.Object) (kube.Readiness, error) {
	now := a.readiness[0]
	if len(a.readiness) > 1 {
		a.readiness = a.readiness[1:]
	}
	return now, nil
}

func (a *standInAPI) CrashError(_ context.Context, pod *corev1.Pod) error {
	return errors.New(pod.Name + " keeps exiting")
}

func (a *standInAPI) WithWarnings(_ context.Context, err error, _ []corev1.Pod) error { return err }

func readyNode(version string) *corev1.Node {
	return &corev1.Node{Status: corev1.NodeStatus{
		Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}},
		NodeInfo:   corev1.NodeSystemInfo{KubeletVersion: version},
	}}
}

func kubeletDeploy() []component.Deploy {
	return []component.Deploy{{Component: services.Component{Spec: docker.Spec{Name: services.Kubelet}}}}
}

func TestADrainedNodeIsUncordonedWhateverFails(t *testing.T) {
	const all = "cordon, controllers, drain, deploy, uncordon"
	for fails, want := range map[string]string{
		"": all, "deploy": all, "drain": "cordon, controllers, drain, uncordon", "cordon": "cordon",
	} {
		api := &standInAPI{Calls: phasetest.Calls{Fails: fails}, node: readyNode("")}
		step := Replace{Deploys: kubeletDeploy(), Drain: &config.DrainInput{}}
		ctx, interrupt := context.WithCancel(t.Context())
		err := step.replace(ctx, api, phasetest.NoReport, func(component.Deploy) error {
			interrupt()
			return api.Record("deploy")
		})
		interrupt()
		phasetest.WantError(t, err, fails)
		api.Want(t, want)
	}
}

func TestANodeThatIsNotReadyIsNotDrained(t *testing.T) {
	api := &standInAPI{node: &corev1.Node{}}
	phasetest.WantError(t, Drain{}.drain(t.Context(), api, phasetest.NoReport), "")
	api.Want(t, "")
}

func TestANewKubeletMustReportReadyAtItsVersion(t *testing.T) {
	for want, after := range map[string]struct {
		beat string
		node *corev1.Node
	}{
		"":                            {"new", readyNode("v1.34.1")},
		"has not reported to the API": {"old", readyNode("v1.34.1")},
		"v1.33.1, not v1.34.1":        {"new", readyNode("v1.33.1")},
		kube.NotReady(&corev1.Node{}): {"new", &corev1.Node{}},
	} {
		api := &standInAPI{beat: "old"}
		step := Replace{Deploys: kubeletDeploy(), Ready: true, Version: "v1.34.1"}
		err := step.replace(t.Context(), api, phasetest.NoReport, func(deploy component.Deploy) error {
			stopErr := deploy.WhileStopped(t.Context())
			api.beat, api.node = after.beat, after.node
			return errors.Join(stopErr, deploy.BeforeProbe(t.Context()))
		})
		phasetest.WantError(t, err, want)
	}
}

func TestAReportFromBeforeTheKubeletStartedDoesNotCount(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		started := time.Now().Add(500 * time.Millisecond)
		for age, want := range map[time.Duration]string{0: "", time.Second: "slipway logs h1 kubelet"} {
			api := &standInAPI{node: readyNode("")}
			api.node.Status.Conditions[0].LastHeartbeatTime.Time = started.Truncate(time.Second).Add(-age)
			phasetest.WantError(t, AwaitKubelet{Host: "h1"}.waitForReport(t.Context(), api, started), want)
		}
	})
}

func TestTheWaitForNodesEndsWithWhatIsNotReady(t *testing.T) {
	ready := kube.Readiness{Nodes: map[string]*corev1.Node{"h1": readyNode("")}}
	crashed := func(restarts int32) kube.Readiness {
		pod := corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "flannel"}}
		pod.Status.ContainerStatuses = []corev1.ContainerStatus{{RestartCount: restarts}}
		return kube.Readiness{Pods: []corev1.Pod{pod}}
	}
	synctest.Test(t, func(t *testing.T) {
		for want, shown := range map[string][]kube.Readiness{
			"": {{}, ready}, "node h1": {{}}, "flannel keeps exiting": {crashed(1), crashed(4)},
		} {
			step := AwaitReady{Nodes: []string{"h1"}, NoDNS: true}
			phasetest.WantError(t, step.wait(t.Context(), &standInAPI{readiness: shown}, phasetest.NoReport), want)
		}
	})
}

func TestAHostIsCleanedInOrderAndItsMarkerGoesLast(t *testing.T) {
	step := Clean{Host: "h1", Containers: []string{"etcd", docker.HelperName}, Marker: &services.Marker{Adopted: true}}
	host := phasetest.NewDocker(t, "")
	phasetest.WantError(t, step.Run(t.Context(), host.Env, phasetest.NoReport), "")
	if !host.Got("containers/etcd", cleanPodsScript, releaseSandboxesScript, cleanNetworkScript, cleanFilesScript) {
		t.Error("a part is missing, or out of order")
	}
	if host.Got("containers/" + docker.HelperName) {
		t.Error("the helper was removed, and the lock with it")
	}
	for fails, want := range map[string]string{
		"containers/etcd": "refused", cleanPodsScript: "stop the pods", cleanNetworkScript: "clean the network",
	} {
		host := phasetest.NewDocker(t, fails)
		phasetest.WantError(t, step.Run(t.Context(), host.Env, phasetest.NoReport), want)
		if host.Got(cleanFilesScript) {
			t.Errorf("the marker was deleted after the error %q", want)
		}
	}
}

func TestAHostWithNoMarkerLosesOnlyContainers(t *testing.T) {
	step, host := Clean{Host: "h1", Containers: []string{"etcd"}}, phasetest.NewDocker(t, "/bin/sh")
	phasetest.WantError(t, step.Run(t.Context(), host.Env, phasetest.NoReport), "")
	if !host.Got("containers/etcd") || step.Describe().Destroys {
		t.Error("the container is left, or the step asks for a yes")
	}
}

func TestTheHelperIsRemovedEvenIfItsLastScriptFails(t *testing.T) {
	host := phasetest.NewDocker(t, removeRegistryCAsScript)
	err := RemoveHelper{Host: "h1"}.Run(t.Context(), host.Env, nil)
	if err == nil || !host.Got(removeRegistryCAsScript, "containers/"+docker.HelperName) {
		t.Errorf("the helper is left, or the error is lost: %v", err)
	}
}

func TestOnlyEtcdsOwnFilesAndSlipwaysOwnFoldersAreDeleted(t *testing.T) {
	for name, c := range map[string]struct {
		other      string
		walExisted bool
		left       string
	}{
		"only etcd's files":    {"data/member/db", false, ""},
		"someone else's file":  {"data/photos", false, "data"},
		"a folder from before": {"data/member/db", true, "wal"},
	} {
		dir := t.TempDir()
		phasetest.WriteFiles(t, dir, map[string]string{"data/member.before-1/db": "", "wal/0.wal": "", c.other: ""})
		step := DeleteEtcdData{Folders: services.Folders{Etcd: dir + "/data", EtcdWAL: dir + "/wal"}}
		if c.walExisted {
			step.Existed = []string{step.Folders.EtcdWAL}
		}
		err := step.deleteData(t.Context(), docker.Shell(phasetest.LocalShell))
		if left := phasetest.List(t, dir); err != nil || left != c.left {
			t.Errorf("%s: %q is left: %v", name, left, err)
		}
	}
}

// A dyingAPI has a node that stops being Ready while it is drained, if dies is set. The drain fails.
type dyingAPI struct {
	standInAPI
	dies bool
}

func (a *dyingAPI) Drain(context.Context, string, config.DrainInput, func(string)) error {
	if a.dies {
		a.node = &corev1.Node{}
	}
	return errors.New("timed out")
}

func TestAFailedDrainStopsARemovalUnlessTheNodeHasDied(t *testing.T) {
	for dies, want := range map[bool]string{true: "", false: "timed out"} {
		api := &dyingAPI{dies: dies}
		api.node = &corev1.Node{}
		api.node.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}
		phasetest.WantError(t, Drain{}.drainUnlessDead(t.Context(), api, phasetest.NoReport), want)
	}
}
