package addons

import (
	"cmp"
	"encoding/json"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/templates"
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

// ifaceFlag tells flanneld its interface. With no flag, flanneld takes the interface of the default route.
func (v Values) ifaceFlag() []string {
	if name := v.Config.Network.Iface(); name != "" || !v.TunnelOnDefaultRoute {
		return []string{"--iface=" + cmp.Or(name, "$(HOST_IP)")}
	}
	return nil
}

// placeFlannel places Flannel's or kube-router's pods: on every node that Canal does not run on.
func (v Values) placeFlannel(image, priorityClass string) pods {
	// Traffic flows while a pod is replaced, so many pods may be replaced at a time.
	placed := v.place(image, priorityClass, "25%", v.Config.Network.Placement).tolerateAll()
	if v.WasCanal {
		placed.Affinity = avoidEdgeNodes(corev1.NodeSelectorRequirement{
			Key: templates.CanalLabel, Operator: corev1.NodeSelectorOpDoesNotExist,
		})
	}
	return placed
}

// withBandwidthPlugin adds the plugin that enforces the pods' bandwidth annotations to a list of CNI plugins.
// RKE's Canal has that plugin.
func withBandwidthPlugin(plugins string) string {
	const last = `"capabilities": {"portMappings": true}`
	return strings.Replace(plugins, last, last+`}, {"type": "bandwidth", "capabilities": {"bandwidth": true}`, 1)
}

func flannel(v Values) ([]templates.Object, error) {
	network := v.Config.Network
	embedded, _ := manifests.ReadFile("flannel.sh") // it is embedded
	script := string(embedded)
	if v.Adopted && v.WasCanal {
		script = withBandwidthPlugin(script)
	}
	conf := netConf(v.Config)
	priorityClass := cmp.Or(network.Options["kube_flannel_priority_class_name"], "system-node-critical")
	return render("flannel.yaml", struct {
		pods
		Script, Network, Hash      string
		Args                       []string
		MTU                        string
		Adopted, WasCanal, SELinux bool
	}{
		v.placeFlannel(v.Images.Flannel, priorityClass),
		script, conf, hashOf(script, conf), append([]string{"--kube-subnet-mgr", "--ip-masq"}, v.ifaceFlag()...),
		strings.TrimPrefix(strconv.Itoa(network.MTU), "0"),
		v.Adopted, v.WasCanal, v.SELinux,
	})
}
