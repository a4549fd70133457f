package actual

import (
	"maps"
	"slices"

	networkingv1 "k8s.io/api/networking/v1"

	"github.com/slipway-k8s/slipway/docker"
	"github.com/slipway-k8s/slipway/internal/rke"
	"github.com/slipway-k8s/slipway/services"
	"github.com/slipway-k8s/slipway/templates"
)

// RKE is what was observed of a cluster that RKE made.
type RKE struct {
	StateFile string // the path of RKE's state file, if there is one
	// MayTakeOver is set by a command that may take hosts from RKE.
	MayTakeOver bool
	// AddOns is read only if one of RKE's add-ons is to be replaced.
	AddOns RKEAddOns
}

// RKEAddOns is what the API showed of RKE's add-ons.
type RKEAddOns struct {
	Objects   map[templates.AddOn][]templates.Object // as RKE applied them
	Ingresses []networkingv1.Ingress
	// NginxOptions are the live settings, whatever cluster.yml says.
	NginxOptions map[string]string
	NginxPorts   []string // the TCP and UDP ports that nginx forwards
}

// HasRKE reports whether any host has one of RKE's containers.
func (c Cluster) HasRKE() bool {
	return slices.ContainsFunc(slices.Collect(maps.Values(c.Hosts)), (*Host).HasRKE)
}

// Unused reports whether the hosts hold no cluster at all, neither Slipway's nor RKE's.
func (c Cluster) Unused() bool { return c.Empty() && !c.HasRKE() }

// HasRKE reports whether the host has one of RKE's containers, running or parked.
func (h *Host) HasRKE() bool {
	for _, c := range h.Containers {
		if c.Labels[rke.Label] != "" {
			return true
		}
	}
	return false
}

// MayBeAdopted is true while it is not known whether the cluster is one that RKE made.
func (c Cluster) MayBeAdopted() bool {
	return c.RKE.MayTakeOver || c.State == nil && c.RKE.StateFile != ""
}

// Adoptable is true of a container that an adoption would take over.
func (h *Host) Adoptable(c docker.Container) bool { return rke.Owns(c) && h.HasRKE() }

// AwaitsTakeover is true of a host that is still only RKE's, in a run that may take it over.
func (c Cluster) AwaitsTakeover(h *Host) bool {
	return c.RKE.MayTakeOver && h.ClusterID() == "" && h.HasRKE()
}

// MayRunEtcd reports whether the host has an etcd container of Slipway's, or may have one of RKE's.
func (h *Host) MayRunEtcd() bool { return h.Has(services.Etcd) || h.HasRKE() }
