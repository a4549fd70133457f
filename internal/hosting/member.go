package hosting

import (
	"cmp"
	"context"
	_ "embed"
	"errors"
	"io"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/docker"
	"github.com/slipway-k8s/slipway/internal/kube"
	"github.com/slipway-k8s/slipway/internal/poll"
	"github.com/slipway-k8s/slipway/services"
)

// podTimeout leaves time for a volume to be made, and for images to be pulled.
const podTimeout = 5 * time.Minute

// Shell runs scripts beside a member's data and snapshots.
func (c *Client) Shell(pod string) docker.Shell { return c.shellIn(pod, helper) }

func (c *Client) shellIn(pod, container string) docker.Shell {
	return func(ctx context.Context, script string, args []string, stdin io.Reader, stdout io.Writer) error {
		command := append([]string{toolsDir + "/busybox", "sh", "-euc", docker.Flush + script, "sh"}, args...)
		return c.exec(ctx, c.pod(pod), corev1.PodExecOptions{Container: container, Command: command}, stdin, stdout)
	}
}

func (c *Client) script(ctx context.Context, pod, script string, args ...string) error {
	_, err := c.Shell(pod).Script(ctx, script, args...)
	return err
}

// HasData reports whether a member's volume has this cluster's data.
func (c *Client) HasData(ctx context.Context, pod string) (bool, error) {
	const script = `[ ! -d "$DATA/member/wal" ] || [ "$(cat "$DATA/cluster-id")" != "$CLUSTER_ID" ] || echo yes`
	out, err := c.Shell(pod).Script(ctx, script)
	return out != "", err
}

// A Member is a member's pod as it is now.
type Member struct {
	Pod
	UID string
	// Crashing is set if its etcd container waits to be started again.
	Crashing bool
}

// Await returns a member's pod once scripts can run in it. If stale is a UID, Await replaces that pod, and then any
// pod whose spec differs from w. Otherwise it replaces only an out-of-date pod that has never run.
func (c *Client) Await(
	ctx context.Context, name string, w Workload, stale string, note func(string),
) (m Member, err error) {
	ref := c.ref("v1", "Pod", name)
	var last []corev1.Pod
	err = poll.Until(ctx, podTimeout, func(ctx context.Context) error {
		pod, err := kube.Read[corev1.Pod](ctx, c.Client, ref)
		if pod == nil {
			return poll.NotYet(cmp.Or(err, errors.New("the StatefulSet has not created the pod\n"+
				"see `kubectl describe statefulset etcd` in the host cluster")))
		}
		last = []corev1.Pod{*pod}
		m = Member{Pod: describePod(*pod), UID: string(pod.UID), Crashing: !runs(*pod, services.Etcd)}
		pending := pod.Status.Phase == corev1.PodPending
		if mustReplace(*pod, w, stale) {
			return poll.NotYet(cmp.Or(c.Delete(ctx, ref, m.UID, false), errors.New("the pod is being replaced")))
		}
		if !m.Helper || pending {
			note(m.Trouble)
			return poll.NotYet(errors.New(cmp.Or(m.Trouble, "the pod's helper container is not running")))
		}
		return nil
	})
	return m, c.WithWarnings(ctx, err, last)
}

// mustReplace is the rule by which [Client.Await] deletes a pod.
func mustReplace(pod corev1.Pod, w Workload, stale string) bool {
	if pod.DeletionTimestamp != nil {
		return false
	}
	outOfDate := pod.Annotations[specAnnotation] != w.Spec
	if stale != "" {
		return outOfDate || string(pod.UID) == stale
	}
	return outOfDate && pod.Status.Phase == corev1.PodPending && !hasRun(pod)
}

// hasRun distinguishes a pod that is Pending after its node's reboot from a new pod.
func hasRun(pod corev1.Pod) bool {
	return slices.ContainsFunc(pod.Status.ContainerStatuses, func(c corev1.ContainerStatus) bool {
		started := c.ContainerID != "" || c.RestartCount > 0 || c.LastTerminationState.Terminated != nil
		return c.Name == services.Etcd && started
	})
}

//go:embed scripts/hold.sh
var holdScript string

// Hold stops a member's etcd, and keeps it stopped for as long as its pod lasts, or until [Client.Release].
func (c *Client) Hold(ctx context.Context, pod string) error {
	// The script's wait also catches an etcd that was just about to start.
	return c.script(ctx, pod, holdScript)
}

