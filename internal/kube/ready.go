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
	Pods   []corev1.Pod // of the add-ons
	Rolled int          // from [Client.Rollout]: how many of them are new and available
}

// Readiness reads one. It looks up meanwhile the kinds of any objects that are to be read next, which saves a round trip.
func (c *Client) Readiness(ctx context.Context, next ...templates.Object) (Readiness, error) {
	s := Readiness{Nodes: map[string]*corev1.Node{}}
	err := c.try(ctx, func(ctx context.Context) error {
		var g errgroup.Group
		for _, o := range next {
			if Native(o.Ref) {
				g.Go(func() error { _, _ = c.resource(ctx, o.Ref); return nil }) // reading the object tells of any failure
			}
		}
		g.Go(func() error {
			nodes, err := c.typed.CoreV1().Nodes().List(ctx, metav1.ListOptions{})
			if err == nil {
				for i := range nodes.Items {
					s.Nodes[nodes.Items[i].Name] = &nodes.Items[i]
				}
			}
			return err
		})
		g.Go(func() error {
			pods, err := c.typed.CoreV1().Pods(templates.Namespace).List(ctx, metav1.ListOptions{LabelSelector: "k8s-app in (flannel,canal,calico-node,kube-dns)"})
			if err == nil {
				s.Pods = pods.Items
			}
			return err
		})
		g.Go(func() (err error) {
			if s.DNS, err = c.typed.AppsV1().Deployments(templates.Namespace).Get(ctx, templates.DNSDeployment, metav1.GetOptions{}); apierrors.IsNotFound(err) {
				s.DNS, err = nil, nil
			}
			return err
		})
		return g.Wait()
	})
	if err != nil {
		return Readiness{}, fmt.Errorf("read nodes and add-ons: %w", err)
	}
	return s, nil
}

// NotReady says why a node is not Ready. It is empty if it is.
func NotReady(node *corev1.Node) string {
	if node == nil {
		return "has not registered"
	}
	for _, condition := range node.Status.Conditions {
		if condition.Type == corev1.NodeReady {
			switch {
			case condition.Status != corev1.ConditionTrue:
				return "is not Ready: " + condition.Message
			case slices.ContainsFunc(node.Spec.Taints, func(t corev1.Taint) bool { return t.Key == corev1.TaintNodeNotReady }):
				return "is still tainted as not ready"
			}
			return ""
		}
	}
	return "has not reported yet"
}

// Waiting lists what keeps these nodes, and cluster DNS if asked, from being ready.
func (s Readiness) Waiting(nodes []string, dns bool) []string {
	var waiting []string
	for _, name := range nodes {
		if why := NotReady(s.Nodes[name]); why != "" {
			waiting = append(waiting, "node "+name+" "+why)
		}
	}
	// A replica on a node that was not asked about may be lost for minutes.
	elsewhere := slices.ContainsFunc(s.Pods, func(pod corev1.Pod) bool {
		return pod.Labels["k8s-app"] == "kube-dns" && pod.Spec.NodeName != "" && !slices.Contains(nodes, pod.Spec.NodeName)
	})
	if d := s.DNS; dns && (d == nil || d.Status.ObservedGeneration < d.Generation || !elsewhere && (d.Status.AvailableReplicas == 0 ||
		d.Status.UpdatedReplicas < *d.Spec.Replicas || d.Status.UnavailableReplicas > 0)) {
		waiting = append(waiting, "cluster DNS is not available")
	}
	for _, pod := range s.Pods {
		// A pod on a node that was not asked about is not waited for.
		asked := pod.Spec.NodeName == "" || slices.Contains(nodes, pod.Spec.NodeName)
		if why := PodTrouble(pod); why != "" && asked && (dns || pod.Labels["k8s-app"] != "kube-dns") {
			waiting = append(waiting, why)
		}
	}
	return waiting
}

// Crashing returns an add-on's pod that has been restarted several times since it was first seen. It notes first sightings in restarts.
func (s Readiness) Crashing(restarts map[string]int32) *corev1.Pod {
	for i, pod := range s.Pods {
		for _, status := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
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

// LogTail returns the end of a pod's log, indented for an error.
func (c *Client) LogTail(ctx context.Context, pod *corev1.Pod) string {
	var log []byte
	options := &corev1.PodLogOptions{TailLines: new(int64(10))}
	if all := slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses); len(all) > 0 {
		options.Container = slices.MaxFunc(all, func(a, b corev1.ContainerStatus) int { return cmp.Compare(a.RestartCount, b.RestartCount) }).Name
	}
	err := c.try(ctx, func(ctx context.Context) (err error) {
		log, err = c.typed.CoreV1().Pods(pod.Namespace).GetLogs(pod.Name, options).DoRaw(ctx)
		return err
	})
	if err != nil {
		return "  (" + err.Error() + ")"
	}
	return "  | " + strings.ReplaceAll(strings.TrimSpace(string(log)), "\n", "\n  | ")
}

// PodTrouble says why a pod is not ready. It is empty if it is, or is on its way out.
func PodTrouble(pod corev1.Pod) string {
	if pod.DeletionTimestamp != nil || Ended(pod) {
		return ""
	}
	name := "pod " + pod.Namespace + "/" + pod.Name
	for _, condition := range pod.Status.Conditions {
		switch {
		case condition.Type == corev1.PodReady && condition.Status == corev1.ConditionTrue:
			return ""
		case condition.Type == corev1.PodScheduled && condition.Status == corev1.ConditionFalse:
			return name + " cannot be scheduled: " + condition.Message
		}
	}
	name += " on " + pod.Spec.NodeName
	for _, status := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		if waiting := status.State.Waiting; waiting != nil {
			return strings.TrimSuffix(name+": "+waiting.Reason+": "+waiting.Message, ": ")
		}
	}
	return name + " is not ready"
}

// CrashError describes a pod that keeps exiting, with the end of its log.
func (c *Client) CrashError(ctx context.Context, pod *corev1.Pod) error {
	return fmt.Errorf("the pod %s/%s on %s keeps exiting; its log ends:\n%s",
		pod.Namespace, pod.Name, pod.Spec.NodeName, c.LogTail(ctx, pod))
}
