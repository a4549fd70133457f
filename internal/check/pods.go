package check

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/internal/desired"
	"github.com/slipway-k8s/slipway/internal/kube"
	"github.com/slipway-k8s/slipway/internal/observe"
	"github.com/slipway-k8s/slipway/internal/poll"
)

// A pod is one of the run's pods, which serves files and runs probes.
type pod struct {
	name string
	node config.Node
	// greeting is what the pod logs and serves.
	greeting string
	ips      []string
	// mtu is the MTU of the pod's interface. It is 0 until exec has worked.
	mtu int
}

func (p *pod) canExec() bool { return p.mtu != 0 }

func urlOf(ip string, port int) string {
	return "http://" + net.JoinHostPort(ip, strconv.Itoa(port)) + "/"
}

func countNodes(pods []*pod) int {
	nodes := map[string]bool{}
	for _, p := range pods {
		nodes[p.node.Name] = true
	}
	return len(nodes)
}

// planPods puts a pod on each node that is up. If only one of those has the pod network, it gets a second pod, which
// Services and policies need.
func planPods(r *run) []*pod {
	var nodes, networked []config.Node
	for _, n := range desired.SortedNodes(r.Config) {
		if _, down := r.down[n.Name]; down {
			continue
		}
		nodes = append(nodes, n)
		if !n.Edge {
			networked = append(networked, n)
		}
	}
	if len(networked) == 1 {
		nodes = append(nodes, networked[0])
	}
	pods := make([]*pod, len(nodes))
	for i, n := range nodes {
		name := fmt.Sprint("probe-", i+1)
		pods[i] = &pod{name: name, node: n, greeting: r.namespace + "/" + name}
	}
	return pods
}

// startPods returns the pods that run.
func startPods(ctx context.Context, r *run) ([]*pod, Result, error) {
	f := newFindings("pods")
	reportOutages(ctx, r, f)
	planned := planPods(r)
	r.Log.Infof("starting pods on %s, in the namespace %s", counted(countNodes(planned), "node"), r.namespace)
	created := createPods(ctx, r, f, planned)
	live, err := waitForPods(ctx, r, len(created))
	if err != nil {
		return nil, Result{}, err
	}
	var running, stuck []*pod
	for _, p := range created {
		if !isRunning(live[p.name]) {
			stuck = append(stuck, p)
			continue
		}
		for _, address := range live[p.name].Status.PodIPs {
			p.ips = append(p.ips, address.IP)
		}
		running = append(running, p)
	}
	failEach(f, stuck, func(p *pod) Problem { return explainStuck(ctx, r, p.node, live[p.name]) })
	if len(planned) == 0 && len(f.problems) == 0 {
		f.fail(Problem{
			Cause: "no node can run a pod", Fix: "add a worker to cluster.yml, or bring an edge node online",
		})
	}
	return running, f.result(len(planned), "a pod on "+counted(countNodes(planned), "node")), nil
}

func reportOutages(ctx context.Context, r *run, f *findings) {
	var outages []outage
	for _, n := range desired.SortedNodes(r.Config) {
		o, down := r.down[n.Name]
		switch {
		case (n.Edge && o.notReady) || slices.Contains(r.Offline, n.Name):
			f.skip("the edge node is offline", n.Name)
		case down:
			outages = append(outages, o)
		}
	}
	failEach(f, outages, func(o outage) Problem {
		if o.notReady {
			return orHostMTU(ctx, r, o.node, o.problem)
		}
		return o.problem
	})
}

