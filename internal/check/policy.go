package check

import (
	"context"
	"fmt"
	"slices"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/templates"
)

// whyNoPolicy is empty if the cluster should enforce NetworkPolicy.
func whyNoPolicy(c Cluster) string {
	switch network := c.Config.Network; {
	case network.Plugin == config.None:
		return "network.plugin is none, so Slipway does not know whether policies are enforced"
	case network.Plugin != config.Flannel:
		return ""
	case c.keeps(templates.Network):
		return "the Flannel from before the cluster's adoption does not enforce policies"
	case !*network.Policy:
		return "network.policy is false"
	}
	return ""
}

// checkPolicy connects to a port of each pod, and then denies that port. The other port must stay open.
func checkPolicy(ctx context.Context, r *run, m mesh, found paths) Result {
	f := m.newFindings("network-policy")
	if reason := whyNoPolicy(r.Cluster); reason != "" {
		return f.skipAll(reason)
	}
	if len(m.pods) == 0 {
		return f.skipAll(noNetwork)
	}
	// A node enforces the policy of a pod that is only a target, so it needs no exec.
	delete(f.skipped, withoutExec)
	var before []podProbe
	for i, to := range m.pods {
		peers := m.peersOf(i)
		client := slices.IndexFunc(peers, func(from *pod) bool { return found[path{from, to}] })
		if client < 0 {
			f.skip(withoutPath, to.node.Name)
		} else {
			before = append(before, greet(peers[client], to, to.ips[0], guardedPort))
		}
	}
	var denied, allowed []podProbe
	for _, o := range runProbes(ctx, r, f, before, r.limits.network) {
		if !o.passed {
			f.fail(policyProblem(r, o, guardedPort, "is closed before any policy denies it"))
			continue
		}
		denied = append(denied, podProbe{from: o.from, to: o.to, kind: refusedProbe, target: o.target})
		allowed = append(allowed, greet(o.from, o.to, o.to.ips[0], webPort))
	}
	if len(denied) == 0 {
		return f.result(0, "")
	}
	if err := apply(ctx, r.API, policyObject(r.namespace)); err != nil {
		f.failWith(err)
		return f.result(0, "")
	}
	for _, o := range failed(runProbes(ctx, r, f, denied, r.limits.settle)) {
		f.fail(policyProblem(r, o, guardedPort, "stays open, though a NetworkPolicy denies it"))
	}
	for _, o := range failed(runProbes(ctx, r, f, allowed, r.limits.network)) {
		f.fail(policyProblem(r, o, webPort, "is closed, though a NetworkPolicy allows it"))
	}
	return f.result(len(denied), "a port of "+counted(len(denied), "pod")+", before and after a policy denies it")
}

func policyProblem(r *run, o outcome, port int, what string) Problem {
	from, to := o.from.node.Name, o.to.node.Name
	enforcer := templates.PolicyDaemonSet
	if r.Config.Network.Plugin != config.Flannel {
		enforcer = r.Config.Network.Plugin
	}
	return Problem{
		From: from, To: to, Port: tcpPort(port),
		Cause: fmt.Sprintf("port %s of a pod on %s %s (tried from %s)", tcpPort(port), to, what, from),
		Fix: fmt.Sprintf("read the log of the %s pod on %s, which "+
			"`kubectl -n kube-system get pods --field-selector spec.nodeName=%[2]s` lists", enforcer, to),
	}
}
