package check

import (
	"context"
	"fmt"
	"net"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/internal/health"
	"github.com/slipway-k8s/slipway/internal/kube"
)

const oneNode = "only one node runs pods on the pod network"

// checkNetwork sends a small request from each pod to each address of its peers.
func checkNetwork(ctx context.Context, r *run, m mesh) (paths, Result) {
	f := m.newFindings("pod-network")
	if len(m.pods) == 0 {
		return nil, f.skipAll(noNetwork)
	}
	var probes []podProbe
	for i, from := range m.pods {
		if !from.canExec() {
			continue
		}
		for _, to := range m.peersOf(i) {
			for _, ip := range to.ips {
				probes = append(probes, greet(from, to, ip, webPort))
			}
		}
	}
	outcomes := runProbes(ctx, r, f, probes, r.limits.network)
	found := paths{}
	for _, o := range outcomes {
		passedSoFar, tried := found[path{o.from, o.to}]
		found[path{o.from, o.to}] = o.passed && (passedSoFar || !tried)
	}
	if failures := onePerPair(failed(outcomes)); len(failures) > 0 {
		addOns := addOnPods(ctx, r)
		failEach(f, failures, func(o outcome) Problem { return explainPath(ctx, r, o, addOns) })
	}
	if countNodes(m.pods) == 1 && len(f.problems) == 0 {
		return found, f.skipAll(oneNode)
	}
	tried := counted(len(outcomes), "connection") + " between pods on " + counted(countNodes(m.pods), "node")
	return found, f.result(len(outcomes), tried)
}

// addOnPods lists the pods of the network and of DNS, to explain a failure. It is empty if they cannot be read.
func addOnPods(ctx context.Context, r *run) []corev1.Pod {
	seen, err := r.API.Readiness(ctx)
	if err != nil {
		r.Log.Debug(err)
	}
	return seen.Pods
}

func explainPath(ctx context.Context, r *run, o outcome, addOns []corev1.Pod) Problem {
	from, to := o.from.node.Name, o.to.node.Name
	symptom := fmt.Sprintf("pods on %s cannot reach pods on %s (%s)", from, to, o.detail)
	p := Problem{From: from, To: to, Cause: symptom}
	for _, addOn := range addOns {
		onPath := addOn.Spec.NodeName == from || addOn.Spec.NodeName == to
		trouble := kube.PodTrouble(addOn)
		if onPath && trouble != "" && !isDNS(addOn) {
			p.Cause += ": " + trouble
			p.Fix = fmt.Sprintf("read `kubectl -n %s logs %s`", addOn.Namespace, addOn.Name)
			return p
		}
	}
	network := r.Config.Network
	switch backend := network.Backend(); {
	case from == to:
		p.Fix = allowForwarding(r.Config)
	case backend.Port != 0 && tunnelWorks(ctx, r, from, to):
		p.Cause += ": the VXLAN tunnel between the hosts works, so a host drops the packets that it should forward"
		p.Fix = allowForwarding(r.Config) + "\n" + offloadAdvice(backend)
	case backend.Port != 0:
		p.Port = fmt.Sprintf("%d/udp", backend.Port)
		p.Cause += fmt.Sprintf(": VXLAN on port %s does not pass between the hosts", p.Port)
		p.Fix = tunnelAdvice(network)
	case network.Plugin == config.Calico:
		p.Fix = "allow BGP (179/tcp) and IP-in-IP (protocol 4) between the hosts\n" + allowForwarding(r.Config)
	case network.Plugin == config.None:
		p.Fix = "network.plugin is none, so check the pod network that you installed, and its ports between the hosts"
	default:
		p.Fix = "host-gw needs the hosts on one subnet that carries packets with pods' addresses\n" +
			allowForwarding(r.Config)
	}
	return p
}

// tunnelWorks reports whether one host reaches another host's own end of the tunnel, which needs no forwarding.
func tunnelWorks(ctx context.Context, r *run, from, to string) bool {
	dial := func(ctx context.Context, address string) (net.Conn, error) { return r.Hosts.Dial(ctx, from, address) }
	for _, p := range health.Paths([]*corev1.Node{r.nodes[from], r.nodes[to]}, nil) {
		if p.From == from {
			return p.Try(ctx, dial, 0) == ""
		}
	}
	return false
}

func podRanges(c *config.Config) string {
	var ranges []string
	for _, prefix := range c.PodCIDRs() {
		ranges = append(ranges, prefix.String())
	}
	return strings.Join(ranges, " and ")
}

func allowForwarding(c *config.Config) string {
	return "let each host's firewall forward packets from and to " + podRanges(c) +
		", and check that net.ipv4.ip_forward is 1"
}

func tunnelAdvice(network config.Network) string {
	backend := network.Backend()
	advice := fmt.Sprintf("open port %d/udp between the hosts, in both directions, in each firewall and security group",
		backend.Port)
	if backend.Port == 8472 {
		option := "flannel_backend_port"
		if network.Plugin == config.Canal {
			option = "canal_" + option
		}
		advice += "\nVMware NSX drops 8472/udp: there, create the cluster again with another port in network.options." +
			option
	}
	return advice + "\n" + offloadAdvice(backend)
}

func offloadAdvice(backend config.Backend) string {
	return fmt.Sprintf("VMware's vmxnet3 can corrupt VXLAN's checksums: there, run on each host "+
		"`sudo ethtool -K flannel.%d tx-checksum-ip-generic off`", backend.VNI)
}
