package static

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/slipway-k8s/slipway/internal/staticpod"
	"github.com/slipway-k8s/slipway/test/phasetest"
)

// A standInKubelet has one pod, which depends on the seconds that have passed.
type standInKubelet struct {
	began time.Time
	pod   func(seconds int32) corev1.Pod
}

func (k standInKubelet) KubeletPods(context.Context, string) ([]corev1.Pod, error) {
	return []corev1.Pod{k.pod(int32(time.Since(k.began).Seconds()))}, nil
}

func podOf(hash string, ready bool, restarts int32) (pod corev1.Pod) {
	pod.Annotations = map[string]string{staticpod.HashAnnotation: hash}
	pod.Status.ContainerStatuses = []corev1.ContainerStatus{{RestartCount: restarts}}
	if ready {
		pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}
	}
	return pod
}

func TestOnlyTheNewPodCountsAndOnlyOnceItStaysReady(t *testing.T) {
	for want, pod := range map[string]func(seconds int32) corev1.Pod{
		"":                                   func(s int32) corev1.Pod { return podOf("new", s > 20, 0) },
		"has not started the static pod a/b": func(int32) corev1.Pod { return podOf("old", true, 0) },
		"keeps exiting":                      func(s int32) corev1.Pod { return podOf("new", s%10 < 2, s/10) },
		"has failed: no memory": func(int32) corev1.Pod {
			failed := podOf("new", false, 0)
			failed.Status.Phase, failed.Status.Message = corev1.PodFailed, "no memory"
			return failed
		},
	} {
		synctest.Test(t, func(t *testing.T) {
			step := AwaitPods{Pods: []staticpod.Pod{{Namespace: "a", Name: "b", Hash: "new"}}, Timeout: time.Minute}
			crashed := func(*corev1.Pod) error { return errors.New("keeps exiting") }
			err := step.wait(t.Context(), standInKubelet{time.Now(), pod}, crashed, func(int64, int64, string) {})
			phasetest.WantError(t, err, want)
		})
	}
}
