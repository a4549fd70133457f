package kube

import (
	"fmt"
	"net/http"
	"slices"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/slipway-k8s/slipway/config"
)

const (
	readyStatus   = `"status": {"conditions": [{"type": "Ready", "status": "True"}]}`
	ownedByDaemon = `"ownerReferences": [{"kind": "DaemonSet", "controller": true}]`
	ownedBySet    = `"ownerReferences": [{"kind": "ReplicaSet", "controller": true}]`
)

func TestWhichKeyADrainNeeds(t *testing.T) {
	const scratch = `"spec": {"nodeName": "h1", "volumes": [{"emptyDir": {}}]}`
	strict := config.DrainInput{IgnoreDaemonSets: new(false)}
	lax := config.DrainInput{IgnoreDaemonSets: new(true), Force: true, DeleteLocalData: true}
	for pod, want := range map[string]string{
		`{"spec": {"nodeName": "h1"}}`:                                "force",
		`{"spec": {"nodeName": "h1"}, "status": {"phase": "Failed"}}`: "",
		`{"metadata": {` + ownedByDaemon + `}, ` + scratch + `}`:      "ignore_daemonsets",
		`{"metadata": {` + ownedBySet + `}, ` + scratch + `}`:         "delete_local_data",
		`{"metadata": {"namespace": "kube-system", "labels": {"k8s-app": "metrics-server"}, ` + ownedBySet + `}, ` + scratch + `}`: "",
	} {
		if got := DrainNeeds(decoded[corev1.Pod](t, pod), strict); got != want {
			t.Errorf("%s: got %q, want %q", pod, got, want)
		}
		if got := DrainNeeds(decoded[corev1.Pod](t, pod), lax); got != "" {
			t.Errorf("%s: with every key set, got %q", pod, got)
		}
	}
}

func TestWhyAPodIsNotReady(t *testing.T) {
	for status, want := range map[string]string{
		readyStatus:                        "",
		`"status": {"phase": "Succeeded"}`: "",
		`"status": {}`:                     "pod n/p on h1 is not ready",
		`"status": {"conditions": [{"type": "PodScheduled", "status": "False", "message": "no room"}]}`: "pod n/p cannot be scheduled: no room",
		`"status": {"initContainerStatuses": [{"state": {"waiting": {"reason": "ImagePullBackOff"}}}]}`: "pod n/p on h1: ImagePullBackOff",
	} {
		pod := decoded[corev1.Pod](t, `{"metadata": {"namespace": "n", "name": "p"}, "spec": {"nodeName": "h1"}, `+status+`}`)
		if got := PodTrouble(pod); got != want {
			t.Errorf("%s: got %q, want %q", status, got, want)
		}
	}
}

func TestADNSReplicaOnAnotherNodeIsNotWaitedFor(t *testing.T) {
	s := Readiness{
		Nodes: map[string]*corev1.Node{"h1": decoded[*corev1.Node](t, "{"+readyStatus+"}")},
		DNS:   decoded[*appsv1.Deployment](t, `{"spec": {"replicas": 2}, "status": {"updatedReplicas": 2, "availableReplicas": 1, "unavailableReplicas": 1}}`),
		Pods:  decoded[[]corev1.Pod](t, `[{"metadata": {"name": "dns", "labels": {"k8s-app": "kube-dns"}}, "spec": {"nodeName": "h2"}}]`),
	}
	if got := s.Waiting([]string{"h1"}, true); got != nil {
		t.Errorf("for h1: %q", got)
	}
	want := []string{"node h2 has not registered", "cluster DNS is not available", "pod /dns on h2 is not ready"}
	if got := s.Waiting([]string{"h1", "h2"}, true); !slices.Equal(got, want) {
		t.Errorf("for both nodes: %q", got)
	}
	if got := s.Waiting([]string{"h1", "h2"}, false); !slices.Equal(got, want[:1]) {
		t.Errorf("without DNS: %q", got)
	}
}

func TestOnlyNewRestartsCountAsCrashing(t *testing.T) {
	s := Readiness{Pods: decoded[[]corev1.Pod](t, `[{"status": {"containerStatuses": [{"restartCount": 40}]}}]`)}
	restarts := map[string]int32{}
	for more := range 4 {
		if crashing := s.Crashing(restarts) != nil; crashing != (more == 3) {
			t.Errorf("after %d more restarts: %v", more, crashing)
		}
		s.Pods[0].Status.ContainerStatuses[0].RestartCount++
	}
}

func TestConsumersAreRunningPodsWithTheCAOrAToken(t *testing.T) {
	const running = `"status": {"containerStatuses": [{"state": {"running": {"startedAt": "2026-02-01T00:00:00Z"}}},
		{"state": {"running": {"startedAt": "2026-01-01T00:00:00Z"}}}]}`
	const token = `"spec": {"volumes": [{"projected": {"sources": [{"serviceAccountToken": {}}]}}]}`
	c := standIn(t, func(*http.Request) (int, string) {
		return http.StatusOK, `{"items": [{"metadata": {"name": "token"}, ` + token + `, ` + running + `}, {` + token + `}, {` + running + `},
			{"metadata": {"name": "ca"}, "spec": {"volumes": [{"configMap": {"name": "kube-root-ca.crt"}}]}, ` + running + `}]}`
	})
	consumers, err := c.Consumers(t.Context(), "h1")
	var got []string
	for _, one := range consumers {
		got = append(got, fmt.Sprintln(one.Name, one.CA, one.Token, one.Started.UTC().Month()))
	}
	if want := []string{"/token false true January\n", "/ca true false January\n"}; err != nil || !slices.Equal(got, want) {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestOnlyTheNewestPodsImageCountsAsMissing(t *testing.T) {
	const pod = `{"metadata": {"creationTimestamp": "2026-0%d-01T00:00:00Z"}, "status": {"containerStatuses": [{"state": {"waiting": {%s}}}]}}`
	old := fmt.Sprintf(pod, 1, `"reason": "InvalidImageName"`)
	for waiting, want := range map[string]bool{
		`"reason": "ContainerCreating"`:                             false,
		`"reason": "ErrImagePull", "message": "i/o timeout"`:        false,
		`"reason": "ImagePullBackOff", "message": "a:1: not found"`: true,
		`"reason": "InvalidImageName"`:                              true,
	} {
		s := Readiness{Pods: decoded[[]corev1.Pod](t, "["+old+","+fmt.Sprintf(pod, 2, waiting)+"]")}
		if got := s.MissingImage(); (got != "") != want {
			t.Errorf("%s: got %q", waiting, got)
		}
		s.Pods = s.Pods[:1]
		s.Pods[0].DeletionTimestamp = new(metav1.Now())
		if got := s.MissingImage(); got != "" {
			t.Errorf("a pod that is being deleted counts: %s", got)
		}
	}
}
