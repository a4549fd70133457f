package hosting

import (
	"context"
	"errors"
	"io"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/docker"
	"github.com/slipway-k8s/slipway/internal/kube"
	"github.com/slipway-k8s/slipway/services"
)

// A volume is a member's volume in a temporary folder.
// Its scripts run in /bin/sh, with their paths moved into the folder.
type volume struct {
	*Client
	t     *testing.T
	root  string
	holds int
}

func newVolume(t *testing.T, files map[string]string) *volume {
	t.Helper()
	v := &volume{t: t, root: t.TempDir()}
	v.Client = &Client{exec: v.run}
	for _, dir := range []string{config.EtcdMount, toolsDir} {
		v.must(os.MkdirAll(v.root+dir, 0o700))
	}
	for name, content := range files {
		v.must(os.MkdirAll(path.Dir(v.root+name), 0o700))
		v.must(os.WriteFile(v.root+name, []byte(content), 0o600))
	}
	return v
}

func (v *volume) must(err error) {
	v.t.Helper()
	if err != nil {
		v.t.Fatal(err)
	}
}

func (v *volume) run(ctx context.Context, _ kube.PodRef, o corev1.PodExecOptions, in io.Reader, out io.Writer) error {
	script := strings.TrimPrefix(o.Command[3], docker.Flush)
	// Never run a script that signals processes: it would reach any etcd on this machine.
	if script == holdScript || strings.Contains(script, "kill") {
		v.holds++
		return nil
	}
	args := []string{"-euc", script, "sh"}
	for _, arg := range o.Command[5:] {
		if path.IsAbs(arg) {
			arg = v.root + arg
		}
		args = append(args, arg)
	}
	sh := exec.CommandContext(ctx, "/bin/sh", args...)
	sh.Dir, sh.Stdin, sh.Stdout = v.root, in, out
	sh.Env = append(os.Environ(), "flush=true", "CLUSTER_ID=ours", "DATA="+v.root+config.EtcdMount,
		"TOOLS="+v.root+toolsDir)
	return sh.Run()
}

func (v *volume) has(pattern string) bool {
	found, err := filepath.Glob(v.root + pattern)
	v.must(err)
	return len(found) > 0
}

const wal, savedSnapshot = config.EtcdMount + "/member/wal/0.wal", services.SnapshotDir + "/a.zip"

func dataOf(cluster string) map[string]string {
	return map[string]string{wal: "", savedSnapshot: "", config.EtcdMount + "/cluster-id": cluster}
}

func TestAnotherClustersDataIsNeverUsedMovedOrDeleted(t *testing.T) {
	v, ctx := newVolume(t, dataOf("theirs")), t.Context()
	if has, err := v.HasData(ctx, "etcd-0"); has || err != nil {
		t.Errorf("HasData: %t, %v", has, err)
	}
	if v.FirstStart(ctx, "etcd-0", "new", "a=b") == nil {
		t.Error("a new member may start on the data")
	}
	v.must(errors.Join(v.SetAside(ctx, "etcd-0"), v.Wipe(ctx, "etcd-0", true)))
	if !v.has(wal) || !v.has(savedSnapshot) {
		t.Error("the data is gone")
	}
}

func TestAMemberThatJoinsAgainKeepsItsOldDataAndMayStartEmptyOnlyOnce(t *testing.T) {
	v, ctx := newVolume(t, dataOf("ours")), t.Context()
	if has, err := v.HasData(ctx, "etcd-0"); !has {
		t.Errorf("HasData: %v", err)
	}
	v.must(errors.Join(v.SetAside(ctx, "etcd-0"), v.FirstStart(ctx, "etcd-0", "existing", "a=b")))
	if v.has(wal) || !v.has(config.EtcdMount+"/member.left/wal") || v.holds != 1 {
		t.Error("the member was not stopped, or its data was not set aside")
	}
	allowed := v.has(toolsDir + "/first-start")
	v.must(v.Started(ctx, "etcd-0"))
	if !allowed || v.has(toolsDir+"/first-start") {
		t.Error("the member may not start empty exactly once")
	}
}

func TestAWipeDeletesSnapshotsOnlyIfAsked(t *testing.T) {
	for _, snapshots := range []bool{false, true} {
		v := newVolume(t, dataOf("ours"))
		v.must(v.Wipe(t.Context(), "etcd-0", snapshots))
		if v.has(wal) || v.has(savedSnapshot) == snapshots {
			t.Errorf("wrong with snapshots=%t", snapshots)
		}
	}
}

func TestASwapNeedsRestoredDataAndKeepsTheOldData(t *testing.T) {
	files := dataOf("ours")
	if v := newVolume(t, files); v.Swap(t.Context(), "etcd-0") == nil || !v.has(wal) {
		t.Error("the data was swapped for nothing")
	}
	files[restoring+"/data/member/restored"] = ""
	v := newVolume(t, files)
	v.must(v.Swap(t.Context(), "etcd-0"))
	if !v.has(config.EtcdMount+"/member/restored") || !v.has(config.EtcdMount+"/member.before-*/wal") {
		t.Error("the restored data or the old data is missing")
	}
}

func TestAScheduleShowsItsStateAndItsLastFailure(t *testing.T) {
	v := newVolume(t, map[string]string{services.SnapshotFailure: "disk full\n"})
	v.must(v.WriteSnapshotState(t.Context(), "etcd-0", "sealed", "sum"))
	got, err := v.Schedule(t.Context(), "etcd-0")
	if err != nil || got != (Schedule{StateSum: "sum", Failure: "disk full"}) {
		t.Errorf("got %+v, %v", got, err)
	}
}

func TestAPodThatMayHoldDataIsReplacedOnlyOnRequest(t *testing.T) {
	for name, c := range map[string]struct {
		spec, stale string
		phase       corev1.PodPhase
		restarts    int32
		want        bool
	}{
		"up to date":               {spec: "new", phase: corev1.PodPending},
		"old, and never started":   {spec: "old", phase: corev1.PodPending, want: true},
		"old, after a reboot":      {spec: "old", phase: corev1.PodPending, restarts: 1},
		"old, and running":         {spec: "old", phase: corev1.PodRunning},
		"named as stale":           {spec: "new", stale: "uid", want: true},
		"its successor is old too": {spec: "old", stale: "earlier", want: true},
		"its successor is new":     {spec: "new", stale: "earlier"},
	} {
		pod := corev1.Pod{ObjectMeta: metav1.ObjectMeta{
			UID: "uid", Annotations: map[string]string{specAnnotation: c.spec},
		}}
		pod.Status.Phase = c.phase
		pod.Status.ContainerStatuses = []corev1.ContainerStatus{{Name: services.Etcd, RestartCount: c.restarts}}
		if mustReplace(pod, Workload{Spec: "new"}, c.stale) != c.want {
			t.Errorf("%s: want %t", name, c.want)
		}
	}
}
