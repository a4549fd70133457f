package kernel_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/slipway-k8s/slipway/internal/kernel"
	"github.com/slipway-k8s/slipway/test/phasetest"
)

func TestANodeNeedsOnlyTheModulesOfItsNetwork(t *testing.T) {
	for more, want := range map[string]string{
		"":                         "vxlan ip_set xt_set",
		"network: {policy: false}": "vxlan",
		"network: {plugin: none}":  "",
		"network: {options: {flannel_backend_type: host-gw}}": "ip_set xt_set",
	} {
		c := phasetest.Config(t, "ecw", more)
		var names []string
		for _, module := range kernel.Modules(c, c.Nodes[0]) {
			names = append(names, module.Name)
		}
		_, optional, found := strings.Cut(strings.Join(names, " "), "xt_statistic")
		if !found || strings.TrimSpace(optional) != want {
			t.Errorf("%q: got %q", more, names)
		}
	}
}

func TestOnlyAnIPv6ClusterFiltersIPv6OnBridges(t *testing.T) {
	const dualStack = "services: {kube-api: {service_cluster_ip_range: '10.43.0.0/16,fd43::/112'}, " +
		"kube-controller: {cluster_cidr: '10.42.0.0/16,fd42::/56'}}"
	for more, want := range map[string]bool{"": false, dualStack: true} {
		got := fmt.Sprint(kernel.Sysctls(phasetest.Config(t, "ecw", more)))
		if strings.Contains(got, "net.bridge.bridge-nf-call-ip6tables=1") != want {
			t.Errorf("%q: got %s", more, got)
		}
	}
}
