package addons

import (
	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/templates"
)

// ProxyDir is where a pod of a [Proxy] has its files.
const ProxyDir = "/etc/api-address"

// A Proxy is the files of an HAProxy that balances between the API servers.
type Proxy struct {
	Config      string
	CAs, Client []byte
}

// apiAddress puts a proxy on each control-plane node, behind a Service that has the address.
// The Service cannot lead to the API servers themselves: a kubelet whose own API server is down cannot report that.
func apiAddress(v Values) ([]templates.Object, error) {
	address, proxy := v.Config.LoadBalancer.APIAddress, v.APIAddress
	onControlPlane := config.Placement{NodeSelector: map[string]string{"node-role.kubernetes.io/controlplane": "true"}}
	return render("api-address.yaml", struct {
		pods
		Proxy
		Address, Family, Dir, Hash string
	}{
		v.place(v.Images.APIProxy, "system-node-critical", "1", onControlPlane).tolerateAll(), proxy,
		address, familyOf(address), ProxyDir, hashOf(proxy.Config, string(proxy.CAs), string(proxy.Client)),
	})
}
