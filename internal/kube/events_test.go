package kube

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
)

// A stand-in API server has warnings of every pod, but keeps one pod's to itself.
func TestAFailedWaitHasTheNewestWarningOfEachStuckPod(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		if strings.Contains(r.URL.Query().Get("fieldSelector"), "involvedObject.uid=forbidden") {
			w.WriteHeader(http.StatusForbidden)
			return
		}
		if strings.Contains(r.URL.Query().Get("fieldSelector"), "involvedObject.uid=limited") {
			fmt.Fprint(w, `{"items": [{"message": "429 Too Many Requests"}, {"message": "Error: ImagePullBackOff"}]}`)
			return
		}
		fmt.Fprint(w, `{"items": [{"message": "older", "lastTimestamp": "2026-01-01T00:00:00Z"}, {"message": "newest", "lastTimestamp": "2026-01-01T00:05:00Z"}, {"message": "undated"},
			{"message": "no node", "reason": "FailedScheduling", "lastTimestamp": "2026-01-01T00:09:00Z"}]}`)
	}))
	defer server.Close()
	c := &Client{transport: &http.Transport{}}
	if err := c.use(&rest.Config{Host: server.URL}, server.Client()); err != nil {
		t.Fatal(err)
	}
	pod := func(name, node string, phase corev1.PodPhase) (p corev1.Pod) {
		p.Name, p.UID, p.Spec.NodeName, p.Status.Phase = name, types.UID(name), node, phase
		return p
	}
	ending := pod("ending", "h1", corev1.PodPending)
	ending.DeletionTimestamp = new(metav1.Now())
	pods := []corev1.Pod{
		ending, pod("running", "h1", corev1.PodRunning), pod("unscheduled", "", corev1.PodPending), pod("forbidden", "h1", corev1.PodPending), pod("stuck", "h1", corev1.PodPending),
	}
	failure := errors.New("too late")
	if err := c.WithWarnings(t.Context(), failure, pods); !errors.Is(err, failure) || err.Error() != "too late\nthe last warning about stuck: newest" {
		t.Errorf("got %v", err)
	}
	const limit = "the registry's rate limit is reached (429 Too Many Requests)\nadd a login or a mirror"
	err := c.WithWarnings(t.Context(), failure, []corev1.Pod{pod("limited", "h1", corev1.PodPending)})
	if !strings.Contains(err.Error(), limit) {
		t.Errorf("got %v", err)
	}
	if err := c.WithWarnings(t.Context(), nil, pods); err != nil {
		t.Errorf("a wait that ended well gave %v", err)
	}
}
