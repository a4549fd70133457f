package kube

import (
	"cmp"
	"context"
	"errors"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// WorkloadOf names what keeps a pod running, such as "Deployment shop/web". A pod with no controller names itself.
func WorkloadOf(pod corev1.Pod) string {
	owner := metav1.GetControllerOf(&pod)
	if owner == nil {
		return workloadName("Pod", pod.Namespace, pod.Name)
	}
	deployment, hashed := strings.CutSuffix(owner.Name, "-"+pod.Labels[appsv1.DefaultDeploymentUniqueLabelKey])
	if owner.Kind == "ReplicaSet" && hashed {
		return workloadName("Deployment", pod.Namespace, deployment)
	}
	return workloadName(owner.Kind, pod.Namespace, owner.Name)
}

func workloadName(kind, namespace, name string) string { return kind + " " + namespace + "/" + name }

// Replicas counts the pods of a Deployment, a StatefulSet or a DaemonSet.
type Replicas struct {
	// Workload is as [WorkloadOf] names it.
	Workload      string
	Namespace     string
	Created       time.Time
	Ready, Wanted int
}

// Missing is how many more pods should be ready.
func (r Replicas) Missing() int { return max(0, r.Wanted-r.Ready) }

// CountReplicas reads what the controllers last said of every workload.
func CountReplicas(ctx context.Context, c *Client) ([]Replicas, error) {
	var all []Replicas
	add := func(kind string, o metav1.ObjectMeta, ready int32, wanted *int32) {
		if o.DeletionTimestamp == nil {
			all = append(all, Replicas{
				Workload: workloadName(kind, o.Namespace, o.Name), Namespace: o.Namespace,
				Created: o.CreationTimestamp.Time, Ready: int(ready), Wanted: int(*cmp.Or(wanted, new(int32(1)))),
			})
		}
	}
	apps := c.typed.AppsV1()
	deployments, deploymentsErr := listAll[appsv1.Deployment](ctx, c, "Deployments", apps.Deployments("").List)
	for _, d := range deployments {
		add("Deployment", d.ObjectMeta, d.Status.ReadyReplicas, d.Spec.Replicas)
	}
	sets, setsErr := listAll[appsv1.StatefulSet](ctx, c, "StatefulSets", apps.StatefulSets("").List)
	for _, s := range sets {
		add("StatefulSet", s.ObjectMeta, s.Status.ReadyReplicas, s.Spec.Replicas)
	}
	daemons, daemonsErr := listAll[appsv1.DaemonSet](ctx, c, "DaemonSets", apps.DaemonSets("").List)
	for _, d := range daemons {
		add("DaemonSet", d.ObjectMeta, d.Status.NumberReady, &d.Status.DesiredNumberScheduled)
	}
	return all, errors.Join(deploymentsErr, setsErr, daemonsErr)
}
