package kube

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Ended reports whether a pod will not run again.
func Ended(pod corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
}

// Serves reports whether a pod is ready, and is not being deleted.
func Serves(pod corev1.Pod) bool {
	return pod.DeletionTimestamp == nil && !Ended(pod) && PodTrouble(pod) == ""
}

// LongBroken reports whether a pod has not been ready for longer than limit.
func LongBroken(pod corev1.Pod, limit time.Duration) bool {
	ready := podCondition(&pod, corev1.PodReady)
	return ready != nil && ready.Status != corev1.ConditionTrue && time.Since(ready.LastTransitionTime.Time) > limit
}

// podCondition is nil if the pod has no condition of this type.
func podCondition(pod *corev1.Pod, kind corev1.PodConditionType) *corev1.PodCondition {
	i := slices.IndexFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool { return c.Type == kind })
	if i < 0 {
		return nil
	}
	return &pod.Status.Conditions[i]
}

func containerStatuses(pod corev1.Pod) []corev1.ContainerStatus {
	return slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses)
}

// OwnerKind is the kind of a pod's controller. It is empty if the pod has no controller.
func OwnerKind(pod corev1.Pod) string {
	return cmp.Or(metav1.GetControllerOf(&pod), &metav1.OwnerReference{}).Kind
}

// NodeOf is the node that a DaemonSet's pod is meant for, even if the pod is not scheduled yet.
func NodeOf(pod corev1.Pod) string {
	if pod.Spec.Affinity == nil || pod.Spec.Affinity.NodeAffinity == nil {
		return pod.Spec.NodeName
	}
	required := pod.Spec.Affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution
	for _, term := range cmp.Or(required, &corev1.NodeSelector{}).NodeSelectorTerms {
		if len(term.MatchFields) > 0 && len(term.MatchFields[0].Values) > 0 {
			return term.MatchFields[0].Values[0]
		}
	}
	return pod.Spec.NodeName
}

// ImagesOf lists the images of some pods, each once.
func ImagesOf(pods ...corev1.Pod) []string {
	var images []string
	for _, pod := range pods {
		for _, c := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
			images = append(images, c.Image)
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(images)))
}

// PodTrouble says why a pod is not ready. It is empty if the pod is ready, has ended, or is being deleted.
func PodTrouble(pod corev1.Pod) string {
	if pod.DeletionTimestamp != nil || Ended(pod) {
		return ""
	}
	if ready := podCondition(&pod, corev1.PodReady); ready != nil && ready.Status == corev1.ConditionTrue {
		return ""
	}
	name := "pod " + pod.Namespace + "/" + pod.Name
	scheduled := podCondition(&pod, corev1.PodScheduled)
	if scheduled != nil && scheduled.Status == corev1.ConditionFalse {
		return name + " cannot be scheduled: " + scheduled.Message
	}
	name += " on " + pod.Spec.NodeName
	for _, status := range containerStatuses(pod) {
		if waiting := status.State.Waiting; waiting != nil {
			return strings.TrimSuffix(name+": "+waiting.Reason+": "+waiting.Message, ": ")
		}
	}
	return name + " is not ready"
}

// LogTail returns the end of the log of the pod's most restarted container, indented for an error.
func (c *Client) LogTail(ctx context.Context, pod *corev1.Pod) string {
	var log []byte
	options := &corev1.PodLogOptions{TailLines: new(int64(10))}
	if all := containerStatuses(*pod); len(all) > 0 {
		byRestarts := func(a, b corev1.ContainerStatus) int { return cmp.Compare(a.RestartCount, b.RestartCount) }
		options.Container = slices.MaxFunc(all, byRestarts).Name
	}
	err := c.try(ctx, func(ctx context.Context) (err error) {
		log, err = c.typed.CoreV1().Pods(pod.Namespace).GetLogs(pod.Name, options).DoRaw(ctx)
		return err
	})
	if err != nil {
		return "  (" + err.Error() + ")"
	}
	return "  | " + strings.ReplaceAll(strings.TrimSpace(string(log)), "\n", "\n  | ")
}

// CrashError describes a pod that keeps exiting, with the end of its log.
func (c *Client) CrashError(ctx context.Context, pod *corev1.Pod) error {
	return fmt.Errorf("the pod %s/%s on %s keeps exiting; its log ends:\n%s",
		pod.Namespace, pod.Name, pod.Spec.NodeName, c.LogTail(ctx, pod))
}
