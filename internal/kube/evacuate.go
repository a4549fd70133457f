package kube

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/kubectl/pkg/drain"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/internal/poll"
	"github.com/slipway-k8s/slipway/templates"
)

// Ended reports whether a pod will not run again.
func Ended(pod corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
}

// OwnerKind is that of a pod's controller, or empty.
func OwnerKind(pod corev1.Pod) string {
	return cmp.Or(metav1.GetControllerOf(&pod), &metav1.OwnerReference{}).Kind
}

// hasLocalData is false of RKE's metrics server, whose volume holds only a certificate that it makes at each start.
func hasLocalData(pod corev1.Pod) bool {
	scratch := pod.Namespace == metav1.NamespaceSystem && pod.Labels["k8s-app"] == "metrics-server"
	return !scratch && !Ended(pod) && slices.ContainsFunc(pod.Spec.Volumes, func(v corev1.Volume) bool { return v.EmptyDir != nil })
}

// DrainNeeds names the key of node_drain_input without which a drain stops at a pod. It is empty if there is none.
func DrainNeeds(pod corev1.Pod, in config.DrainInput) string {
	switch kind := OwnerKind(pod); {
	case Ended(pod) || pod.Spec.NodeName == "" || pod.Annotations[corev1.MirrorPodAnnotationKey] != "":
	case kind == "DaemonSet":
		if !*in.IgnoreDaemonSets {
			return "ignore_daemonsets"
		}
	case kind == "" && !in.Force:
		return "force"
	case hasLocalData(pod) && !in.DeleteLocalData:
		return "delete_local_data"
	}
	return ""
}

// Evacuate is [Client.Drain] for workloads that may have no disruption budget: it
// takes one pod of each at a time, and only once that one's other pods are ready.
func (c *Client) Evacuate(ctx context.Context, node string, in config.DrainInput, note func(string)) error {
	// RKE's add-ons bear every taint, so their new pods may come right back.
	pods, err := c.Pods(ctx, "", metav1.ListOptions{FieldSelector: "spec.nodeName=" + node})
	if err != nil {
		return err
	}
	for more := true; more; {
		if err := c.awaitSiblings(ctx, node, time.Duration(in.Timeout)*time.Second, note); err != nil {
			return err
		}
		more = false
		taken := map[types.UID]bool{}
		err := c.drain(ctx, node, in, note, func(pod corev1.Pod) drain.PodDeleteStatus {
			if !slices.ContainsFunc(pods, func(old corev1.Pod) bool { return old.UID == pod.UID }) {
				return drain.MakePodDeleteStatusSkip()
			}
			if owner := metav1.GetControllerOf(&pod); owner != nil && !Ended(pod) {
				if taken[owner.UID] {
					more = true
					return drain.MakePodDeleteStatusSkip()
				}
				taken[owner.UID] = true
			}
			return drain.MakePodDeleteStatusOkay()
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (c *Client) awaitSiblings(ctx context.Context, node string, patience time.Duration, note func(string)) error {
	pods, err := c.Pods(ctx, "", metav1.ListOptions{FieldSelector: "spec.nodeName=" + node})
	began := time.Now()
	for _, pod := range pods {
		if err != nil || !Serves(pod) {
			continue
		}
		err = poll.Until(ctx, patience+retryTimeout, func(ctx context.Context) error {
			short, err := c.shortOfPods(ctx, pod, patience)
			// One that does not get there is no reason to stop: only a disruption budget is.
			if err != nil || !short || time.Since(began) > patience {
				return err
			}
			note("waiting for the other pods beside " + pod.Namespace + "/" + pod.Name)
			return poll.NotYet(errors.New("its other pods are not ready"))
		})
	}
	return err
}

// MarkUnready takes a node's pods out of their Services, in place of its kubelet, which has stopped. It asks once, since the API may be down.
func (c *Client) MarkUnready(ctx context.Context, node string) error {
	return c.try(ctx, func(ctx context.Context) error {
		list, err := c.typed.CoreV1().Pods("").List(ctx, metav1.ListOptions{FieldSelector: "spec.nodeName=" + node})
		if err != nil {
			return err
		}
		var errs []error
		for _, pod := range list.Items {
			if i := slices.IndexFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool { return c.Type == corev1.PodReady }); i >= 0 && Serves(pod) {
				pod.Status.Conditions[i].Status, pod.Status.Conditions[i].LastTransitionTime = corev1.ConditionFalse, metav1.Now()
				_, err := c.typed.CoreV1().Pods(pod.Namespace).UpdateStatus(ctx, &pod, metav1.UpdateOptions{FieldManager: fieldManager})
				errs = append(errs, err)
			}
		}
		return errors.Join(errs...)
	})
}

// Serves reports whether a pod is ready, and not on its way out.
func Serves(pod corev1.Pod) bool {
	return pod.DeletionTimestamp == nil && !Ended(pod) && PodTrouble(pod) == ""
}

// LongBroken reports whether a pod has not been ready for some time.
func LongBroken(pod corev1.Pod, limit time.Duration) bool {
	return slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReady && c.Status != corev1.ConditionTrue && time.Since(c.LastTransitionTime.Time) > limit
	})
}

// shortOfPods reports whether a pod's workload is about to have more that are ready.
func (c *Client) shortOfPods(ctx context.Context, pod corev1.Pod, patience time.Duration) (bool, error) {
	owner := metav1.GetControllerOf(&pod)
	if owner == nil || owner.APIVersion != "apps/v1" || owner.Kind == "DaemonSet" {
		return false, nil
	}
	live, err := c.get(ctx, templates.Ref{APIVersion: owner.APIVersion, Kind: owner.Kind, Namespace: pod.Namespace, Name: owner.Name})
	if live == nil {
		return false, poll.NotYet(err)
	}
	var w workload
	encoded, _ := live.MarshalJSON() // it has just been decoded, and is of a known kind
	_ = json.Unmarshal(encoded, &w)
	siblings, err := c.Pods(ctx, pod.Namespace, metav1.ListOptions{LabelSelector: metav1.FormatLabelSelector(w.Spec.Selector)})
	settled := slices.DeleteFunc(siblings, func(other corev1.Pod) bool {
		hasNoRoom := slices.ContainsFunc(other.Status.Conditions, func(c corev1.PodCondition) bool { return c.Reason == corev1.PodReasonUnschedulable })
		return !Serves(other) && !hasNoRoom && (Ended(other) || !LongBroken(other, patience))
	})
	return len(settled) < w.Spec.Replicas, err
}

// NodeOf is the node that a DaemonSet's pod is meant for, whether or not there is room for it yet.
func NodeOf(pod corev1.Pod) string {
	if a := pod.Spec.Affinity; a != nil && a.NodeAffinity != nil && a.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution != nil {
		for _, term := range a.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution.NodeSelectorTerms {
			if len(term.MatchFields) > 0 && len(term.MatchFields[0].Values) > 0 {
				return term.MatchFields[0].Values[0]
			}
		}
	}
	return pod.Spec.NodeName
}
