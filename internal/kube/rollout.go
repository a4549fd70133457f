package kube

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/kubectl/pkg/polymorphichelpers"

	"github.com/slipway-k8s/slipway/templates"
)

// Rolls reports whether an object is a workload that keeps pods running.
func Rolls(r templates.Ref) bool {
	return r.Group() == "apps" && slices.Contains([]string{"Deployment", "DaemonSet", "StatefulSet"}, r.Kind)
}

// Awaited reports whether an object takes time to be ready, and can be waited for as a whole.
func Awaited(r templates.Ref) bool { return Rolls(r) && !r.IsEdgePolicy() || r.Kind == "APIService" }

// A workload has the fields of the [Awaited] kinds, and of a ReplicaSet, that Slipway reads itself.
type workload struct {
	Spec struct {
		Replicas       int                   `json:"replicas"`
		Paused         bool                  `json:"paused"`
		Selector       *metav1.LabelSelector `json:"selector"`
		UpdateStrategy struct {
			Type string `json:"type"`
		} `json:"updateStrategy"`
	} `json:"spec"`
	Status struct {
		ObservedGeneration     int64              `json:"observedGeneration"`
		Replicas               int                `json:"replicas"`
		UpdatedReplicas        int                `json:"updatedReplicas"`
		AvailableReplicas      int                `json:"availableReplicas"`
		DesiredNumberScheduled int                `json:"desiredNumberScheduled"`
		UpdatedNumberScheduled int                `json:"updatedNumberScheduled"`
		NumberAvailable        int                `json:"numberAvailable"`
		Conditions             []metav1.Condition `json:"conditions"`
	} `json:"status"`
}

func workloadOf(live *unstructured.Unstructured) (workload, error) {
	var w workload
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(live.Object, &w); err != nil {
		return w, fmt.Errorf("read the status of %s %s: %w", live.GetKind(), live.GetName(), err)
	}
	return w, nil
}

// A DaemonSet counts its pods in other fields than the other kinds do. The fields of the other kinds are zero.
func (w workload) wanted() int    { return w.Spec.Replicas + w.Status.DesiredNumberScheduled }
func (w workload) updated() int   { return w.Status.UpdatedReplicas + w.Status.UpdatedNumberScheduled }
func (w workload) available() int { return w.Status.AvailableReplicas + w.Status.NumberAvailable }

// whyNotReady is empty if an object is ready, or is of a kind that always is.
// It asks `kubectl rollout status` first. kubectl has no answer for the OnDelete strategy, waits for ever for a paused
// Deployment, and ignores a StatefulSet's minReadySeconds and surplus pods.
func whyNotReady(live *unstructured.Unstructured) string {
	if !Awaited(templates.Ref{APIVersion: live.GetAPIVersion(), Kind: live.GetKind()}) {
		return ""
	}
	w, err := workloadOf(live)
	if err != nil {
		return err.Error()
	}
	failure := meta.FindStatusCondition(w.Status.Conditions, string(appsv1.DeploymentReplicaFailure))
	switch {
	case live.GetKind() == "APIService":
		return whyNotAvailable(w.Status.Conditions)
	case failure != nil:
		return failure.Message
	case w.Spec.Paused:
		return ""
	case w.Spec.UpdateStrategy.Type == string(appsv1.OnDeleteDaemonSetStrategyType):
		return w.whyNotComplete(live.GetGeneration())
	}
	return cmp.Or(rolloutStatus(live), w.whyNotComplete(live.GetGeneration()))
}

func (w workload) whyNotComplete(generation int64) string {
	switch {
	case w.Status.ObservedGeneration < generation:
		return "its controller has not seen the change yet"
	case w.available() < w.wanted():
		return fmt.Sprintf("%d of %d pods are available", w.available(), w.wanted())
	case w.Status.Replicas > w.wanted():
		return "an old pod has not ended"
	}
	return ""
}

func whyNotAvailable(apiService []metav1.Condition) string {
	available := meta.FindStatusCondition(apiService, "Available")
	switch {
	case available == nil:
		return "the API server has not checked the APIService yet"
	case available.Status != metav1.ConditionTrue:
		return cmp.Or(available.Message, "the APIService is not available")
	}
	return ""
}

func rolloutStatus(live *unstructured.Unstructured) string {
	viewer, err := polymorphichelpers.StatusViewerFor(live.GroupVersionKind().GroupKind())
	if err != nil {
		return err.Error()
	}
	status, done, err := viewer.Status(live, 0)
	switch {
	case err != nil:
		return err.Error()
	case done:
		return ""
	}
	return strings.TrimRight(status, ".\n")
}

// Rollout says why an object is not ready. If it is not, Rollout also returns the object's pods.
func (c *Client) Rollout(ctx context.Context, r templates.Ref) (waiting string, pods Readiness, err error) {
	live, err := c.get(ctx, r)
	if live == nil {
		return "", pods, cmp.Or(err, errors.New("the object does not exist"))
	}
	if !Rolls(r) {
		return whyNotReady(live), pods, nil
	}
	w, err := workloadOf(live)
	if err != nil {
		return "", pods, err
	}
	pods.Rolled = min(w.updated(), w.available())
	waiting = whyNotReady(live)
	if waiting == "" || w.Spec.Selector == nil {
		return waiting, pods, nil
	}
	err = c.try(ctx, func(ctx context.Context) error {
		options := metav1.ListOptions{LabelSelector: metav1.FormatLabelSelector(w.Spec.Selector)}
		list, err := c.typed.CoreV1().Pods(live.GetNamespace()).List(ctx, options)
		if err == nil {
			pods.Pods = list.Items
		}
		return err
	})
	for _, pod := range pods.Pods {
		if why := PodTrouble(pod); why != "" {
			return why, pods, err
		}
	}
	return waiting, pods, err
}
