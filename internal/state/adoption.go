package state

import (
	"slices"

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
