package rke

import (
	"cmp"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"sigs.k8s.io/yaml"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/docker"
	"github.com/slipway-k8s/slipway/internal/state"
	"github.com/slipway-k8s/slipway/pki"
	"github.com/slipway-k8s/slipway/services"
	"github.com/slipway-k8s/slipway/templates"
)

// A State is the part of RKE's state that Slipway needs.
type State struct {
	Config       settings               `json:"rkeConfig"`
	Certificates map[string]certificate `json:"certificatesBundle"`
	Encryption   string                 `json:"encryptionConfig"` // in YAML
	// wholeConfig is all that Config is a part of.
	wholeConfig json.RawMessage
}

type certificate struct {
	Certificate string  `json:"certificatePEM"`
	Key         pki.Key `json:"keyPEM"`
}

// settings are cluster.yml with RKE's defaults filled in. JSON's keys match these names, but for their case.
type settings struct {
	KubernetesVersion string
	Nodes             []struct {
		Address, InternalAddress, HostnameOverride string
		Role                                       []config.Role
		NodeName                                   string // of the machine in Rancher, if Rancher launched the cluster
	}
	Services struct {
		Etcd struct {
			service
			ExternalURLs []string
			Path         string
		}
		KubeAPI struct {
			service
			ServiceClusterIPRange string
			PodSecurityPolicy     bool
		}
		KubeController struct {
			service
			ClusterCIDR string
		}
		Kubelet struct {
			service
			ClusterDomain, ClusterDNSServer string
			GenerateServingCertificate      bool
		}
		Scheduler, KubeProxy service
	}
	Network struct {
		Plugin  string
		Options map[string]string
	}
	DNS, Ingress, Monitoring struct{ Provider string }
	CloudProvider            struct{ Name string }
}

type service struct{ ExtraArgs map[string]string }

// ErrNotState means that the data is not an RKE state.
var ErrNotState = errors.New("it is not an RKE state")

// Parse returns the state that RKE last reached, and then the one that it was on its way to.
func Parse(data []byte) ([]*State, error) {
	var both struct{ CurrentState, DesiredState State }
	var whole struct {
		CurrentState, DesiredState struct{ RKEConfig json.RawMessage }
	}
	if err := cmp.Or(json.Unmarshal(data, &both), json.Unmarshal(data, &whole)); err != nil {
		return nil, fmt.Errorf("%w, or is damaged: %w", ErrNotState, err)
	}
	both.CurrentState.wholeConfig = whole.CurrentState.RKEConfig
	both.DesiredState.wholeConfig = whole.DesiredState.RKEConfig
	lacksCA := func(s *State) bool { return s.pair(pki.KubernetesCA).Parsed() == nil }
	states := slices.DeleteFunc([]*State{&both.CurrentState, &both.DesiredState}, lacksCA)
	if len(states) == 0 {
		return nil, ErrNotState
	}
	return states, nil
}

func (s *State) pair(name string) pki.Pair {
	return pki.Pair{Certificate: s.Certificates[name].Certificate, Key: s.Certificates[name].Key}
}

// TokenKey names the certificate whose key signs tokens, and its files.
const TokenKey = "kube-service-account-token"

// ExtraArgs returns each component's extra_args, by the component's key under services.
func (s *State) ExtraArgs() map[string]map[string]string {
	all := s.Config.Services
	return map[string]map[string]string{
		"etcd": all.Etcd.ExtraArgs, "kube-api": all.KubeAPI.ExtraArgs, "kube-controller": all.KubeController.ExtraArgs,
		"scheduler": all.Scheduler.ExtraArgs, "kubelet": all.Kubelet.ExtraArgs, "kubeproxy": all.KubeProxy.ExtraArgs,
	}
}

// LaunchedByRancher is false of a cluster that was made with the rke program, even if it was then imported into Rancher.
func (s *State) LaunchedByRancher() bool {
	for _, n := range s.Config.Nodes {
		if n.NodeName != "" {
			return true
		}
	}
	return false
}

// Convert returns the same cluster as a state of Slipway's, with none of its own certificates yet.
// Its version may be older than any that Slipway runs.
// Every state of one cluster gets the same id, so that a snapshot can be matched to its cluster.
func (s *State) Convert() (*state.State, error) {
	version, err := ParseVersion(s.Config.KubernetesVersion)
	if err != nil {
		return nil, fmt.Errorf("the cluster's version: %w", err)
	}
	converted := &state.State{
		Format: state.Format, Established: true, Version: version.String(), Network: s.network(), PKI: s.bundle(),
		Identity: services.Identity{
			TokenIssuer: "rke", TokenAudiences: []string{"unknown"}, EtcdCA: pki.EtcdCA,
			EtcdMembers: map[string]string{},
		},
		Adoption: state.Adoption{
			Phase: state.Converting, UnverifiedKubelets: !s.Config.Services.Kubelet.GenerateServingCertificate,
			AddOns: map[templates.AddOn]string{
				templates.Network:    cmp.Or(s.Config.Network.Plugin, config.Canal),
				templates.DNS:        cmp.Or(s.Config.DNS.Provider, "coredns"),
				templates.Ingress:    cmp.Or(s.Config.Ingress.Provider, "nginx"),
				templates.Monitoring: cmp.Or(s.Config.Monitoring.Provider, "metrics-server"),
			},
		},
	}
	if err := converted.PKI.Check(); err != nil {
		return nil, fmt.Errorf("RKE's state is damaged: %w", err)
	}
	converted.ClusterID = clusterID(converted.PKI.Tokens.KeyID())
	if etcd := s.Config.Services.Etcd; len(etcd.ExternalURLs) > 0 {
		converted.Identity.ExternalEtcd = etcd.Path
	}
	for _, n := range s.Config.Nodes {
		name := cmp.Or(n.HostnameOverride, n.Address)
		node := state.Node{
			Name: strings.ToLower(name), InternalAddress: cmp.Or(n.InternalAddress, n.Address),
			Roles: slices.Sorted(slices.Values(n.Role)),
		}
		converted.Nodes = append(converted.Nodes, node)
		if slices.Contains(n.Role, config.Etcd) {
			converted.Identity.EtcdMembers[node.Name] = "etcd-" + name
		}
	}
	slices.SortFunc(converted.Nodes, func(a, b state.Node) int { return strings.Compare(a.Name, b.Name) })
	return converted, SetEncryption(converted, s.Encryption)
}

