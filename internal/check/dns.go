package check

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/internal/kube"
)

const dnsPort = "53/udp"

func isDNS(p corev1.Pod) bool { return p.Labels["k8s-app"] == "kube-dns" }

// checkDNS has each pod that reaches the Service look up the Service's name.
func checkDNS(ctx context.Context, r *run, m mesh, found paths, web service) Result {
	f := m.newFindings("dns")
	switch {
	case r.Config.DNS.Provider == config.None:
		return f.skipAll("dns.provider is none")
	case len(m.pods) == 0:
		return f.skipAll(noNetwork)
	}
	seen, err := r.API.Readiness(ctx)
	if err != nil {
		f.failWith(err)
		return f.result(0, "")
	}
	dnsPods := slices.DeleteFunc(seen.Pods, func(p corev1.Pod) bool { return !isDNS(p) })
	servers := nodesServing(dnsPods)
	name := fmt.Sprintf("%s.%s.svc.%s", serviceName, r.namespace, r.Config.Services.Kubelet.ClusterDomain)
	var probes []podProbe
	for _, from := range m.pods {
		switch {
		case !from.canExec():
		case !slices.Contains(web.clients, from):
			f.skip("DNS needs Services, which were not seen to work there", from.node.Name)
		case cutOffFromAny(r, m, found, from, servers):
			f.skip("a DNS pod is on a node that is down, or that the pod network does not reach", from.node.Name)
		default:
			probes = append(probes, podProbe{from: from, kind: resolveProbe, target: name, want: web.ip})
		}
	}
	outcomes := runProbes(ctx, r, f, probes, r.limits.settle)
	if failures := failed(outcomes); len(failures) > 0 && len(servers) == 0 {
		f.fail(dnsIsDown(dnsPods))
	} else {
		failEach(f, failures, func(o outcome) Problem { return explainLookup(r, o, servers) })
	}
	return f.result(len(outcomes), "a Service's name, from "+counted(len(outcomes), "pod"))
}

func nodesServing(pods []corev1.Pod) []string {
	var nodes []string
	for _, p := range pods {
		if kube.Serves(p) {
			nodes = append(nodes, p.Spec.NodeName)
		}
	}
	return nodes
}

// cutOffFromAny reports whether a pod is known not to reach one of these nodes.
func cutOffFromAny(r *run, m mesh, found paths, from *pod, nodes []string) bool {
	isDown := func(name string) bool {
		_, down := r.down[name]
		return down
	}
	isUnreached := func(to *pod) bool { return found.broken(from, to) && slices.Contains(nodes, to.node.Name) }
	return slices.ContainsFunc(nodes, isDown) || slices.ContainsFunc(m.pods, isUnreached)
}

func dnsIsDown(pods []corev1.Pod) Problem {
	for _, p := range pods {
		if trouble := kube.PodTrouble(p); trouble != "" {
			return Problem{
				To: p.Spec.NodeName, Port: dnsPort, Cause: "cluster DNS is down: no CoreDNS pod is ready: " + trouble,
				Fix: "read `kubectl -n kube-system logs -l k8s-app=kube-dns`",
			}
		}
	}
	return Problem{
		Port: dnsPort, Cause: "cluster DNS is down: there is no CoreDNS pod",
		Fix: "run `slipway up`, or read `kubectl -n kube-system describe deployment coredns`",
	}
}

func explainLookup(r *run, o outcome, servers []string) Problem {
	from := o.from.node.Name
	p := Problem{
		From: from, Port: dnsPort,
		Cause: fmt.Sprintf("cluster DNS on port %s does not resolve %s for pods on %s (%s); CoreDNS is ready on %s",
			dnsPort, o.target, from, o.detail, listOf(servers)),
		Fix: "read `kubectl -n kube-system logs -l k8s-app=kube-dns`, " +
			"and check that no firewall or NetworkPolicy blocks port " + dnsPort,
	}
	if r.Config.DNS.NodeLocal.Address != "" {
		p.Fix += "\npods ask the node-local-dns pod of their node first, so check that pod too"
	}
	return p
}
