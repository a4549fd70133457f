package hosts

import (
	"context"
	_ "embed"
	"fmt"
	"strings"
)

//go:embed scripts/neighbours.sh
var neighboursScript string

// A Neighbour is a machine that answers for an IP address on one of a host's own networks.
type Neighbour struct {
	IP   string
	Link string // its MAC address
}

// Neighbours asks the host's networks who has some addresses. Even a machine that drops every packet answers this.
func (h *Host) Neighbours(ctx context.Context, addresses ...string) ([]Neighbour, error) {
	out, err := h.Docker.Script(ctx, neighboursScript, addresses...)
	if err != nil {
		return nil, fmt.Errorf("ask the network for its addresses: %w", err)
	}
	var found []Neighbour
	for line := range strings.Lines(out) {
		if ip, link, answered := strings.Cut(strings.TrimSpace(line), " "); answered {
			found = append(found, Neighbour{ip, link})
		}
	}
	return found, nil
}

// LinkAddresses lists the MAC addresses of the host's interfaces.
func (h *Host) LinkAddresses(ctx context.Context) ([]string, error) {
	out, err := h.Docker.Script(ctx, `ip -o link | sed -n 's#.*link/ether \([^ ]*\).*#\1#p'`)
	if err != nil {
		return nil, fmt.Errorf("list the host's interfaces: %w", err)
	}
	return strings.Fields(out), nil
}
