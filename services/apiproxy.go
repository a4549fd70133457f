package services

import (
	"fmt"
	"io"
	"net/netip"
	"path"
	"strings"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/pki"
)

// The timeouts are long because watches can be idle for a long time. A server that fails its checks
// has its connections cut: a host that lost power would never close them.
const haproxyConfig = `global
  maxconn 4000
  log stdout format raw local0 notice
  hard-stop-after 1h
defaults
  mode tcp
  log global
  option redispatch 1
  retries 3
  timeout connect 2s
  timeout check 5s
  timeout client 24h
  timeout server 24h
listen api
  bind %s
  balance leastconn
  option httpchk GET /readyz
  default-server check check-ssl verify required verifyhost kubernetes ca-file %q crt %q
  default-server inter 1s fall 3 rise 2 on-marked-down shutdown-sessions init-addr libc,none
`

// An agent dials until it is connected to every server, so each server must get its turn.
const haproxyTunnel = `listen konnectivity
  bind 127.0.0.1:%d
  balance roundrobin
  default-server check inter 2s fall 3 rise 1 on-marked-down shutdown-sessions init-addr libc,none
`

// haproxyEdge lets an edge node's pods reach the API. The node may not have its address yet, at a boot.
const haproxyEdge = "  bind %s transparent\n"

const haproxyResolver = `resolvers site
  nameserver edge-dns %s
  timeout resolve 5s
`

func (h host) apiProxy() *builder {
	b := h.begin(APIProxy, h.images.APIProxy, "")
	// A folder of its own: the proxy has no need to see the node's keys.
	dir := path.Join(configDir, "api-proxy")
	ca, client := b.proxyFiles(dir)
	var text strings.Builder
	fmt.Fprintf(&text, haproxyConfig, LocalAPI, ca, client)
	api, tunnel := h.ControlPlaneFrom(h.node)
	listServers(&text, api)
	if h.node.Edge {
		fmt.Fprintf(&text, haproxyEdge, hostPort(EdgeAddress(h.facts.EdgePods).String(), APIPort))
		listNamesAgain(&text, api)
	}
	b.Ports = []int{APIPort}
	if port := h.Config.Konnectivity.Port; runsAgent(h.Config, h.node) {
		fmt.Fprintf(&text, haproxyTunnel, port)
		listServers(&text, tunnel)
		b.Ports = append(b.Ports, port)
	}
	if h.node.Edge {
		listNamesAgain(&text, tunnel)
		fmt.Fprintf(&text, haproxyResolver, hostPort(EdgeAddress(h.facts.EdgePods).String(), h.edgeDNSPort()))
	}
	b.bindConfig(dir)
	b.Spec.Command = []string{
		"/usr/local/sbin/haproxy", "-W", "-db", "-f", b.liveFile(dir+"/haproxy.cfg", text.String()),
	}
	b.Reload = "SIGUSR2"
	b.Probe = APIProbe()
	return b
}

// APIAddressProxy returns the configuration of the pods behind load_balancer.api_address, which balance as a worker's
// proxy does. Each pod has ca.pem and client.pem in a folder.
func APIAddressProxy(address string, servers []string, dir string) string {
	var text strings.Builder
	fmt.Fprintf(&text, haproxyConfig, fmt.Sprint(haproxyWildcard(address), ":", APIPort), dir+"/ca.pem", dir+"/client.pem")
	var api []string
	for _, server := range servers {
		api = append(api, hostPort(server, APIPort))
	}
	listServers(&text, api)
	return text.String()
}

// haproxyWildcard is every address of the IP family that an address has.
func haproxyWildcard(address string) string {
	if strings.Contains(address, ":") {
		return "::"
	}
	return ""
}

func (b *builder) proxyFiles(dir string) (ca, client string) {
	id, pair := b.pair(pki.APIProxy)
	b.Leaves = []Leaf{{ID: id, Paths: []string{b.hostPath(dir + "/client.pem")}}}
	ca = b.liveFile(dir+"/ca.pem", b.host.PKI.Authorities[pki.KubernetesCA].Chains())
	client = b.liveFile(dir+"/client.pem", pair.Certificate+string(pair.Key))
	return ca, client
}

// AddressFrom is where one node reaches another. An edge node is outside the hosts' own network.
func AddressFrom(from, to config.Node) string {
	if from.Edge {
		return to.Address
	}
	return to.InternalAddress
}

// ControlPlaneFrom lists where a node finds the API servers, and the Konnectivity servers.
func (c Cluster) ControlPlaneFrom(from config.Node) (api, tunnel []string) {
	if e := c.Endpoint; e.Exists() {
		return []string{hostPort(e.Address, e.APIPort)}, []string{hostPort(e.Address, e.TunnelPort)}
	}
	for _, n := range c.Config.NodesWith(config.ControlPlane) {
		api = append(api, hostPort(AddressFrom(from, n), APIPort))
		tunnel = append(tunnel, hostPort(AddressFrom(from, n), c.Config.Konnectivity.Port))
	}
	return api, tunnel
}

// Only names and addresses get here, and they are quoted.
func listServers(to io.Writer, addresses []string) {
	for _, address := range addresses {
		fmt.Fprintf(to, "  server %q %q\n", strings.Trim(strings.ReplaceAll(address, "]", ""), "["), address)
	}
}

// listNamesAgain adds each server that has a name a second time, to be looked up while the proxy runs.
// The first entry is looked up only at the start, also in /etc/hosts, and has no address after a boot with no link.
func listNamesAgain(to io.Writer, addresses []string) {
	for _, address := range addresses {
		if _, err := netip.ParseAddrPort(address); err != nil {
			fmt.Fprintf(to, "  server %q %q resolvers site resolve-prefer ipv4 init-addr none\n", address+"-dns", address)
		}
	}
}
