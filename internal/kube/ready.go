package kube

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/slipway-k8s/slipway/templates"
)

// A Readiness is the nodes and the add-ons' workloads at one moment.
type Readiness struct {
	Nodes  map[string]*corev1.Node
	DNS    *appsv1.Deployment
	Pods   []corev1.Pod // of the add-ons; from [Client.Readiness], a pod's spec says only where the pod runs
	Rolled int          // from [Client.Rollout]: how many pods are updated and available
}

// Readiness reads the nodes, cluster DNS, and the pods of the network and of DNS.
// Meanwhile it discovers the kinds of the objects that will be read next, which saves a round trip.
func (c *Client) Readiness(ctx context.Context, next ...templates.Object) (Readiness, error) {
	s := Readiness{Nodes: map[string]*corev1.Node{}}
	err := c.try(ctx, func(ctx context.Context) error {
		var g errgroup.Group
		g.Go(func() error {
			var objects []templates.Ref
			for _, o := range next {
				objects = append(objects, o.Ref)
			}
			c.Discover(ctx, objects)
			return nil
		})
		g.Go(func() error {
			return inPages(ctx, c.typed.CoreV1().Nodes().List, metav1.ListOptions{}, func(node *corev1.Node) error {
				node.ManagedFields, node.Status.Images = nil, nil // these are most of a large cluster's bytes
				s.Nodes[node.Name] = node
				return nil
			})
		})
		g.Go(func() error {
			const apps = "flannel,canal,calico-node,kube-dns," + templates.EdgePolicyDaemonSet
			options := metav1.ListOptions{LabelSelector: "k8s-app in (" + apps + ")"}
			return inPages(ctx, c.typed.CoreV1().Pods(templates.Namespace).List, options, func(pod *corev1.Pod) error {
				pod.ManagedFields = nil
				pod.Spec = corev1.PodSpec{NodeName: pod.Spec.NodeName, Affinity: pod.Spec.Affinity}
				s.Pods = append(s.Pods, *pod)
				return nil
			})
		})
		g.Go(func() error {
			deployments := c.typed.AppsV1().Deployments(templates.Namespace)
			dns, err := deployments.Get(ctx, templates.DNSDeployment, metav1.GetOptions{})
			if apierrors.IsNotFound(err) {
				return nil
			}
			s.DNS = dns
			return err
		})
		return g.Wait()
	})
	if err != nil {
		return Readiness{}, fmt.Errorf("read nodes and add-ons: %w", err)
	}
	return s, nil
}

// NotReady says why a node is not Ready. It is empty if the node is Ready.
func NotReady(node *corev1.Node) string {
	if node == nil {
		return "has not registered"
	}
	isNotReadyTaint := func(t corev1.Taint) bool { return t.Key == corev1.TaintNodeNotReady }
	for _, condition := range node.Status.Conditions {
		if condition.Type == corev1.NodeReady {
			switch {
			case condition.Status != corev1.ConditionTrue:
				return "is not Ready: " + condition.Message
			case slices.ContainsFunc(node.Spec.Taints, isNotReadyTaint):
				return "is still tainted as not ready"
			}
			return ""
		}
	}
	return "has not reported yet"
}

func isDNS(pod corev1.Pod) bool { return pod.Labels["k8s-app"] == "kube-dns" }

// Waiting lists what keeps these nodes, and cluster DNS if dns is set, from being ready.
// A pod on any other node is not waited for.
func (s Readiness) Waiting(nodes []string, dns bool) []string {
	var waiting []string
	for _, name := range nodes {
		if why := NotReady(s.Nodes[name]); why != "" {
			waiting = append(waiting, "node "+name+" "+why)
		}
	}
	onOtherNode := func(pod corev1.Pod) bool {
		return pod.Spec.NodeName != "" && !slices.Contains(nodes, pod.Spec.NodeName)
	}
	if dns && !s.dnsIsAvailable(onOtherNode) {
		waiting = append(waiting, "cluster DNS is not available")
	}
	for _, pod := range s.Pods {
		if onOtherNode(pod) || isDNS(pod) && !dns {
			continue
		}
		if why := PodTrouble(pod); why != "" {
			waiting = append(waiting, why)
		}
	}
	return waiting
}

func (s Readiness) dnsIsAvailable(onOtherNode func(corev1.Pod) bool) bool {
	if s.DNS == nil || s.DNS.Status.ObservedGeneration < s.DNS.Generation {
		return false
	}
	// A replica on another node may be lost for minutes, and the Deployment's counts would wait for it.
	if slices.ContainsFunc(s.Pods, func(pod corev1.Pod) bool { return isDNS(pod) && onOtherNode(pod) }) {
		return true
	}
	status := s.DNS.Status
	return status.AvailableReplicas > 0 && status.UnavailableReplicas == 0 && status.UpdatedReplicas >= *s.DNS.Spec.Replicas
}

// Crashing returns a pod that has been restarted three times since it was first seen, or nil.
// The caller keeps restarts between calls. It has each container's count of restarts when it was first seen.
func (s Readiness) Crashing(restarts map[string]int32) *corev1.Pod {
	for i, pod := range s.Pods {
		for _, status := range containerStatuses(pod) {
			first, seen := restarts[pod.Name+"/"+status.Name]
			if !seen {
				restarts[pod.Name+"/"+status.Name] = status.RestartCount
			} else if status.RestartCount >= first+3 && PodTrouble(pod) != "" {
				return &s.Pods[i]
			}
		}
	}
	return nil
}

// MissingImage describes the newest pod, if that pod has an image that no retry will pull. It is empty otherwise.
// An older pod may have the very mistake that a rollout corrects.
func (s Readiness) MissingImage() string {
	pods := slices.DeleteFunc(slices.Clone(s.Pods), func(pod corev1.Pod) bool {
		return pod.DeletionTimestamp != nil || Ended(pod)
	})
	if len(pods) == 0 {
		return ""
	}
	byAge := func(a, b corev1.Pod) int { return a.CreationTimestamp.Compare(b.CreationTimestamp.Time) }
	newest := slices.MaxFunc(pods, byAge)
	for _, status := range containerStatuses(newest) {
		waiting := cmp.Or(status.State.Waiting, &corev1.ContainerStateWaiting{})
		pullFailed := waiting.Reason == "ErrImagePull" || waiting.Reason == "ImagePullBackOff"
		if waiting.Reason == "InvalidImageName" || pullFailed && strings.Contains(waiting.Message, "not found") {
			return PodTrouble(newest)
		}
	}
	return ""
}
