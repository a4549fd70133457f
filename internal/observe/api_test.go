package observe

import (
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/slipway-k8s/slipway/internal/actual"
	"github.com/slipway-k8s/slipway/internal/kube"
)

func TestWhatIsNotReadyIsReadASecondTime(t *testing.T) {
	withPod := func(ready corev1.ConditionStatus) *actual.API {
		status := corev1.PodStatus{Conditions: []corev1.PodCondition{{Type: corev1.PodReady, Status: ready}}}
		return &actual.API{Readiness: kube.Readiness{Pods: []corev1.Pod{{Status: status}}}}
	}
	ready, unready := withPod(corev1.ConditionTrue), withPod(corev1.ConditionFalse)
	rolling := &actual.API{Objects: map[string]kube.Seen{"coredns": {Waiting: "1 of 2 pods are available"}}}
	for name, answers := range map[string][]*actual.API{
		"all is ready":                  {ready},
		"the API does not answer":       {nil},
		"a pod is unready for a moment": {unready, ready},
		"a workload waits for a moment": {rolling, ready},
		"a pod stays unready":           {unready, withPod(corev1.ConditionFalse)},
	} {
		reads := 0
		got := confirmUnready(func() *actual.API { reads++; return answers[min(reads, len(answers))-1] })
		if reads != len(answers) || got != answers[len(answers)-1] {
			t.Errorf("%s: got %v after %d reads, want the last of %d", name, got, reads, len(answers))
		}
	}
}
