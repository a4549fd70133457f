package preflight

import (
	"encoding/json"
	"fmt"
	"strings"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/internal/phase"
	"github.com/slipway-k8s/slipway/internal/plan"
)

// checkResolver refuses a host on which CoreDNS would forward queries to itself, or to no server.
func checkResolver(_ *plan.Builder, in phase.Input, n config.Node) error {
	h := in.Host(n.Name)
	file, usable := h.PodResolvConf()
	if usable || !mayRunCoreDNS(in, n) || namesDNSServers(in.Config.For(n)) {
		return nil
	}
	cause := file + " names no DNS server"
	if servers := h.Facts.Nameservers[file]; len(servers) > 0 {
		cause = fmt.Sprintf("%s names a DNS server on the host's loopback (%s), which pods cannot reach",
			file, strings.Join(servers, ", "))
	}
	return fmt.Errorf("%s, so CoreDNS would keep exiting\n"+
		"list your network's DNS servers in dns.upstreamnameservers in cluster.yml", cause)
}

func mayRunCoreDNS(in phase.Input, n config.Node) bool {
	if n.Edge || in.Config.DNS.Provider == config.None || in.State.Rehearsal {
		return false
	}
	hasWorkers := len(phase.Nodes(in.Desired.Nodes).Edge(false).With(config.Worker)) > 0
	return n.Is(config.Worker) || !hasWorkers || len(in.Config.DNS.Tolerations) > 0
}

// namesDNSServers reports whether cluster.yml gives CoreDNS other servers than the host's.
func namesDNSServers(c *config.Config) bool {
	kubelet := c.Services.Kubelet
	var fields struct {
		ResolvConf string `json:"resolvConf"`
	}
	inConfig := json.Unmarshal([]byte(kubelet.Config), &fields) == nil && fields.ResolvConf != ""
	return inConfig || len(c.DNS.Upstream) > 0 || kubelet.ExtraArgs["resolv-conf"] != ""
}
