package actual

import (
	"maps"
	"slices"

	networkingv1 "k8s.io/api/networking/v1"

	"github.com/slipway-k8s/slipway/internal/state"
	"github.com/slipway-k8s/slipway/services"
	"github.com/slipway-k8s/slipway/templates"
)

// Adoption is what was observed of a cluster that another tool made. Package adopt fills it in.
type Adoption struct {
	StateFile string // the path of that tool's state file, if there is one
	// MayTakeOver is set by a command that may take hosts from that tool.
	MayTakeOver bool
	// AddOns is read only if one of that tool's add-ons is to be replaced.
	AddOns KeptAddOns
	// Baseline is read only before hosts are converted or rolled back, and only if the state has none.
	Baseline *state.Baseline
}

// KeptAddOns is what the API showed of the add-ons that a cluster had when it was adopted.
type KeptAddOns struct {
	Objects   map[templates.AddOn][]templates.Object // as they were applied
	Ingresses []networkingv1.Ingress
	// IngressOptions are the ingress controller's live settings, whatever cluster.yml says.
	IngressOptions map[string]string
	IngressPorts   []string // the TCP and UDP ports that the ingress controller forwards
}

// HasAdoptable reports whether any host has a container that an adoption takes over.
func (c Cluster) HasAdoptable() bool {
	return slices.ContainsFunc(slices.Collect(maps.Values(c.Hosts)), (*Host).HasAdoptable)
}

// Unused reports whether the hosts hold no cluster of Slipway's, and no cluster that could be adopted.
func (c Cluster) Unused() bool { return c.Empty() && !c.HasAdoptable() }

// HasAdoptable reports whether the host has a container that an adoption takes over, running or parked.
func (h *Host) HasAdoptable() bool { return len(h.Adoptable) > 0 }

// MayBeAdopted is true while it is not known whether another tool made the cluster.
func (c Cluster) MayBeAdopted() bool {
	return c.Adoption.MayTakeOver || c.State == nil && c.Adoption.StateFile != ""
}

// AwaitsTakeover is true of a host that still runs only another tool's cluster, in a run that may take it over.
func (c Cluster) AwaitsTakeover(h *Host) bool {
	return c.Adoption.MayTakeOver && h.ClusterID() == "" && h.HasAdoptable()
}

// MayRunEtcd reports whether the host has an etcd container of Slipway's, or may have another tool's.
func (h *Host) MayRunEtcd() bool { return h.Has(services.Etcd) || h.HasAdoptable() }
