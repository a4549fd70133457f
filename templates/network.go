package templates

import (
	"cmp"
	"encoding/json"
	"strconv"
	"strings"

	"github.com/slipway-k8s/slipway/config"
)

// flannelNetwork is Flannel's net-conf.json.
type flannelNetwork struct {
	EnableIPv4  bool
	Network     string `json:",omitempty"`
	EnableIPv6  bool
	IPv6Network string `json:",omitempty"`
	Backend     struct {
		Type           string
		Port, VNI, MTU int `json:",omitempty"`
	}
}

func netConf(c *config.Config) string {
	var n flannelNetwork
	backend := c.Network.Backend()
	n.Backend.Type, n.Backend.Port, n.Backend.VNI = backend.Type, backend.Port, backend.VNI
	if c.Network.MTU != 0 && backend.Type == "vxlan" {
		n.Backend.MTU = c.Network.MTU + 50 // Flannel takes VXLAN's header off again
	}
	for _, pods := range c.PodCIDRs() {
		if pods.Addr().Is4() {
			n.EnableIPv4, n.Network = true, pods.String()
		} else {
			n.EnableIPv6, n.IPv6Network = true, pods.String()
		}
	}
	encoded, _ := json.Marshal(n) // every field encodes
	return string(encoded)
}

func flannel(v Values) ([]Object, error) {
	network := v.Config.Network
	script, _ := manifests.ReadFile("manifests/flannel.sh") // it is embedded
	conf := netConf(v.Config)
	priorityClass := cmp.Or(network.Options["kube_flannel_priority_class_name"], "system-node-critical")
	return render("flannel.yaml", struct {
		pods
		Script, Network, Hash, Iface, MTU string
		Adopted, SELinux                  bool
	}{
		// Traffic flows while a pod is replaced, so many pods may be replaced at a time.
		v.place(v.Images.Flannel, priorityClass, "25%", network.Placement).tolerateAll(),
		string(script), conf, hashOf(string(script), conf), "--iface=" + cmp.Or(network.Iface(), "$(HOST_IP)"),
		strings.TrimPrefix(strconv.Itoa(network.MTU), "0"),
		v.Adopted, v.SELinux,
	})
}

func kubeRouter(v Values) ([]Object, error) {
	c := v.Config
	flags := map[string]string{
		"run-firewall": "true", "run-router": "false", "run-service-proxy": "false", "enable-cni": "false",
		"enable-ipv4":             "false",
		"service-node-port-range": c.Services.KubeAPI.ServiceNodePortRange,
	}
	var ranges []string
	for _, services := range c.ServiceCIDRs() {
		if services.Addr().Is4() {
			flags["enable-ipv4"] = "true"
		} else {
			flags["enable-ipv6"] = "true"
		}
		ranges = append(ranges, services.String())
	}
	flags["service-cluster-ip-range"] = strings.Join(ranges, ",")
	script, _ := manifests.ReadFile("manifests/kube-router.sh") // it is embedded
	return render("kube-router.yaml", struct {
		pods
		Args         []string
		Script, Hash string
	}{
		v.place(v.Images.KubeRouter, "system-node-critical", "25%", c.Network.Placement).tolerateAll(),
		args(flags, nil), string(script), hashOf(string(script)),
	})
}