// Release lets a member run, if it has data.
func (c *Client) Release(ctx context.Context, pod string) error {
	return c.script(ctx, pod, `rm -f "$TOOLS/hold"`)
}

//go:embed scripts/first-start.sh
var firstStartScript string

// FirstStart lets a member with no data run: state is new or existing, and members is etcd's initial cluster.
func (c *Client) FirstStart(ctx context.Context, pod, state, members string) error {
	return c.script(ctx, pod, firstStartScript, state, members)
}

// Started undoes [Client.FirstStart], so that a member that later loses its data does not start empty.
func (c *Client) Started(ctx context.Context, pod string) error {
	return c.script(ctx, pod, `rm -f "$TOOLS/first-start"`)
}

//go:embed scripts/set-aside.sh
var setAsideScript string

// SetAside stops a member that etcd does not list, and keeps its data as member.left.
func (c *Client) SetAside(ctx context.Context, pod string) error {
	if err := c.Hold(ctx, pod); err != nil {
		return err
	}
	// The script leaves another cluster's data in place. That data then keeps the member from starting.
	return c.script(ctx, pod, setAsideScript)
}

// Refresh restarts a member in its pod, once the pod has w's files.
func (c *Client) Refresh(ctx context.Context, pod string, w Workload) error {
	err := poll.Until(ctx, podTimeout, func(ctx context.Context) error {
		if has, err := c.Shell(pod).Script(ctx, `cat "$1"`, filesSum); err != nil || has == w.Files {
			return err
		}
		// Any change to a pod makes its kubelet refresh the pod's volumes at once.
		err := c.Annotate(ctx, c.pod(pod), filesAnnotation, "due "+time.Now().UTC().Format(time.RFC3339))
		return poll.NotYet(cmp.Or(err, errors.New("the kubelet has not refreshed the pod's Secret")))
	})
	if err == nil {
		err = c.Hold(ctx, pod)
	}
	if err == nil {
		err = c.Release(ctx, pod)
	}
	if err != nil {
		return err
	}
	return c.Annotate(ctx, c.pod(pod), filesAnnotation, w.Files)
}

const restoring = config.EtcdMount + "/member.restoring"

// Unpack makes a member's data from etcd's snapshot, beside the data in use. The flags are those of etcd's tool.
func (c *Client) Unpack(ctx context.Context, pod string, snapshot io.Reader, flags []string) error {
	if err := c.script(ctx, pod, `rm -rf "$1"`, restoring); err != nil {
		return err
	}
	if err := c.Shell(pod).Upload(ctx, restoring+"/db", snapshot); err != nil {
		return err
	}
	// A container that was crashing comes back after a pause.
	shell := c.shellIn(pod, services.Etcd)
	err := poll.Until(ctx, podTimeout, func(ctx context.Context) error {
		_, err := shell.Script(ctx, "true")
		return poll.NotYet(err)
	})
	if err == nil {
		// Older images have no etcdutl, and a newer etcdctl cannot restore.
		const restore = `tool=/usr/local/bin/etcdutl; [ -x $tool ] || tool=/usr/local/bin/etcdctl; ` +
			`exec $tool snapshot restore "$@"`
		_, err = shell.Script(ctx, restore,
			append([]string{restoring + "/db", "--data-dir=" + restoring + "/data"}, flags...)...)
	}
	return err
}

//go:embed scripts/swap.sh
var swapScript string

// Swap puts unpacked data in place, keeps the old data beside it, and lets the member run.
func (c *Client) Swap(ctx context.Context, pod string) error {
	if err := c.Hold(ctx, pod); err != nil {
		return err
	}
	return c.script(ctx, pod, swapScript, restoring)
}

// Wipe deletes this cluster's data from a member's volume, and if asked its snapshots.
func (c *Client) Wipe(ctx context.Context, pod string, snapshots bool) error {
	if err := c.Hold(ctx, pod); err != nil {
		return err
	}
	const wipe = `[ "$(cat "$DATA/cluster-id")" != "$CLUSTER_ID" ] || ` +
		`rm -rf "$DATA"/member "$DATA"/member.* ${1:+"$1"/*} "$2"/* "$DATA/cluster-id"`
	var snapshotDir string
	if snapshots {
		snapshotDir = services.SnapshotDir
	}
	return c.script(ctx, pod, wipe, snapshotDir, services.ScheduleDir)
}
