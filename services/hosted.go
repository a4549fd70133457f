package services

import (
	"cmp"
	"fmt"
	"path"
	"strconv"
	"strings"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/pki"
)

// An Endpoint is where a hosted control plane is reached from outside its host cluster. It is zero until that is known.
type Endpoint struct {
	Address string `json:"address"`        // an IP address
	Name    string `json:"name,omitempty"` // the load balancer's, if it has one
	// APIPort is also the API server's own.
	APIPort    int `json:"apiPort"`
	TunnelPort int `json:"tunnelPort"`
}

// Host is the name, or else the address.
func (e Endpoint) Host() string { return cmp.Or(e.Name, e.Address) }

// Exists is false if nodes reach the API servers' own hosts, and while the Service has no address yet.
func (e Endpoint) Exists() bool { return e != Endpoint{} }

// hostedCertificates lists the certificates that only a hosted control plane has.
func hostedCertificates(c *config.Config, apiNames []string, e Endpoint) []pki.Row {
	if c.Hosted == nil {
		return nil
	}
	return pki.HostedRows(append(apiNames, inHostCluster(c, APIServer), e.Name, e.Address), MemberName(c, "*"))
}

// PodName is a placeholder, in a hosted component's command, for the name of its pod.
const PodName = "$(POD_NAME)"

// PodToolsDir lasts as long as a member's pod, and has the programs that its containers share.
const PodToolsDir = "/tools"

// ConfigDir holds all the files of a hosted component.
const ConfigDir = configDir

// inHostCluster is the DNS name of one of a hosted control plane's Services.
func inHostCluster(c *config.Config, service string) string {
	return service + "." + c.Hosted.Namespace + ".svc"
}

// MemberPod names the pod, and the member, with an index in a hosted etcd.
func MemberPod(i int) string { return Etcd + "-" + strconv.Itoa(i) }

// MemberName is the DNS name of a hosted member's pod.
func MemberName(c *config.Config, pod string) string { return pod + "." + inHostCluster(c, Etcd) }

// MemberURL is [PeerURL] for a hosted member.
func MemberURL(c *config.Config, pod string) string {
	return PeerURL(config.Node{InternalAddress: MemberName(c, pod)})
}

// Hosted returns the components of a hosted control plane: those of a host with the same roles, and a few other flags.
func (c Cluster) Hosted() ([]Component, error) {
	hosted := c.Config.Hosted
	var members []string
	for i := range hosted.Etcd.Replicas {
		members = append(members, clientURL(config.Node{InternalAddress: MemberName(c.Config, MemberPod(i))}))
	}
	h := host{
		Cluster: c, images: c.Config.Images(c.Version),
		node: config.Node{Name: "the host cluster", InternalAddress: MemberName(c.Config, PodName)},
		inPod: map[string]flags{
			Etcd: {
				"name": PodName, "listen-metrics-urls": "http://" + hostPort(anywhere, EtcdMetricsPort),
				// A member checks a peer's address against any names in its certificate, and pods' addresses change.
				"peer-client-cert-file": sslPath(pki.EtcdClient + ".pem"),
				"peer-client-key-file":  sslPath(pki.EtcdClient + "-key.pem"),
			},
			APIServer: {
				"etcd-servers": strings.Join(members, ","), "secure-port": strconv.Itoa(c.Endpoint.APIPort),
				"advertise-address": c.Endpoint.Address,
				// The replicas share one address, which each would take out of the kubernetes Service as it stops.
				"endpoint-reconciler-type": "none",
				"shutdown-delay-duration":  "5s",
			},
			TunnelServer:      {"server-count": strconv.Itoa(hosted.Replicas), "health-bind-address": anywhere},
			ControllerManager: {"bind-address": anywhere},
			Scheduler:         {"bind-address": anywhere},
		},
	}
	if *c.Config.Services.KubeAPI.AuditLog.Enabled {
		h.inPod[APIServer]["audit-log-path"] = "-"
	}
	etcd := h.etcd()
	etcd.leaf(pki.EtcdClient)
	builders := []*builder{etcd, h.apiServer(), h.tunnelServer(), h.healthProxy(), h.controllerManager(), h.scheduler()}
	if c.Config.Services.Etcd.Schedule() > 0 {
		builders = append(builders, h.snapshots())
	}
	return finish(builders...)
}

const healthProxyConfig = `global
  maxconn 100
defaults
  mode http
  timeout connect 2s
  timeout client 10s
  timeout server 10s
listen health
  bind %s:%d
  http-request deny unless METH_GET { path /readyz /livez }
  server api 127.0.0.1:%d ssl verify required verifyhost kubernetes ca-file %q crt %q
`

// Whoever may forward a pod's port can connect here. The socket leads to every node and pod, so it takes a key as well.
const tunnelDoorConfig = `listen tunnel
  mode tcp
  timeout client 24h
  timeout server 24h
  bind 127.0.0.1:%d ssl crt %q ca-file %q verify required ssl-min-ver TLSv1.3
  tcp-request session reject unless { ssl_c_s_dn(CN) -m str %s }
  server konnectivity unix@%s
`

// TunnelDoorPort is where a run asks a hosted Konnectivity server for connections. It is one of an agent's ports, and
// the pod has no agent.
func TunnelDoorPort(c *config.Config) int { return c.Konnectivity.LocalPort + 2 }

// tunnelDoor returns the part of the proxy's configuration that leads to the Konnectivity server's socket.
func (b *builder) tunnelDoor(dir string) string {
	_, pair := b.pair(pki.TunnelServer)
	server := b.liveFile(dir+"/tunnel.pem", pair.Certificate+string(pair.Key))
	ca := b.liveFile(dir+"/tunnel-ca.pem", b.host.PKI.Authorities[pki.FrontProxyCA].Chains())
	return fmt.Sprintf(tunnelDoorConfig, TunnelDoorPort(b.host.Config), server, ca, pki.FrontProxyClient, TunnelSocket)
}

// healthProxy checks an API server's health on behalf of the kubelet, which has no credential, so that anonymous access
// can stay off. It also lets a run into the tunnel.
func (h host) healthProxy() *builder {
	b, dir := h.begin(APIProxy, h.images.APIProxy, ""), path.Join(configDir, "api-proxy")
	ca, client := b.proxyFiles(dir)
	text := fmt.Sprintf(healthProxyConfig, haproxyWildcard(h.Endpoint.Address), config.HostedHealthPort, h.Endpoint.APIPort, ca, client)
	text += b.tunnelDoor(dir)
	b.Spec.Command = []string{"/usr/local/sbin/haproxy", "-W", "-db", "-f", b.liveFile(dir+"/haproxy.cfg", text)}
	return b
}
