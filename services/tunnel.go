package services

import (
	"net/url"
	"path"
	"strconv"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/pki"
)

// TunnelDir holds the socket between an API server and its Konnectivity server.
const TunnelDir = RunDir + "/konnectivity"

// TunnelSocket is where a Konnectivity server takes requests for connections.
const TunnelSocket = TunnelDir + "/server.sock"

// runsAgent is true of a control-plane host too. Its agent serves only its own API server,
// which therefore reaches every node except the edge nodes as it would without a tunnel.
func runsAgent(c *config.Config, n config.Node) bool {
	return c.ReachedByTunnel(n) || n.Is(config.ControlPlane) && c.Tunnels()
}

func (h host) tunnelServer() *builder {
	b, ports := h.begin(TunnelServer, h.images.KonnectivityServer, "konnectivity"), h.Config.Konnectivity
	f := flags{
		"mode": "grpc", "uds-name": TunnelSocket, "server-port": "0", "agent-port": strconv.Itoa(ports.Port),
		"health-bind-address": "127.0.0.1", "health-port": strconv.Itoa(ports.LocalPort),
		"admin-bind-address": "127.0.0.1", "admin-port": strconv.Itoa(ports.LocalPort + 1),
		"cluster-ca-cert": b.trust(pki.FrontProxyCA), "tls-min-version": "VersionTLS13",
		// The strategy "default" would send traffic with no matching agent to any agent, even an edge node's.
		"proxy-strategies": "destHost,defaultRoute",
		"server-count":     strconv.Itoa(len(h.Config.NodesWith(config.ControlPlane))),
		// Until a dead agent is noticed, it gets its node's traffic.
		"keepalive-time": "15s", "backend-dial-timeout": "10s",
	}
	f["cluster-cert"], f["cluster-key"] = b.leafAs(pki.TunnelServer, b.file)
	b.Spec.Binds, b.Spec.Abrupt = []string{TunnelDir + ":" + TunnelDir}, true
	b.bindConfig(configDir)
	b.run([]string{"/proxy-server"}, f, config.Service{})
	b.serves(pki.TunnelServer, ports.Port, config.Service{})
	b.Ports = []int{ports.Port, ports.LocalPort, ports.LocalPort + 1}
	b.Probe = Probe{URL: "http://" + hostPort("127.0.0.1", ports.LocalPort) + "/healthz"}
	return b
}

func (h host) tunnelAgent() *builder {
	b, ports := h.begin(TunnelAgent, h.images.KonnectivityAgent, "konnectivity"), h.Config.Konnectivity
	health := ports.LocalPort + 2
	f := flags{
		"proxy-server-host": "127.0.0.1", "proxy-server-port": strconv.Itoa(ports.Port),
		"health-server-host": "127.0.0.1", "health-server-port": strconv.Itoa(health),
		"admin-bind-address": "127.0.0.1", "admin-server-port": strconv.Itoa(health + 1),
		"agent-id": h.node.Name, "agent-identifiers": h.destinations().Encode(), "ca-cert": b.trust(pki.FrontProxyCA),
		// The servers hang up on an agent that pings more than every 30 seconds.
		"keepalive-time": "35s", "sync-interval": "1s", "sync-interval-cap": "5s",
		// A hosted API server's successor starts beside it, and must find agents before the old server stops.
		"sync-forever": strconv.FormatBool(h.Config.TunnelsAllNodes() && !h.node.Edge),
	}
	f["agent-cert"], f["agent-key"] = b.leafAs(pki.TunnelAgent, b.file)
	b.Spec.Abrupt = true
	b.bindConfig(configDir)
	b.run([]string{"/proxy-agent"}, f, config.Service{})
	b.Ports = []int{health, health + 1}
	b.Probe = Probe{URL: "http://" + hostPort("127.0.0.1", health) + "/readyz"}
	return b
}

// destinations lists the addresses whose traffic an agent asks for.
func (h host) destinations() url.Values {
	if h.node.Is(config.ControlPlane) {
		return url.Values{"default-route": {"true"}}
	}
	all := url.Values{"host": {h.node.Name}}
	if h.node.Edge {
		// The node's own address is among these. The server matches no ranges.
		for ip := h.facts.EdgePods.Addr(); h.facts.EdgePods.Contains(ip); ip = ip.Next() {
			all.Add("ipv4", ip.String())
		}
		return all
	}
	for _, ip := range nodeIPs(h.Config, h.facts) {
		family := "ipv6"
		if ip.Is4() {
			family = "ipv4"
		}
		all.Add(family, ip.String())
	}
	all.Set("default-route", "true")
	return all
}

// egress sends an API server's traffic for nodes, pods and Services through the tunnel.
func (b *builder) egress(f flags) {
	if !b.host.Config.Tunnels() {
		return
	}
	f["egress-selector-config-file"] = b.file(path.Join(configDir, "egress.yaml"), b.typed(
		`{"egressSelections": [{"name": "cluster", "connection": {"proxyProtocol": "GRPC", `+
			`"transport": {"uds": {"udsName": "`+TunnelSocket+`"}}}}]}`,
		"apiserver.k8s.io/v1beta1", "EgressSelectorConfiguration")+"\n")
	// A pod's address tells which agent to take, and a Service's does not.
	f["enable-aggregator-routing"] = "true"
	b.Spec.Binds = append(b.Spec.Binds, TunnelDir+":"+TunnelDir)
}
