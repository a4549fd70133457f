package kube

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/kubectl/pkg/drain"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/internal/poll"
)

// cordonAnnotation marks a cordon as ours. It is set in the same write.
const cordonAnnotation = "slipway-k8s.github.io/cordoned"

// CordonedByUs reports whether a run has left a node cordoned.
func CordonedByUs(node *corev1.Node) bool {
	return node != nil && node.Annotations[cordonAnnotation] != ""
}

func (c *Client) editNode(ctx context.Context, name string, edit func(*corev1.Node) bool) error {
	err := c.retry(ctx, func(ctx context.Context) error {
		node, err := c.typed.CoreV1().Nodes().Get(ctx, name, metav1.GetOptions{})
		if err == nil && edit(node) {
			_, err = c.typed.CoreV1().Nodes().Update(ctx, node, metav1.UpdateOptions{FieldManager: fieldManager})
		}
		return err
	})
	if err != nil && !apierrors.IsNotFound(err) {
		return fmt.Errorf("update the node %s: %w", name, err)
	}
	return nil
}

// Cordon keeps new pods off a node. One that someone else has cordoned stays theirs.
func (c *Client) Cordon(ctx context.Context, name string) error {
	return c.editNode(ctx, name, func(node *corev1.Node) bool {
		was := node.Spec.Unschedulable
		node.Spec.Unschedulable = true
		metav1.SetMetaDataAnnotation(&node.ObjectMeta, cordonAnnotation, "true")
		return !was
	})
}

// Uncordon lifts our own cordon, and no other.
func (c *Client) Uncordon(ctx context.Context, name string) error {
	return c.editNode(ctx, name, func(node *corev1.Node) bool {
		ours := CordonedByUs(node)
		node.Spec.Unschedulable = false
		delete(node.Annotations, cordonAnnotation)
		return ours
	})
}

// lastLine keeps the newest thing that the drain said, and passes it on.
type lastLine func(string)

func (l lastLine) Write(p []byte) (int, error) {
	l(strings.TrimSpace(string(p)))
	return len(p), nil
}

// Drain evicts a node's pods, as far as their disruption budgets allow.
func (c *Client) Drain(ctx context.Context, name string, in config.DrainInput, note func(string)) error {
	return c.drain(ctx, name, in, note)
}

func (c *Client) drain(ctx context.Context, name string, in config.DrainInput, note func(string), more ...drain.PodFilter) error {
	keepsData := func(pod corev1.Pod) drain.PodDeleteStatus {
		if hasLocalData(pod) && !in.DeleteLocalData {
			return drain.MakePodDeleteStatusWithError("pods with emptyDir volumes")
		}
		return drain.MakePodDeleteStatusOkay()
	}
	timeout := time.Duration(in.Timeout) * time.Second
	ctx, cancel := context.WithTimeout(ctx, timeout+requestTimeout)
	defer cancel()
	var refusal atomic.Value
	refusal.Store("")
	err := drain.RunNodeDrain(&drain.Helper{
		Ctx: ctx, Client: c.typed, Force: in.Force, IgnoreAllDaemonSets: *in.IgnoreDaemonSets, DeleteEmptyDirData: true,
		AdditionalFilters:  append([]drain.PodFilter{keepsData}, more...),
		GracePeriodSeconds: in.GracePeriod, Timeout: timeout, EvictErrorRetryDelay: time.Second, Out: io.Discard,
		ErrOut: lastLine(func(line string) {
			if strings.HasPrefix(line, "error") {
				refusal.Store("; " + line)
				note(line)
			}
		}),
	}, name)
	if err != nil {
		return fmt.Errorf("drain: %w%s\nmove those pods yourself, or see force, delete_local_data and timeout in upgrade_strategy.node_drain_input",
			err, refusal.Load())
	}
	return nil
}

// DeleteNode deletes a node whose kubelet has stopped, and its pods, which nothing else would end soon.
func (c *Client) DeleteNode(ctx context.Context, name string) error {
	err := c.retry(ctx, func(ctx context.Context) error {
		if err := c.typed.CoreV1().Nodes().Delete(ctx, name, metav1.DeleteOptions{}); err != nil && !apierrors.IsNotFound(err) {
			return err
		}
		pods, err := c.typed.CoreV1().Pods("").List(ctx, metav1.ListOptions{FieldSelector: "spec.nodeName=" + name})
		if err != nil {
			return err
		}
		for _, pod := range pods.Items {
			err := c.typed.CoreV1().Pods(pod.Namespace).Delete(ctx, pod.Name, metav1.DeleteOptions{
				GracePeriodSeconds: new(int64(0)), Preconditions: metav1.NewUIDPreconditions(string(pod.UID)),
			})
			if err != nil && !apierrors.IsNotFound(err) {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return fmt.Errorf("delete the node %s: %w", name, err)
	}
	return nil
}

// Node reads one. It is nil if there is none.
func (c *Client) Node(ctx context.Context, name string) (*corev1.Node, error) {
	var node *corev1.Node
	err := c.retry(ctx, func(ctx context.Context) (err error) {
		if node, err = c.typed.CoreV1().Nodes().Get(ctx, name, metav1.GetOptions{}); apierrors.IsNotFound(err) {
			node, err = nil, nil
		}
		return err
	})
	return node, err
}

// Heartbeat returns a value that changes each time a node's kubelet renews its lease.
func (c *Client) Heartbeat(ctx context.Context, name string) (string, error) {
	var beat string
	err := c.retry(ctx, func(ctx context.Context) error {
		lease, err := c.typed.CoordinationV1().Leases(corev1.NamespaceNodeLease).Get(ctx, name, metav1.GetOptions{})
		if err == nil {
			beat = lease.ResourceVersion
		} else if !apierrors.IsNotFound(err) {
			return err
		}
		return nil
	})
	return beat, err
}

// AwaitControllers returns once a controller manager is seen to lead, and has had time to start its controllers.
// A pod that is evicted before then dies with its address still in its Service.
func (c *Client) AwaitControllers(ctx context.Context) error {
	var first time.Time
	return poll.Until(ctx, retryTimeout, func(ctx context.Context) error {
		return poll.NotYet(c.try(ctx, func(ctx context.Context) error {
			lease, err := c.typed.CoordinationV1().Leases(metav1.NamespaceSystem).Get(ctx, "kube-controller-manager", metav1.GetOptions{})
			if apierrors.IsNotFound(err) {
				return nil // it runs with no election
			} else if err != nil || lease.Spec.RenewTime == nil || lease.Spec.AcquireTime == nil {
				return cmp.Or(err, errNoLeader)
			}
			renewed := lease.Spec.RenewTime.Time
			if first = cmp.Or(first, renewed); renewed.Equal(first) || renewed.Sub(lease.Spec.AcquireTime.Time) < 5*time.Second {
				return errNoLeader
			}
			return nil
		}))
	})
}

var errNoLeader = errors.New("no controller manager keeps its lease")
