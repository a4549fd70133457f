package hosting

import (
	"context"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/slipway-k8s/slipway/services"
)

// addSchedule runs the scheduled snapshots beside a member, as on a host. The container has the helper's mounts.
func addSchedule(spec *corev1.PodSpec, c services.Component) {
	member, helperContainer := spec.Containers[0], spec.Containers[1]
	copier := spec.InitContainers[0]
	copier.Name, copier.Image = "etcdctl", member.Image
	copier.Command = []string{toolsDir + "/busybox", "cp", c.CopiedBinary.Path, c.CopiedBinary.To}
	schedule := containerOf(c)
	schedule.VolumeMounts = append(slices.Clone(helperContainer.VolumeMounts),
		corev1.VolumeMount{Name: "tmp", MountPath: "/tmp"})
	spec.InitContainers, spec.Containers = append(spec.InitContainers, copier), append(spec.Containers, schedule)
	spec.Volumes = append(spec.Volumes, emptyDir("tmp"))
}

// A Schedule is what a member's volume says of its scheduled snapshots.
type Schedule struct {
	StateSum string // the content of [services.SnapshotStateSum]
	Failure  string // empty if the last snapshot did not fail
	Unread   bool   // the pod did not answer, for example because its node is dead
}

// Schedule reads the status of a member's scheduled snapshots.
func (c *Client) Schedule(ctx context.Context, pod string) (Schedule, error) {
	out, err := c.Shell(pod).Script(ctx, `echo "$(cat "$1" 2>/dev/null)"; cat "$2" 2>/dev/null || true`,
		services.SnapshotStateSum, services.SnapshotFailure)
	sum, failure, _ := strings.Cut(out, "\n")
	return Schedule{StateSum: sum, Failure: strings.TrimSpace(failure)}, err
}

// WriteSnapshotState writes the state that goes into a member's scheduled snapshots. It does not use a Secret, which
// can reach the pod a minute late: a snapshot taken in that minute could lack the key that decrypts its data.
// It does nothing in a pod that has no schedule yet.
func (c *Client) WriteSnapshotState(ctx context.Context, pod, sealed, sum string) error {
	out, err := c.Shell(pod).Script(ctx, `[ ! -d "$1" ] || echo yes`, services.ScheduleDir)
	if err != nil || out == "" {
		return err
	}
	if err := c.Shell(pod).Upload(ctx, services.SnapshotState, strings.NewReader(sealed)); err != nil {
		return err
	}
	return c.Shell(pod).Upload(ctx, services.SnapshotStateSum, strings.NewReader(sum))
}
