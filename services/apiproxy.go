package services

import (
	"fmt"
	"path"
	"strings"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/pki"
)

// Watches are idle for long, hence the timeouts. A server that fails its checks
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

func (h host) apiProxy() *builder {
	b := h.begin(APIProxy, h.images.APIProxy, "")
	// A folder of its own: the proxy has no need to see the node's keys.
	dir := path.Join(configDir, "api-proxy")
	id, client := b.pair(pki.APIProxy)
	b.Leaves = []Leaf{{ID: id, Paths: []string{b.hostPath(dir + "/client.pem")}}}
	var text strings.Builder
	fmt.Fprintf(&text, haproxyConfig, LocalAPI,
		b.liveFile(dir+"/ca.pem", h.PKI.Authorities[pki.KubernetesCA].Chains()),
		b.liveFile(dir+"/client.pem", client.Certificate+string(client.Key)))
	for _, n := range h.Config.NodesWith(config.ControlPlane) {
		// Validation admits only DNS names and IP addresses here.
		fmt.Fprintf(&text, "  server %q %q\n", n.Name, hostPort(n.InternalAddress, APIPort))
	}
	b.bindConfig(dir)
	b.Spec.Command = []string{"/usr/local/sbin/haproxy", "-W", "-db", "-f", b.liveFile(dir+"/haproxy.cfg", text.String())}
	b.Reload = "SIGUSR2"
	b.Ports = []int{APIPort}
	b.Probe = APIProbe()
	return b
}
