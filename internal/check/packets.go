package check

import (
	"context"
	"fmt"
	"strconv"
)

// checkPackets downloads a large file over each path that carries a small request, and compares the MTUs.
// It needs both: a path can lose large packets whatever the MTUs say, and TCP can hide an MTU that is too large.
func checkPackets(ctx context.Context, r *run, m mesh, found paths) Result {
	f := m.newFindings("full-size-packets")
	switch countNodes(m.pods) {
	case 0:
		return f.skipAll(noNetwork)
	case 1:
		return f.skipAll(oneNode)
	}
	var probes []podProbe
	for i, from := range m.pods {
		for _, to := range m.peersOf(i) {
			if found.broken(from, to) {
				f.skip("small packets do not pass on some of the paths", from.node.Name, to.node.Name)
			} else if found[path{from, to}] {
				probes = append(probes, downloads(from, to)...)
			}
		}
	}
	oversized := compareMTUs(ctx, r, f, m, found)
	outcomes := runProbes(ctx, r, f, probes, r.limits.network)
	var stalled []outcome
	for _, o := range onePerPair(failed(outcomes)) {
		if !oversized[o.from] && !oversized[o.to] {
			stalled = append(stalled, o)
		}
	}
	failEach(f, stalled, func(o outcome) Problem { return explainStall(ctx, r, o) })
	return f.result(len(outcomes), fmt.Sprintf("%s of %d KiB", counted(len(outcomes), "transfer"), largeBytes>>10))
}

func downloads(from, to *pod) []podProbe {
	var probes []podProbe
	for _, ip := range to.ips {
		probes = append(probes, podProbe{
			from: from, to: to, kind: downloadProbe,
			target: urlOf(ip, webPort) + "large", want: strconv.Itoa(largeBytes),
		})
	}
	return probes
}

func explainStall(ctx context.Context, r *run, o outcome) Problem {
	// The large packets travel in the answer.
	from, to := o.to.node.Name, o.from.node.Name
	p := Problem{
		From: from, To: to,
		Cause: fmt.Sprintf("the pods' MTU of %d is too large for the path from %s to %s: "+
			"small requests pass, and a large transfer stalls", o.from.mtu, from, to),
		Fix: lowerMTU(r.Config, "a lower value"),
	}
	if port := r.Config.Network.Backend().Port; port != 0 {
		p.Port = fmt.Sprintf("%d/udp", port)
	}
	largest, _ := measurePath(ctx, r, to, ipv4Of(o.to.ips...))
	if largest != 0 && largest < o.from.mtu {
		p.Cause += fmt.Sprintf("; packets of up to %d bytes pass", largest)
		p.Fix = lowerMTU(r.Config, strconv.Itoa(largest))
	} else if p.Port != "" {
		p.Fix += "\n" + offloadAdvice(r.Config.Network.Backend())
	}
	return p
}
