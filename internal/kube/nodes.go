package kube

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/internal/poll"
	"github.com/slipway-k8s/slipway/templates"
)

// ownedAnnotation lists the labels and taints that came from cluster.yml.
// It changes in the same write as they do, so it is right after any interruption.
const ownedAnnotation = "slipway-k8s.github.io/owned"

type owned struct {
	Labels []string `json:"labels,omitempty"`
	Taints []string `json:"taints,omitempty"` // KEY:EFFECT
}

// Marks are the labels and taints that a node must have.
type Marks struct {
	Labels map[string]string
	Taints []config.Taint
}

// record is the value of ownedAnnotation for these marks.
func (m Marks) record() string {
	ours := owned{Labels: slices.Sorted(maps.Keys(m.Labels))}
	for _, t := range m.Taints {
		ours.Taints = append(ours.Taints, t.Key+":"+t.Effect)
	}
	slices.Sort(ours.Taints)
	record, _ := json.Marshal(ours) // strings always encode
	return string(record)
}

// AreRecordedOn reports whether a node's annotation says that these labels and taints are Slipway's.
func (m Marks) AreRecordedOn(node *corev1.Node) bool {
	return node.Annotations[ownedAnnotation] == m.record()
}

func taintID(t corev1.Taint) string { return t.Key + ":" + string(t.Effect) }

// Onto returns a copy of the node with these labels and taints, and lists what changed. It removes the labels, taints
// and cordon that earlier runs set and that are not wanted any more. What others have set stays.
func (m Marks) Onto(node *corev1.Node) (*corev1.Node, []string) {
	node = node.DeepCopy()
	var before, after owned
	_ = json.Unmarshal([]byte(node.Annotations[ownedAnnotation]), &before) // if unreadable, Slipway owns nothing
	var changes []string

	after.Labels = slices.Sorted(maps.Keys(m.Labels))
	for _, key := range after.Labels {
		if value, has := node.Labels[key]; !has || value != m.Labels[key] {
			metav1.SetMetaDataLabel(&node.ObjectMeta, key, m.Labels[key])
			changes = append(changes, "set label "+key+"="+m.Labels[key])
		}
	}
	for _, key := range before.Labels {
		if _, has := node.Labels[key]; has && !slices.Contains(after.Labels, key) {
			delete(node.Labels, key)
			changes = append(changes, "remove label "+key)
		}
	}

	for _, t := range m.Taints {
		taint := corev1.Taint{Key: t.Key, Value: t.Value, Effect: corev1.TaintEffect(t.Effect)}
		after.Taints = append(after.Taints, taintID(taint))
		i := slices.IndexFunc(node.Spec.Taints, func(has corev1.Taint) bool { return taint.MatchTaint(&has) })
		switch {
		case i < 0:
			node.Spec.Taints = append(node.Spec.Taints, taint)
		case node.Spec.Taints[i].Value != taint.Value:
			node.Spec.Taints[i] = taint
		default:
			continue
		}
		changes = append(changes, "set taint "+taint.ToString())
	}
	node.Spec.Taints = slices.DeleteFunc(node.Spec.Taints, func(t corev1.Taint) bool {
		dropped := slices.Contains(before.Taints, taintID(t)) && !slices.Contains(after.Taints, taintID(t))
		if dropped {
			changes = append(changes, "remove taint "+t.ToString())
		}
		return dropped
	})

	if readmit(node) {
		changes = append(changes, "uncordon, after an earlier run")
	}

	metav1.SetMetaDataAnnotation(&node.ObjectMeta, ownedAnnotation, m.record())
	return node, changes
}

// Mark waits for a node to register, and puts the marks on it.
func (c *Client) Mark(ctx context.Context, name string, m Marks) error {
	err := c.retry(ctx, func(ctx context.Context) error {
		node, err := c.typed.CoreV1().Nodes().Get(ctx, name, metav1.GetOptions{})
		if apierrors.IsNotFound(err) {
			return poll.NotYet(fmt.Errorf("its kubelet has not registered: %w", err))
		} else if err != nil {
			return err
		}
		if marked, changes := m.Onto(node); len(changes) > 0 || !m.AreRecordedOn(node) {
			_, err = c.typed.CoreV1().Nodes().Update(ctx, marked, metav1.UpdateOptions{FieldManager: fieldManager})
		}
		return err
	})
	if err != nil {
		return fmt.Errorf("label the node %s: %w", name, err)
	}
	return nil
}

// ReachKubelet has an API server ask a node's kubelet for its health, as it would for a pod's log.
func (c *Client) ReachKubelet(ctx context.Context, name string) error {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	proxy := c.typed.CoreV1().RESTClient().Get().Resource("nodes").Name(name).SubResource("proxy")
	return proxy.Suffix("healthz").Do(ctx).Error()
}

// Reported is when a node's kubelet last sent its status. It is zero if none has.
func Reported(node *corev1.Node) time.Time {
	if node != nil {
		for _, condition := range node.Status.Conditions {
			if condition.Type == corev1.NodeReady {
				return condition.LastHeartbeatTime.Time
			}
		}
	}
	return time.Time{}
}

// Register makes a Node for a kubelet to take over, with these pod ranges if there are any.
// It deletes the pod network's pod there, which notes the node's addresses only when it starts.
func (c *Client) Register(ctx context.Context, name string, podCIDRs []string) error {
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: corev1.NodeSpec{PodCIDRs: podCIDRs}}
	if len(podCIDRs) > 0 {
		node.Spec.PodCIDR = podCIDRs[0]
	}
	return c.retry(ctx, func(ctx context.Context) error {
		_, err := c.typed.CoreV1().Nodes().Create(ctx, node, metav1.CreateOptions{FieldManager: fieldManager})
		if err != nil && !apierrors.IsAlreadyExists(err) {
			return fmt.Errorf("register the node %s: %w", name, err)
		}
		networkPod := onNode(name)
		networkPod.LabelSelector = "k8s-app in (flannel,canal,calico-node)"
		return c.typed.CoreV1().Pods(templates.Namespace).DeleteCollection(ctx, metav1.DeleteOptions{}, networkPod)
	})
}
