package check

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/internal/observe"
)

// vxlanHeaders is what VXLAN adds to a packet, over IPv4.
const vxlanHeaders = 50

// An mtuLimit is the largest packet of a pod that one host can send to another host's pods.
type mtuLimit struct {
	from, to string
	// device is the one that sets the limit.
	device Device
	bytes  int
}

// ipv4Of is empty if there is no IPv4 address.
func ipv4Of(addresses ...string) string {
	for _, address := range addresses {
		if !strings.Contains(address, ":") {
			return address
		}
	}
	return ""
}

func lowerMTU(c *config.Config, value string) string {
	if c.Network.Plugin == config.None {
		return "set the MTU of your pod network to " + value + ", and create the pods again"
	}
	return "set network.mtu to " + value + " in cluster.yml, run `slipway up`, and create the pods again"
}

// compareMTUs reports and returns the pods whose MTU does not fit the devices of the hosts that they connect to.
func compareMTUs(ctx context.Context, r *run, f *findings, m mesh, found paths) map[*pod]bool {
	// Another pod network may limit packets in ways that the devices do not show.
	if r.Config.Network.Plugin == config.None {
		f.skip("network.plugin is none, so the pods' MTU was not compared with the hosts'")
		return nil
	}
	limits, errs := make([]map[*pod]mtuLimit, len(m.pods)), make([]error, len(m.pods))
	observe.Each(m.pods, r.Parallel, func(i int, from *pod) {
		peers := slices.DeleteFunc(m.peersOf(i), func(to *pod) bool { return !found.connect(from, to) })
		limits[i], errs[i] = readLimits(ctx, r, from, peers)
	})
	// A packet must fit the devices at both ends of a path.
	tightest := map[*pod]mtuLimit{}
	for i, from := range m.pods {
		if errs[i] != nil {
			f.failWith(errs[i])
		}
		for _, to := range m.peersOf(i) {
			limit, known := limits[i][to]
			for _, end := range []*pod{from, to} {
				if known && limit.bytes < cmp.Or(tightest[end].bytes, end.mtu) {
					tightest[end] = limit
				}
			}
		}
	}
	return reportOversized(r, f, m, tightest)
}

func reportOversized(r *run, f *findings, m mesh, tightest map[*pod]mtuLimit) map[*pod]bool {
	var fitting int
	for _, limit := range tightest {
		if fitting == 0 || limit.bytes < fitting {
			fitting = limit.bytes
		}
	}
	oversized := map[*pod]bool{}
	for _, p := range m.pods {
		limit, found := tightest[p]
		if !found {
			continue
		}
		oversized[p] = true
		f.fail(Problem{
			From: limit.from, To: limit.to, Fix: lowerMTU(r.Config, strconv.Itoa(fitting)),
			Cause: fmt.Sprintf("the MTU of pods on %s is too large: it is %d, and %d fits between %s and %s "+
				"(%s on %[4]s has the MTU %[7]d)",
				p.node.Name, p.mtu, limit.bytes, limit.from, limit.to, limit.device.Name, limit.device.MTU),
		})
	}
	return oversized
}

// readLimits asks a pod's host which devices lead to each peer, and to that peer's host. It knows only IPv4.
func readLimits(ctx context.Context, r *run, from *pod, peers []*pod) (map[*pod]mtuLimit, error) {
	var addresses []string
	var asked []*pod
	for _, to := range peers {
		podIP, hostIP := ipv4Of(to.ips...), ipv4Of(addressOf(r.nodes[to.node.Name]))
		if podIP != "" && hostIP != "" {
			addresses, asked = append(addresses, podIP, hostIP), append(asked, to)
		}
	}
	if len(asked) == 0 {
		return nil, nil
	}
	devices, err := r.Hosts.Devices(ctx, from.node.Name, addresses...)
	if err != nil {
		return nil, err
	}
	limits := map[*pod]mtuLimit{}
	for i, to := range asked {
		toPod, toHost := devices[2*i], devices[2*i+1]
		limit := mtuLimit{from: from.node.Name, to: to.node.Name, device: toPod, bytes: toPod.MTU}
		// With an interface of its own, the tunnel does not use the device that leads to the node's address.
		tunnelsOverHost := r.Config.Network.Backend().Port != 0 && r.Config.Network.Iface() == ""
		if tunnelsOverHost && toHost.MTU-vxlanHeaders < limit.bytes {
			limit.device, limit.bytes = toHost, toHost.MTU-vxlanHeaders
		}
		limits[to] = limit
	}
	return limits, nil
}

// measurePath finds by ping the largest packet that passes from a host to an address, and the device that it leaves by.
// The size is 0 if it cannot be measured.
func measurePath(ctx context.Context, r *run, host, address string) (int, Device) {
	if address == "" {
		return 0, Device{}
	}
	devices, err := r.Hosts.Devices(ctx, host, address)
	if err != nil {
		r.Log.Debug(err)
		return 0, Device{}
	}
	largest, err := r.Hosts.LargestPacket(ctx, host, address, devices[0].MTU)
	if err != nil {
		r.Log.Debug(err)
		return 0, Device{}
	}
	return largest, devices[0]
}

// orHostMTU returns the problem of a kubelet that does not answer, or else its cause: the network between the hosts
// loses full-size packets, which stalls the kubelet's own connections.
func orHostMTU(ctx context.Context, r *run, n config.Node, p Problem) Problem {
	others := slices.DeleteFunc(apiHosts(r), func(name string) bool { return name == n.Name })
	if len(others) == 0 || n.Edge {
		return p
	}
	from := others[0]
	largest, device := measurePath(ctx, r, from, ipv4Of(addressOf(r.nodes[n.Name])))
	if largest == 0 || largest >= device.MTU {
		return p
	}
	return Problem{
		From: from, To: n.Name,
		Cause: fmt.Sprintf("the hosts' MTU is too large: %s on %s has %d, "+
			"and only packets of up to %d bytes reach %s\n%s",
			device.Name, from, device.MTU, largest, n.Name, p.Cause),
		Fix: fmt.Sprintf("give the hosts' interfaces an MTU of %d, or raise the MTU of the network between them",
			largest),
	}
}
