package kube

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// withdrawnValue marks the label that keeps load balancers off a node as Slipway's.
const withdrawnValue = "slipway-reboot"

// Withdrawn reports whether a run has taken a node out of the load balancers, to reboot it.
func Withdrawn(node *corev1.Node) bool {
	return node != nil && node.Labels[corev1.LabelNodeExcludeBalancers] == withdrawnValue
}

// Withdraw has MetalLB and cloud load balancers move their traffic off a node. [Client.Uncordon] ends that.
func Withdraw(ctx context.Context, c *Client, name string) error {
	return c.editNode(ctx, name, func(node *corev1.Node) bool {
		_, excluded := node.Labels[corev1.LabelNodeExcludeBalancers]
		metav1.SetMetaDataLabel(&node.ObjectMeta, corev1.LabelNodeExcludeBalancers, withdrawnValue)
		return !excluded
	})
}

// readmit undoes a run's own cordon and [Withdraw]. It reports whether there was either.
func readmit(node *corev1.Node) bool {
	cordoned, withdrawn := CordonedByUs(node), Withdrawn(node)
	if cordoned {
		node.Spec.Unschedulable = false
		delete(node.Annotations, cordonAnnotation)
	}
	if withdrawn {
		delete(node.Labels, corev1.LabelNodeExcludeBalancers)
	}
	return cordoned || withdrawn
}

// SetSchedulable cordons or uncordons a node for the user, as kubectl does. No later run undoes that.
func SetSchedulable(ctx context.Context, c *Client, name string, schedulable bool) error {
	return c.editNode(ctx, name, func(node *corev1.Node) bool {
		readmit(node)
		node.Spec.Unschedulable = !schedulable
		return true
	})
}
