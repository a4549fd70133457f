package hosting

import (
	"context"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/slipway-k8s/slipway/services"
)

// addSchedule runs the scheduled snapshots beside a member, as on a host. It sees what the helper sees.
func addSchedule(spec *corev1.PodSpec, c services.Component) {
	member, idle := spec.Containers[0], spec.Containers[1]
	lend := spec.InitContainers[0]
	lend.Name, lend.Image, lend.Command = "etcdctl", member.Image, []string{toolsDir + "/busybox", "cp", c.CopiedBinary.Path, c.CopiedBinary.To}
	schedule := containerOf(c)
	schedule.VolumeMounts = append(slices.Clone(idle.VolumeMounts), corev1.VolumeMount{Name: "tmp", MountPath: "/tmp"})
	spec.InitContainers, spec.Containers = append(spec.InitContainers, lend), append(spec.Containers, schedule)
	spec.Volumes = append(spec.Volumes, scratch("tmp"))
}

// A Schedule is what a member's volume says of its scheduled snapshots.
type Schedule struct {
	StateSum string // the content of [services.SnapshotStateSum]
	Failure  string // empty if the last one did not fail
	Unread   bool   // the pod did not answer, as one on a dead node does not
}

// Schedule reads a member's.
func (c *Client) Schedule(ctx context.Context, pod string) (Schedule, error) {
	out, err := c.Shell(pod).Script(ctx, `echo "$(cat "$1" 2>/dev/null)"; cat "$2" 2>/dev/null || true`,
		services.SnapshotStateSum, services.SnapshotFailure)
	sum, failure, _ := strings.Cut(out, "\n")
	return Schedule{StateSum: sum, Failure: strings.TrimSpace(failure)}, err
}

// GiveState writes the state that goes into a member's scheduled snapshots. A Secret would reach the pod up to a minute late,
// and a snapshot of that minute could lack the key that reads it. A pod that has no schedule yet has no place for it.
func (c *Client) GiveState(ctx context.Context, pod, sealed, sum string) error {
	if out, err := c.Shell(pod).Script(ctx, `[ ! -d "$1" ] || echo yes`, services.ScheduleDir); err != nil || out == "" {
		return err
	}
	if err := c.Shell(pod).Upload(ctx, services.SnapshotState, strings.NewReader(sealed)); err != nil {
		return err
	}
	return c.Shell(pod).Upload(ctx, services.SnapshotStateSum, strings.NewReader(sum))
}
