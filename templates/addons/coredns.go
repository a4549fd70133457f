package addons

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/slipway-k8s/slipway/templates"
)

// Validation admits only domains, addresses and ranges to what is filled in here.
const (
	clusterZone = `.:53 {
    errors
    ready
    health {
        lameduck 5s
    }
    prometheus :9153
    kubernetes %s %s {
        pods insecure
        fallthrough in-addr.arpa ip6.arpa
    }
    forward . %s
    cache 30
    loadbalance
    loop
    reload
}
`
	stubZone = `%s:53 {
    errors
    forward . %s
    cache 30
}
`
)

func coreDNS(v Values) ([]templates.Object, error) {
	dns, kubelet := v.Config.DNS, v.Config.Services.Kubelet
	corefile := fmt.Sprintf(clusterZone, kubelet.ClusterDomain,
		cmp.Or(strings.Join(dns.ReverseCIDRs, " "), "in-addr.arpa ip6.arpa"), cmp.Or(strings.Join(dns.Upstream, " "),
			"/etc/resolv.conf"))
	for _, domain := range slices.Sorted(maps.Keys(dns.StubDomains)) {
		corefile += fmt.Sprintf(stubZone, domain, strings.Join(dns.StubDomains[domain], " "))
	}
	priorityClass := cmp.Or(dns.Options["coredns_priority_class_name"], "system-cluster-critical")
	return render("coredns.yaml", struct {
		pods
		Address, Corefile, Hash string
		Replicas                int
	}{
		v.place(v.Images.CoreDNS, priorityClass, "25%", dns.Placement),
		kubelet.ClusterDNSServer, corefile, hashOf(corefile), v.DNSReplicas,
	})
}
