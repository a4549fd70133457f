package kube

import (
	"context"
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

// DrainGradually is [Client.Drain] for workloads that may have no disruption budget.
// It evicts one pod of each workload at a time, and only once the workload's other pods are ready.
func (c *Client) DrainGradually(ctx context.Context, node string, in config.DrainInput, note func(string)) error {
	// Only these pods are evicted. The new pod of a workload that tolerates every taint may come right back.
	pods, err := c.Pods(ctx, "", onNode(node))
	if err != nil {
		return err
	}
	for more := true; more; {
		if err := c.waitForReplicas(ctx, node, time.Duration(in.Timeout)*time.Second, note); err != nil {
			return err
		}
		more = false
		evictedFrom := map[types.UID]bool{} // by workload
		err := c.drain(ctx, node, in, note, func(pod corev1.Pod) drain.PodDeleteStatus {
			if !slices.ContainsFunc(pods, func(old corev1.Pod) bool { return old.UID == pod.UID }) {
				return drain.MakePodDeleteStatusSkip()
			}
			if owner := metav1.GetControllerOf(&pod); owner != nil && !Ended(pod) {
				if evictedFrom[owner.UID] {
					more = true
					return drain.MakePodDeleteStatusSkip()
				}
				evictedFrom[owner.UID] = true
			}
			return drain.MakePodDeleteStatusOkay()
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// waitForReplicas waits until each workload with a ready pod on the node has its other pods ready too.
// It goes on without error when the timeout is over: only a disruption budget is a reason to stop a drain.
func (c *Client) waitForReplicas(ctx context.Context, node string, timeout time.Duration, note func(string)) error {
	pods, err := c.Pods(ctx, "", onNode(node))
	if err != nil {
		return err
	}
	began := time.Now()
	for _, pod := range pods {
		if !Serves(pod) {
			continue
		}
		err := poll.Until(ctx, timeout+retryTimeout, func(ctx context.Context) error {
			starting, err := c.hasReplicasStarting(ctx, pod, timeout)
			if err != nil || !starting || time.Since(began) > timeout {
				return err
			}
			note("waiting for the other replicas of the pod " + pod.Namespace + "/" + pod.Name)
			return poll.NotYet(errors.New("the workload's other pods are not ready"))
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// hasReplicasStarting reports whether a pod's workload is about to have more ready pods.
func (c *Client) hasReplicasStarting(ctx context.Context, pod corev1.Pod, timeout time.Duration) (bool, error) {
	owner := metav1.GetControllerOf(&pod)
	if owner == nil || owner.APIVersion != "apps/v1" || owner.Kind == "DaemonSet" {
		return false, nil
	}
	ref := templates.Ref{APIVersion: owner.APIVersion, Kind: owner.Kind, Namespace: pod.Namespace, Name: owner.Name}
	live, err := c.get(ctx, ref)
	if live == nil {
		return false, poll.NotYet(err)
	}
	w, err := workloadOf(live)
	if err != nil {
		return false, err
	}
	options := metav1.ListOptions{LabelSelector: metav1.FormatLabelSelector(w.Spec.Selector)}
	replicas, err := c.Pods(ctx, pod.Namespace, options)
	settled := 0
	for _, replica := range replicas {
		if Serves(replica) || isStuck(replica, timeout) {
			settled++
		}
	}
	return settled < w.Spec.Replicas, err
}

// isStuck is true of a pod that no node has room for, or that has not been ready for longer than timeout.
func isStuck(pod corev1.Pod, timeout time.Duration) bool {
	scheduled := podCondition(&pod, corev1.PodScheduled)
	if scheduled != nil && scheduled.Reason == corev1.PodReasonUnschedulable {
		return true
	}
	return !Ended(pod) && LongBroken(pod, timeout)
}

// MarkUnready takes a node's pods out of their Services, as the node's kubelet would if it had not stopped.
// It asks once, since the API may be down.
func (c *Client) MarkUnready(ctx context.Context, node string) error {
	return c.try(ctx, func(ctx context.Context) error {
		list, err := c.typed.CoreV1().Pods("").List(ctx, onNode(node))
		if err != nil {
			return err
		}
		var errs []error
		for _, pod := range list.Items {
			if !Serves(pod) {
				continue
			}
			ready := podCondition(&pod, corev1.PodReady)
			ready.Status, ready.LastTransitionTime = corev1.ConditionFalse, metav1.Now()
			options := metav1.UpdateOptions{FieldManager: fieldManager}
			_, err := c.typed.CoreV1().Pods(pod.Namespace).UpdateStatus(ctx, &pod, options)
			errs = append(errs, err)
		}
		return errors.Join(errs...)
	})
}
