package state

import (
	"slices"
	"strings"
	"time"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/pki"
	"github.com/slipway-k8s/slipway/templates"
)

// An AdoptionPhase is how far a cluster has come from RKE.
type AdoptionPhase string

// The phases. Until Finishing, RKE's containers and files are kept.
const (
	Converting AdoptionPhase = "converting" // hosts are being taken over
	Reverting  AdoptionPhase = "reverting"  // hosts are being given back
	Converted  AdoptionPhase = "converted"
	Finishing  AdoptionPhase = "finishing"
	Finished   AdoptionPhase = "finished"
)

// An Adoption records what is special about a cluster that RKE made. It is zero for any other cluster.
type Adoption struct {
	Phase AdoptionPhase `json:"standing"`
	// UnverifiedKubelets is set if RKE's kubelets signed their own certificates.
	UnverifiedKubelets bool `json:"unverifiedKubelets,omitempty"`
	// AddOns has the provider, or "none", of each add-on that is still as RKE left it.
	AddOns map[templates.AddOn]string `json:"addOns,omitempty"`
	// Replacing lists the add-ons that are being replaced with Slipway's add-ons.
	Replacing []templates.AddOn `json:"replacing,omitempty"`
	// TunnelOnDefaultRoute is set if pod traffic uses the default route's interface, as it did before the adoption,
	// and not the interface that has internal_address.
	TunnelOnDefaultRoute bool `json:"tunnelOnDefaultRoute,omitempty"`
	// Baseline is set from before the first host changes, until the workloads are seen to be as ready as they were.
	Baseline *Baseline `json:"baseline,omitempty"`
}

// A Baseline is how ready the cluster's workloads were.
type Baseline struct {
	// Newest is when the newest workload was created. A later workload was not there to be ready.
	Newest time.Time `json:"newest"`
	// Missing is how many ready pods a workload lacked, if it lacked any.
	Missing map[string]int `json:"missing,omitempty"`
}

// Adopted reports whether RKE made the cluster.
func (s *State) Adopted() bool { return s != nil && s.Adoption.Phase != "" }

// Mixed reports whether some hosts may run RKE's containers, and others Slipway's.
func (a Adoption) Mixed() bool { return a.Phase == Converting || a.Phase == Reverting }

// Reversible reports whether the cluster can still go back to RKE.
func (a Adoption) Reversible() bool { return a.Mixed() || a.Phase == Converted }

// Keeps reports whether an add-on is left as it is.
func (a Adoption) Keeps(addOn templates.AddOn) bool {
	return a.AddOns[addOn] != "" && !slices.Contains(a.Replacing, addOn)
}

// SharesEtcdCA reports whether etcd uses the Kubernetes CA, so that any node's certificate gives access to etcd.
func (s *State) SharesEtcdCA() bool {
	return s.PKI.Authorities[pki.EtcdCA].Issuer.Alone() == s.PKI.Authorities[pki.KubernetesCA].Issuer.Alone()
}

// forgetIgnoredBackend corrects a state of the first release. That release recorded the VXLAN port and VNI of
// cluster.yml for an adopted Canal, which runs with the defaults whatever cluster.yml says.
func (s *State) forgetIgnoredBackend() {
	keepsCanal := s.Network.Plugin == config.Canal && s.Adoption.Keeps(templates.Network)
	if keepsCanal && strings.HasPrefix(s.Network.Backend, "vxlan") {
		s.Network.Backend = ""
	}
}
