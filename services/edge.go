package services

import (
	_ "embed"
	"fmt"
	"net/netip"
	"path"
	"strconv"

	"github.com/slipway-k8s/slipway/docker"
	"github.com/slipway-k8s/slipway/pki"
)

// EdgeAddress is the address by which the cluster knows an edge node: the first of its pods' range.
// Unlike the host's own address, it is unique, and stays the same when the node moves to another site.
func EdgeAddress(pods netip.Prefix) netip.Addr { return pods.Addr().Next() }

// StaticServiceRange has the addresses of the static pods' Services. Each edge node has the whole range to itself.
func StaticServiceRange() netip.Prefix { return netip.MustParsePrefix("169.254.44.0/24") }

// edgeDNSDir has the part of the DNS server's configuration that follows the host's own DNS servers.
const edgeDNSDir = RunDir + "/dns"

// edgeDNSPort is one of the ports of a Konnectivity server, which an edge node does not run.
// Another program at the site may have port 53.
func (h host) edgeDNSPort() int { return h.Config.Konnectivity.LocalPort }

//go:embed scripts/edge-network.sh
var edgeNetworkScript string

// edgeNetwork gives the node its address, and leads the pods' traffic for the API and for DNS to the node itself.
func (h host) edgeNetwork() *builder {
	b, own := h.begin(EdgeNetwork, h.images.Helper, ""), EdgeAddress(h.facts.EdgePods)
	apiService := h.Config.ServiceCIDRs()[0].Addr().Next()
	b.Spec.Privileged, b.Spec.Abrupt = true, true
	b.Spec.Command = docker.ScriptCommand(edgeNetworkScript,
		own.String(), StaticServiceRange().String(), apiService.String(), strconv.Itoa(APIPort),
		h.Config.Services.Kubelet.ClusterDNSServer, strconv.Itoa(h.edgeDNSPort()), edgeDNSDir)
	b.Probe = Probe{Command: []string{"/bin/cat", "/dev/shm/state"}, Expect: "in place"}
	return b
}

// After a boot with no link, the kubernetes plugin would fail every query. Some resolvers then give up, and do not try
// the next domain of their search list. So an empty zone answers "no such name" in its place.
const edgeCorefile = `.:%[1]d {
    bind %[2]s
    errors
    health 127.0.0.1:%[3]d
    reload 5s
    hosts %[5]s {
        ttl 5
        fallthrough
    }
    kubernetes %[4]s {
        kubeconfig %[6]s
        pods insecure
        fallthrough
    }
    file %[7]s %[4]s
    import %[8]s/*.conf
}
`

const emptyZone = "@ 5 IN SOA ns hostmaster 1 7200 1800 86400 5\n"

// edgeDNS stands in for cluster DNS, which an edge node's pods cannot reach.
func (h host) edgeDNS() *builder {
	b, port := h.begin(EdgeDNS, h.images.CoreDNS, ""), h.edgeDNSPort()
	dir := path.Join(configDir, EdgeDNS)
	names, zone := b.liveFile(dir+"/names", h.facts.StaticNames), b.file(dir+"/empty.zone", emptyZone)
	corefile := fmt.Sprintf(edgeCorefile, port, EdgeAddress(h.facts.EdgePods), port+1,
		h.Config.Services.Kubelet.ClusterDomain, names, b.kubeconfig(pki.KubeProxy), zone, edgeDNSDir)
	b.Spec.Command = []string{"/coredns", "-conf", b.file(dir+"/Corefile", corefile)}
	b.bindConfig(configDir)
	b.Spec.Binds = append(b.Spec.Binds, edgeDNSDir+":"+edgeDNSDir+":ro")
	b.Ports = []int{port, port + 1}
	b.Probe = Probe{URL: "http://" + hostPort("127.0.0.1", port+1) + "/health"}
	return b
}

// CarriesTunnel reports whether an edge node's tunnel ends when a component stops.
func CarriesTunnel(component string) bool { return component == TunnelAgent || component == APIProxy }
