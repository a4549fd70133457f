package addons

import (
	"net/netip"
	"strings"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/templates"
)

// A policyDaemonSet runs kube-router on some of the nodes.
type policyDaemonSet struct {
	pods
	Name string
	Args []string
}

func hasPolicyBesideFlannel(c *config.Config) bool {
	return c.Network.Plugin == config.Flannel && *c.Network.Policy
}

func (v Values) hasEdgePolicy() bool { return len(v.EdgeNodes) > 0 && v.Config.EnforcesPolicy() }

func kubeRouter(v Values) ([]templates.Object, error) {
	c := v.Config
	var daemonSets []policyDaemonSet
	if hasPolicyBesideFlannel(c) {
		daemonSets = append(daemonSets, policyDaemonSet{
			v.placeFlannel(v.Images.KubeRouter, "system-node-critical"),
			templates.PolicyDaemonSet, kubeRouterArgs(c, c.ServiceCIDRs()),
		})
	}
	if v.hasEdgePolicy() {
		// Offline sites would use up any smaller share, and so hold up the other sites.
		onEdge := config.Placement{NodeSelector: map[string]string{config.EdgeLabel: "true"}}
		placed := v.place(v.Images.KubeRouter, "system-node-critical", "100%", onEdge).tolerateAll()
		placed.Affinity = nil
		onlyIPv4 := c.ServiceCIDRs()[:1]
		daemonSets = append(daemonSets, policyDaemonSet{placed, templates.EdgePolicyDaemonSet, kubeRouterArgs(c, onlyIPv4)})
	}
	script, _ := manifests.ReadFile("kube-router.sh") // it is embedded
	return render("kube-router.yaml", struct {
		DaemonSets   []policyDaemonSet
		Script, Hash string
	}{daemonSets, string(script), hashOf(string(script))})
}

func kubeRouterArgs(c *config.Config, serviceRanges []netip.Prefix) []string {
	flags := map[string]string{
		"run-firewall": "true", "run-router": "false", "run-service-proxy": "false", "enable-cni": "false",
		"enable-ipv4":             "false",
		"service-node-port-range": c.Services.KubeAPI.ServiceNodePortRange,
	}
	var ranges []string
	for _, services := range serviceRanges {
		if services.Addr().Is4() {
			flags["enable-ipv4"] = "true"
		} else {
			flags["enable-ipv6"] = "true"
		}
		ranges = append(ranges, services.String())
	}
	flags["service-cluster-ip-range"] = strings.Join(ranges, ",")
	return args(flags, nil)
}
