package addons

import (
	"cmp"
	"fmt"

	"github.com/slipway-k8s/slipway/templates"
)

// Validation admits only addresses to what is filled in here.
// Over TCP, no answer is lost to a race in connection tracking.
const cacheZone = `.:53 {
    errors
    bind %s
    health %[1]s:9254
    forward . %s {
        force_tcp
    }
    cache 30
}
`

func nodeLocalDNS(v Values) ([]templates.Object, error) {
	local := v.Config.DNS.NodeLocal
	corefile := fmt.Sprintf(cacheZone, local.Address, v.Config.Services.Kubelet.ClusterDNSServer)
	priorityClass := cmp.Or(local.PriorityClass, "system-node-critical")
	return render("node-local-dns.yaml", struct {
		pods
		Helper, Address, Corefile, Hash string
	}{
		v.place(v.Images.CoreDNS, priorityClass, "1", local.Placement).tolerateAll(),
		v.Images.Helper, local.Address, corefile, hashOf(corefile),
	})
}
