package kube

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/kubectl/pkg/drain"

	"github.com/slipway-k8s/slipway/config"
)

// cordonAnnotation marks a cordon as Slipway's. It is set in the same write as the cordon.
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

// Cordon keeps new pods off a node. If someone else has cordoned the node, the cordon stays theirs.
func (c *Client) Cordon(ctx context.Context, name string) error {
	return c.editNode(ctx, name, func(node *corev1.Node) bool {
		was := node.Spec.Unschedulable
		node.Spec.Unschedulable = true
		metav1.SetMetaDataAnnotation(&node.ObjectMeta, cordonAnnotation, "true")
		return !was
	})
}

// Uncordon lifts Slipway's own cordon, and no other.
func (c *Client) Uncordon(ctx context.Context, name string) error {
	return c.editNode(ctx, name, readmit)
}

// A lineWriter passes on each line that kubectl's drain writes.
type lineWriter func(string)

func (l lineWriter) Write(p []byte) (int, error) {
	l(strings.TrimSpace(string(p)))
	return len(p), nil
}

// Drain evicts a node's pods, as far as their disruption budgets allow.
func (c *Client) Drain(ctx context.Context, name string, in config.DrainInput, note func(string)) error {
	return c.drain(ctx, name, in, note)
}

func (c *Client) drain(
	ctx context.Context, name string, in config.DrainInput, note func(string), more ...drain.PodFilter,
) error {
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
		Ctx:                  ctx,
		Client:               c.typed,
		Force:                in.Force,
		IgnoreAllDaemonSets:  *in.IgnoreDaemonSets,
		DeleteEmptyDirData:   true, // keepsData decides
		AdditionalFilters:    append([]drain.PodFilter{keepsData}, more...),
		GracePeriodSeconds:   in.GracePeriod,
		Timeout:              timeout,
		EvictErrorRetryDelay: time.Second,
		Out:                  io.Discard,
		ErrOut: lineWriter(func(line string) {
			if strings.HasPrefix(line, "error") {
				refusal.Store("; " + line)
				note(line)
			}
		}),
	}, name)
	if err != nil {
		return fmt.Errorf("drain: %w%s\nmove those pods yourself, "+
			"or see force, delete_local_data and timeout in upgrade_strategy.node_drain_input", err, refusal.Load())
	}
	return nil
}

// DeleteNode deletes a node whose kubelet has stopped, and its pods, which nothing else would end soon.
func (c *Client) DeleteNode(ctx context.Context, name string) error {
	err := c.retry(ctx, func(ctx context.Context) error {
		err := c.typed.CoreV1().Nodes().Delete(ctx, name, metav1.DeleteOptions{})
		if err != nil && !apierrors.IsNotFound(err) {
			return err
		}
		pods, err := c.typed.CoreV1().Pods("").List(ctx, onNode(name))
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

// Node reads a node. It returns nil if the node does not exist.
func (c *Client) Node(ctx context.Context, name string) (*corev1.Node, error) {
	var node *corev1.Node
	err := c.retry(ctx, func(ctx context.Context) (err error) {
		node, err = c.typed.CoreV1().Nodes().Get(ctx, name, metav1.GetOptions{})
		if apierrors.IsNotFound(err) {
			node, err = nil, nil
		}
		return err
	})
	return node, err
}

// hasLocalData is false of a metrics server, whose volume holds only a certificate that it makes at each start.
func hasLocalData(pod corev1.Pod) bool {
	isMetricsServer := pod.Namespace == metav1.NamespaceSystem && pod.Labels["k8s-app"] == "metrics-server"
	hasEmptyDir := slices.ContainsFunc(pod.Spec.Volumes, func(v corev1.Volume) bool { return v.EmptyDir != nil })
	return hasEmptyDir && !isMetricsServer && !Ended(pod)
}

// DrainNeeds names the key of node_drain_input without which a drain stops at a pod.
// It is empty if the pod stops no drain.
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
