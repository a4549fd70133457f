package check

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// slowAPI has one pod, whose status depends on the time.
type slowAPI struct {
	API
	status func() corev1.PodStatus
}

func (s slowAPI) Pods(context.Context, string, metav1.ListOptions) ([]corev1.Pod, error) {
	return []corev1.Pod{{Status: s.status()}}, nil
}

func TestOnlyAPodThatIsBeingCreatedGetsMinutes(t *testing.T) {
	waiting := corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: "ContainerCreating"}}
	creating := corev1.PodStatus{ContainerStatuses: []corev1.ContainerStatus{{State: waiting}}}
	running := corev1.PodStatus{Phase: corev1.PodRunning, PodIPs: []corev1.PodIP{{IP: "10.42.0.2"}}}
	for wantsRunning, atFirst := range map[bool]corev1.PodStatus{true: creating, false: {}} {
		synctest.Test(t, func(t *testing.T) {
			began := time.Now()
			api := slowAPI{status: func() corev1.PodStatus {
				if time.Since(began) < 90*time.Second {
					return atFirst
				}
				return running
			}}
			live, err := waitForPods(t.Context(), &run{Cluster: Cluster{API: api}, limits: defaultLimits()}, 1)
			if err != nil || isRunning(live[""]) != wantsRunning {
				t.Errorf("after %s: got %+v, %v", time.Since(began), live, err)
			}
		})
	}
}
