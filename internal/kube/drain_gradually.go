package kube

import (
	"cmp"
	"context"
	"errors"
	"fmt"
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

// A Pace says how a gradual drain waits for a workload's other pods, before it evicts the next pod.
type Pace struct {
	Limit time.Duration
	// Missing is how many pods each workload lacked before the run, by its [WorkloadOf]. Those are not waited for.
	Missing map[string]int
	// GoOn evicts the next pod when the limit is up, and does not wait for a pod that has been broken for that long.
	GoOn bool
}

// ErrReplicasNotReady means that a gradual drain stopped, so as not to evict a workload's remaining pods.
var ErrReplicasNotReady = errors.New("the drain has stopped, to keep the workload's remaining pods running")

// DrainGradually is [Client.Drain] for workloads that may have no disruption budget.
// It evicts one pod of each workload at a time, and only once the workload's other pods are ready.
func (c *Client) DrainGradually(
	ctx context.Context, node string, in config.DrainInput, pace Pace, note func(string),
) error {
	// Only these pods are evicted. The new pod of a workload that tolerates every taint may come right back.
	pods, err := c.Pods(ctx, "", onNode(node))
	if err != nil {
		return err
	}
	for more := true; more; {
		if err := pace.waitForReplicas(ctx, c, node, note); err != nil {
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
func (p Pace) waitForReplicas(ctx context.Context, c *Client, node string, note func(string)) error {
	pods, err := c.Pods(ctx, "", onNode(node))
	if err != nil {
		return err
	}
	began := time.Now()
	for _, pod := range pods {
		if !Serves(pod) {
			continue
		}
		err := poll.Until(ctx, p.Limit+retryTimeout, func(ctx context.Context) error {
			why, err := p.whyWait(ctx, c, pod)
			switch timeIsUp := time.Since(began) > p.Limit; {
			case err != nil || why == "":
				return err
			case timeIsUp && p.GoOn:
				return nil
			case timeIsUp:
				return fmt.Errorf("timed out after %s waiting for the other pods of the %s: %s; %w",
					p.Limit, WorkloadOf(pod), why, ErrReplicasNotReady)
			}
			note("waiting for the other pods of the " + WorkloadOf(pod))
			return poll.NotYet(errors.New(why))
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// whyWait is empty unless a pod's workload should have more ready pods before it loses this pod.
// A pod that no node has room for is not waited for: it may need the node that is being drained.
func (p Pace) whyWait(ctx context.Context, c *Client, pod corev1.Pod) (string, error) {
	owner := metav1.GetControllerOf(&pod)
	if owner == nil || owner.APIVersion != "apps/v1" || owner.Kind == "DaemonSet" {
		return "", nil
	}
	ref := templates.Ref{APIVersion: owner.APIVersion, Kind: owner.Kind, Namespace: pod.Namespace, Name: owner.Name}
	live, err := c.get(ctx, ref)
	if live == nil {
		return "", poll.NotYet(err)
	}
	w, err := workloadOf(live)
	if err != nil {
		return "", err
	}
	options := metav1.ListOptions{LabelSelector: metav1.FormatLabelSelector(w.Spec.Selector)}
	replicas, err := c.Pods(ctx, pod.Namespace, options)
	var serving, givenUp int
	why := "its controller has not created them"
	for _, replica := range replicas {
		switch {
		case Serves(replica):
			serving++
		case isUnschedulable(replica), p.GoOn && IsStuck(replica, p.Limit):
			givenUp++
		default:
			why = cmp.Or(PodTrouble(replica), why)
		}
	}
	// A StatefulSet may create no further pod until the pod that waits is ready.
	heldUp := owner.Kind == "StatefulSet" && givenUp > 0 && len(replicas) < w.Spec.Replicas
	// The pods that were missing before the run may be those that are given up.
	if heldUp || serving+max(givenUp, p.Missing[WorkloadOf(pod)]) >= w.Spec.Replicas {
		return "", err
	}
	return why, err
}

func isUnschedulable(pod corev1.Pod) bool {
	scheduled := podCondition(&pod, corev1.PodScheduled)
	return scheduled != nil && scheduled.Reason == corev1.PodReasonUnschedulable
}

// IsStuck is true of a pod that no node has room for, or that has not been ready for longer than timeout.
func IsStuck(pod corev1.Pod, timeout time.Duration) bool {
	return isUnschedulable(pod) || !Ended(pod) && LongBroken(pod, timeout)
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
