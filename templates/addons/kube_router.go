package addons

import (
	"strings"

	"github.com/slipway-k8s/slipway/templates"
)

func kubeRouter(v Values) ([]templates.Object, error) {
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
	script, _ := manifests.ReadFile("kube-router.sh") // it is embedded
	return render("kube-router.yaml", struct {
		pods
		Args         []string
		Script, Hash string
	}{
		v.placeFlannel(v.Images.KubeRouter, "system-node-critical"),
		args(flags, nil), string(script), hashOf(string(script)),
	})
}