// createPods returns the pods that the API accepted.
func createPods(ctx context.Context, r *run, f *findings, pods []*pod) []*pod {
	first := map[string]*pod{}
	for _, p := range pods {
		first[p.node.Name] = cmp.Or(first[p.node.Name], p)
	}
	observe.Each(pods, r.Parallel, func(_ int, p *pod) {
		if first[p.node.Name] == p {
			provideImage(ctx, r, p.node.Name)
		}
	})
	errs := make([]error, len(pods))
	observe.Each(pods, r.Parallel, func(i int, p *pod) { errs[i] = apply(ctx, r.API, serverPod(r, p)) })
	var created []*pod
	for i, p := range pods {
		if errs[i] == nil {
			created = append(created, p)
			continue
		}
		f.fail(Problem{
			To: p.node.Name, Cause: fmt.Sprintf("the API refused the pod for %s: %v", p.node.Name, errs[i]),
			Fix: "run `slipway status`; if an admission policy refuses the pod, exempt namespaces with the label " +
				ownerLabel,
		})
	}
	return created
}

func provideImage(ctx context.Context, r *run, host string) {
	limited, cancel := context.WithTimeout(ctx, r.limits.start)
	defer cancel()
	err := r.Hosts.ProvideImage(limited, host, r.Image)
	if err != nil && ctx.Err() == nil {
		r.Log.Warnf("%s: could not copy %s from Docker to containerd, so the kubelet pulls it: %v", host, r.Image, err)
	}
}

func isRunning(p corev1.Pod) bool {
	return p.Status.Phase == corev1.PodRunning && len(p.Status.PodIPs) > 0
}

// cannotStart is true of a pod whose container has failed, or could not be pulled or made.
func cannotStart(p corev1.Pod) bool {
	return kube.Ended(p) || slices.ContainsFunc(p.Status.ContainerStatuses, func(s corev1.ContainerStatus) bool {
		return s.State.Waiting != nil && s.State.Waiting.Reason != "ContainerCreating"
	})
}

// waitForPods returns the pods by name, when each runs or cannot start, or when no further pod does in time.
func waitForPods(ctx context.Context, r *run, count int) (map[string]corev1.Pod, error) {
	live := map[string]corev1.Pod{}
	var listErr error
	began := time.Now()
	err := poll.WhileAdvancing(ctx, r.limits.start, func(_ context.Context, reached func(int)) error {
		var pods []corev1.Pod
		pods, listErr = r.API.Pods(ctx, r.namespace, metav1.ListOptions{})
		settled := 0
		for _, p := range pods {
			live[p.Name] = p
			ignored := len(p.Status.ContainerStatuses) == 0 && time.Since(began) > r.limits.takeUp
			if isRunning(p) || cannotStart(p) || ignored {
				settled++
			}
		}
		reached(settled)
		if listErr == nil && settled < count {
			return poll.NotYet(errors.New("some pods do not run"))
		}
		return listErr
	})
	if err != nil {
		r.Log.Debug(err)
	}
	return live, listErr
}

func explainStuck(ctx context.Context, r *run, n config.Node, live corev1.Pod) Problem {
	if len(live.Status.ContainerStatuses) == 0 && !kube.Ended(live) {
		return orHostMTU(ctx, r, n, Problem{
			To:    n.Name,
			Cause: fmt.Sprintf("the kubelet of %s did not take up its pod within %s", n.Name, r.limits.takeUp),
			Fix:   "check that the host reaches the API servers, and " + readKubeletLog(n.Name),
		})
	}
	return Problem{To: n.Name, Cause: podFailure(ctx, r, live), Fix: readKubeletLog(n.Name)}
}

// podFailure says why a pod has not run, or has failed.
func podFailure(ctx context.Context, r *run, live corev1.Pod) string {
	if !kube.Ended(live) {
		return r.API.WithWarnings(ctx, errors.New(kube.PodTrouble(live)), []corev1.Pod{live}).Error()
	}
	why := live.Status.Message
	for _, status := range live.Status.ContainerStatuses {
		if ended := status.State.Terminated; ended != nil {
			why = cmp.Or(why, oneLine(ended.Message), fmt.Sprint("exit code ", ended.ExitCode))
		}
	}
	return fmt.Sprintf("the pod on %s ended: %s", live.Spec.NodeName, why)
}
