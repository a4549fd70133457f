package templates

import (
	"crypto/sha256"
	"fmt"

	"github.com/slipway-k8s/slipway/config"
)

type flannel struct {
	Image, Script, Stamp string
	Network              flannelNetwork
}

// flannelNetwork is Flannel's net-conf.json.
type flannelNetwork struct {
	EnableIPv4  bool
	Network     string `json:",omitempty"`
	EnableIPv6  bool
	IPv6Network string `json:",omitempty"`
	Backend     struct{ Type string }
}

// Hash changes with whatever Flannel reads only at start.
func (f flannel) Hash() string {
	return fmt.Sprintf("%.8x", sha256.Sum256(fmt.Append(nil, f.Script, f.Network)))
}

func flannelValues(v Values) flannel {
	script, _ := manifests.ReadFile("manifests/flannel.sh") // it is embedded
	f := flannel{Image: v.Images.Flannel, Script: string(script), Stamp: v.Stamp}
	f.Network.Backend.Type = "vxlan"
	for _, pods := range v.Config.PodCIDRs() {
		if pods.Addr().Is4() {
			f.Network.EnableIPv4, f.Network.Network = true, pods.String()
		} else {
			f.Network.EnableIPv6, f.Network.IPv6Network = true, pods.String()
		}
	}
	return f
}

type dns struct {
	Image, Address, Corefile, Stamp string
	Replicas                        int
	Tolerations                     []config.Taint
}

// The domain is the one thing filled in, and validation admits only a DNS name.
const corefile = `.:53 {
    errors
    ready
    health {
        lameduck 5s
    }
    prometheus :9153
    kubernetes %s in-addr.arpa ip6.arpa {
        pods insecure
        fallthrough in-addr.arpa ip6.arpa
    }
    forward . /etc/resolv.conf
    cache 30
    loadbalance
    loop
    reload
}
`

func dnsValues(v Values) dns {
	kubelet := v.Config.Services.Kubelet
	return dns{
		Image: v.Images.CoreDNS, Address: kubelet.ClusterDNSServer, Corefile: fmt.Sprintf(corefile, kubelet.ClusterDomain),
		Replicas: min(2, max(1, len(v.Config.NodesWith(config.Worker)))), Tolerations: v.DNSTolerations, Stamp: v.Stamp,
	}
}
