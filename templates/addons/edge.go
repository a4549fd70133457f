package addons

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"net/netip"
	"strconv"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/templates"
)

// An EdgeNode is what the add-ons know of an edge node.
type EdgeNode struct {
	Name    string
	Address netip.Addr
}

func edgeRange(c *config.Config) netip.Prefix {
	all, _ := netip.ParsePrefix(c.Network.EdgeCIDR) // it is valid if there is an edge node
	return all.Masked()
}

// edge keeps the pods of an offline edge node from being evicted, and lets the node's DNS server read what it needs.
func edge(v Values) ([]templates.Object, error) {
	all := edgeRange(v.Config)
	first := int64(binary.BigEndian.Uint32(all.Addr().AsSlice()))
	flag := cmp.Or(v.Config.Services.KubeAPI.ExtraArgs["default-unreachable-toleration-seconds"], "300")
	seconds, err := strconv.Atoi(flag)
	if err != nil {
		return nil, fmt.Errorf("default-unreachable-toleration-seconds under services.kube-api is no number: %w", err)
	}
	return render("edge.yaml", struct {
		First, End int64
		Seconds    int
	}{first, first + 1<<(32-all.Bits()), seconds})
}