// SetEncryption gives a state the keys in an EncryptionConfiguration, which may be empty.
func SetEncryption(s *state.State, text string) error {
	var encoded []byte
	if strings.TrimSpace(text) != "" {
		var err error
		// The parser's own error may quote a key.
		if encoded, err = yaml.YAMLToJSON([]byte(text)); err != nil {
			return errors.New("RKE's encryption configuration is not YAML")
		}
	}
	keys, simple := services.EncryptionKeys(string(encoded))
	s.Encryption, s.CustomEncryption = keys, ""
	if !simple {
		s.Encryption, s.CustomEncryption = nil, string(encoded)
	}
	return nil
}

// UsedOptions leaves out the network options that RKE accepts, and does not give to Canal.
func UsedOptions(options map[string]string) map[string]string {
	used := maps.Clone(options)
	delete(used, "canal_flannel_backend_port")
	delete(used, "canal_flannel_backend_vni")
	return used
}

func (s *State) network() state.Network {
	var c config.Config
	from, to := s.Config.Services, &c.Services
	c.Network.Plugin, c.Network.Options = cmp.Or(s.Config.Network.Plugin, config.Canal), UsedOptions(s.Config.Network.Options)
	to.KubeAPI.ServiceClusterIPRange = from.KubeAPI.ServiceClusterIPRange
	to.KubeController.ClusterCIDR = from.KubeController.ClusterCIDR
	to.Kubelet.ClusterDomain = strings.TrimSuffix(from.Kubelet.ClusterDomain, ".")
	to.Kubelet.ClusterDNSServer = from.Kubelet.ClusterDNSServer
	return state.NetworkOf(&c)
}

// bundle uses a copy of the Kubernetes CA as etcd's CA.
// Of RKE's leaf certificates, only the admin's fits Slipway's table.
func (s *State) bundle() pki.Bundle {
	authority := func(name string) pki.Authority {
		a := pki.Authority{Issuer: s.pair(name)}
		a.Issuer.Supplied = a.Issuer.Key == ""
		// RKE's components accept every certificate in the file.
		for block, rest := pem.Decode([]byte(a.Issuer.Certificate)); block != nil; block, rest = pem.Decode(rest) {
			a.Accepted = append(a.Accepted, string(pem.EncodeToMemory(block)))
		}
		return a
	}
	return pki.Bundle{
		Authorities: map[string]pki.Authority{
			pki.KubernetesCA: authority(pki.KubernetesCA), pki.EtcdCA: authority(pki.KubernetesCA),
			pki.FrontProxyCA: authority(pki.FrontProxyCA),
		},
		Leaves: map[string]pki.Pair{pki.Admin: s.pair(pki.Admin)},
		Tokens: pki.TokenKeys{Signing: s.pair(TokenKey).Key}.DropOld(),
	}
}

// StateFile is where RKE keeps the state of the cluster that these files belong to.
func StateFile(files state.Files) string {
	return strings.TrimSuffix(files.State, filepath.Ext(files.State)) + ".rkestate"
}

func clusterID(tokenKeyID string) string { return "rke-" + docker.Sum(tokenKeyID)[:22] }

// AcceptsTokenKey reports whether an adopted cluster still accepts the tokens that RKE's key signs.
func AcceptsTokenKey(s *state.State) bool {
	return slices.ContainsFunc(s.PKI.Tokens.AcceptedIDs(), func(keyID string) bool {
		return s.ClusterID == clusterID(keyID) || slices.Contains(s.Ancestors, clusterID(keyID))
	})
}

// AcceptsCA reports whether an adopted cluster still accepts a CA that RKE made. Such a CA has the serial number 0.
func AcceptsCA(s *state.State) bool {
	return slices.ContainsFunc(s.PKI.Authorities[pki.KubernetesCA].Accepted, func(chain string) bool {
		ca := pki.Pair{Certificate: chain}.Parsed()
		return ca != nil && ca.SerialNumber.Sign() == 0 && ca.Subject.CommonName == pki.KubernetesCA
	})
}
