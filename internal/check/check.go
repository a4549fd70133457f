// Package check proves a running cluster as users' pods see it. It starts a pod on each node, in a namespace of its
// own, and tries from those pods what users' pods do.
//
// Each check uses only the pods and paths that the checks before it found to work, so that one fault is reported once.
package check

import (
	"context"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/internal/plan"
)

var errNoAnswer = errors.New("no answer in time")

// limits are the times that a run waits.
type limits struct {
	takeUp  time.Duration // for a kubelet to report on a new pod
	start   time.Duration // for one more pod to run, which takes a slow or busy host long
	kubelet time.Duration // for a log or an exec from a kubelet that accepts connections, which is as slow as its host
	request time.Duration // for an HTTP request
	network time.Duration // for a path between two pods to work
	settle  time.Duration // for a Service, an Ingress or a policy to take effect
	renewal time.Duration // between two renewals of the namespace
	stale   time.Duration // until a namespace that is not renewed counts as abandoned
	removal time.Duration // for a deleted namespace to go
}

func defaultLimits() limits {
	return limits{
		takeUp: 30 * time.Second, start: 2 * time.Minute, kubelet: 30 * time.Second,
		request: 10 * time.Second, network: 5 * time.Second, settle: 12 * time.Second,
		renewal: 2 * time.Second, stale: 20 * time.Second, removal: 15 * time.Second,
	}
}

// A run is what all checks share. No check changes it.
type run struct {
	Cluster
	limits    limits
	namespace string
	nodes     map[string]*corev1.Node
	// down has the nodes that can run no pod.
	down map[string]outage
}

// lifetime is how long a run, and so its pods, may last. It grows with the rounds that the nodes are worked in.
func (r *run) lifetime() time.Duration {
	return 10*time.Minute + time.Duration(len(r.Config.Nodes)/r.Parallel)*2*time.Minute
}

// Run checks a cluster. A check that fails is no error. Run deletes what it made, even if the context is cancelled;
// if that fails, it returns both the results and an error.
func Run(ctx context.Context, c Cluster) ([]Result, error) { return runWithin(ctx, c, defaultLimits()) }

func runWithin(ctx context.Context, c Cluster, l limits) ([]Result, error) {
	r := &run{Cluster: c, limits: l, namespace: newNamespaceName()}
	ctx, cancel := context.WithTimeoutCause(ctx, r.lifetime(),
		fmt.Errorf("the check timed out after %s\nrun `slipway status`, or raise --parallel", r.lifetime()))
	defer cancel()
	seen, err := readNodes(ctx, r)
	if err != nil {
		return nil, err
	}
	if names := unlisted(c.Config, seen.Nodes); len(names) > 0 {
		return nil, fmt.Errorf("these nodes are in the cluster and not in cluster.yml, so they cannot be checked: %s\n"+
			"put them back in cluster.yml; or, if they are meant to leave, run `slipway up`", plan.ShortList(names))
	}
	r.nodes = seen.Nodes
	r.down = outagesOf(c, seen.Nodes)

	var results []Result
	err = inNamespace(ctx, r, func(ctx context.Context) error {
		all, err := runChecks(ctx, r)
		// After a cancellation, every check fails for that reason alone.
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		results = all
		return err
	})
	return results, err
}

func runChecks(ctx context.Context, r *run) ([]Result, error) {
	// Created first, so that cluster DNS knows the name before a pod asks, and caches no denial.
	if err := apply(ctx, r.API, serviceObject(r.namespace, "")); err != nil {
		return nil, err
	}
	pods, started, err := startPods(ctx, r)
	if err != nil {
		return nil, err
	}
	kubelets := checkKubelets(ctx, r, pods)
	m := newMesh(pods)
	if m.backend != nil {
		if err := apply(ctx, r.API, serviceObject(r.namespace, m.backend.name)); err != nil {
			return nil, err
		}
	}
	volume := make(chan Result, 1)
	go func() { volume <- checkVolume(ctx, r, pods) }()

	found, network := checkNetwork(ctx, r, m)
	packets := checkPackets(ctx, r, m, found)
	web, services := checkServices(ctx, r, m, found)
	dns := checkDNS(ctx, r, m, found, web)
	ingress := checkIngress(ctx, r, m, found)
	var optional []Result
	for _, o := range optionalChecks(r.Config) {
		if o.on {
			optional = append(optional, o.check(ctx, r, m, found))
		}
	}
	// Last, so that a policy that blocks too much fails no other check.
	policy := checkPolicy(ctx, r, m, found)
	always := []Result{started, kubelets, network, packets, services, dns, ingress, policy, <-volume}
	return append(always, optional...), nil
}

// An optionalCheck is of a feature that most clusters do not have. A report has it only if the feature is on.
type optionalCheck struct {
	on    bool
	check func(context.Context, *run, mesh, paths) Result
}

func optionalChecks(c *config.Config) []optionalCheck {
	return []optionalCheck{
		{c.Ingress.GatewayAPI, checkGateway},
		{c.LoadBalancer.Enabled(), checkLoadBalancer},
		{c.Authentication.OIDC != nil, checkOIDC},
		{c.Monitoring.ExposeComponents, checkMetrics},
	}
}
