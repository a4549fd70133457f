// Package state owns what cannot be observed on the hosts: the cluster's keys
// and its identity, and the file on the workstation that holds them.
package state

import (
	"crypto/rand"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/pki"
	"github.com/slipway-k8s/slipway/services"
	"github.com/slipway-k8s/slipway/templates"
)

// State is what Slipway stores about one cluster.
type State struct {
	Format    int    `json:"format"`
	ClusterID string `json:"clusterID"`
	// Name is the cluster_name that the cluster goes by.
	Name string `json:"name,omitempty"`
	// Serial rises with each change, so the newer of two copies can be identified.
	Serial int64 `json:"serial"`
	// Established is set once etcd has had a quorum. Until then no data can be lost.
	Established bool `json:"established"`
	// Restoring names a snapshot while the hosts' data may be a mix of it and the old.
	Restoring string `json:"restoring,omitempty"`
	// Restored is set from when the data is a snapshot's until the cluster has caught up with it.
	Restored bool `json:"restored,omitempty"`
	// Bumped is how far restores have moved etcd's revision ahead, in all.
	Bumped int64 `json:"revisionBumped,omitempty"`
	// Ancestors are the ids of the clusters whose snapshot this one was made from.
	Ancestors []string `json:"ancestors,omitempty"`
	// Rehearsal is set for a copy that is only to be looked at. It runs etcd and the API servers, and uploads nothing.
	Rehearsal bool `json:"rehearsal,omitempty"`
	// EndpointUnproven is set for a cluster that was restored onto new hosts, until api_endpoint is seen to lead to
	// those.
	EndpointUnproven bool `json:"endpointUnproven,omitempty"`
	// APIAddress is load_balancer.api_address, once that has been seen to lead to these hosts.
	APIAddress string `json:"apiAddress,omitempty"`
	// LeftOut are the etcd and control-plane nodes that a restore did without. Their hosts may still run the old data.
	LeftOut []string `json:"leftOut,omitempty"`
	// BackupChecked identifies the place where a snapshot was last confirmed to arrive complete.
	BackupChecked string    `json:"backupChecked,omitempty"`
	Rotations     Rotations `json:"rotations,omitzero"`
	Adoption      Adoption  `json:"adoption,omitzero"`
	Hosted        Hosted    `json:"hosted,omitzero"`
	// Objects and Releases list what Slipway has created, and so may prune.
	Objects  []Object  `json:"objects,omitempty"`
	Releases []Release `json:"releases,omitempty"`
	// AddOnStamp is in the add-ons' pod templates, so that changing it restarts them.
	AddOnStamp string `json:"addOnStamp,omitempty"`
	// ConfinesPods is set in a cluster whose pods have been confined from the start, wherever SELinux can.
	ConfinesPods bool `json:"confinesPods,omitempty"`
	// PublishesIngresses is the default of ingress.publish_status. An earlier release's cluster does not have it.
	PublishesIngresses bool `json:"publishesIngresses,omitempty"`
	// WasCanal is set from when a cluster begins to move from Canal to Flannel.
	// Its pods' addresses and host ports stay under the name of Canal's network.
	WasCanal bool `json:"wasCanal,omitempty"`
	// EtcdMinor is the minor version of etcd 3 that the data is stored in, if known.
	// An upgrade changes it early, and changes Version last.
	EtcdMinor uint `json:"etcdMinor,omitempty"`
	// Version is the Kubernetes version that the last finished run left.
	Version    string                   `json:"kubernetesVersion"`
	Network    Network                  `json:"network"`
	Nodes      []Node                   `json:"nodes"` // sorted by name
	Identity   services.Identity        `json:"identity"`
	Encryption []services.EncryptionKey `json:"encryption"`
	// CustomEncryption is custom_config from cluster.yml, as last applied. It is used in place of Encryption.
	CustomEncryption string     `json:"customEncryption,omitempty"`
	PKI              pki.Bundle `json:"pki"`
	StaticToken      string     `json:"staticToken,omitempty"`
}

// Hosted is where a hosted control plane is. It is zero for any other cluster.
type Hosted struct {
	Namespace   string `json:"namespace"`
	ServiceType string `json:"serviceType"`
	Storage     string `json:"storage"`
	// Members is how many of etcd's pods may be members. It rises before one joins, and falls after one has left.
	Members  int               `json:"members"`
	Endpoint services.Endpoint `json:"endpoint,omitzero"`
}

// An Object is a Kubernetes object that Slipway has applied.
type Object struct {
	templates.Ref
	Own bool `json:"own,omitempty"` // it is of the user's manifests
}

// A Release identifies a Helm release.
type Release struct {
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
}

// Network is what pods and Services were given. The only change that it allows is from Canal to Flannel.
type Network struct {
	Plugin    string `json:"plugin"`
	Pods      string `json:"pods"`
	Services  string `json:"services"`
	Domain    string `json:"domain"`
	DNSServer string `json:"dnsServer"`
	// Backend is empty for VXLAN with its default port and VNI.
	Backend string `json:"backend,omitempty"`
}

// NetworkOf returns the network that cluster.yml asks for.
func NetworkOf(c *config.Config) Network {
	list := func(ranges []netip.Prefix) string { return strings.Trim(fmt.Sprint(ranges), "[]") }
	kubelet := c.Services.Kubelet
	n := Network{
		Plugin: c.Network.Plugin, Pods: list(c.PodCIDRs()), Services: list(c.ServiceCIDRs()),
		Domain: kubelet.ClusterDomain, DNSServer: kubelet.ClusterDNSServer,
	}
	if b := c.Network.Backend(); b.Type != "" && b != (config.Backend{Type: "vxlan", Port: 8472, VNI: 1}) {
		n.Backend = strings.TrimSuffix(fmt.Sprintf("%s, port %d, VNI %d", b.Type, b.Port, b.VNI), ", port 0, VNI 0")
	}
	return n
}

// A Node is a host that belongs to the cluster.
type Node struct {
	Name            string        `json:"name"`
	InternalAddress string        `json:"internalAddress"`
	Roles           []config.Role `json:"roles"`
	// IPs, Cores and SELinux are as last seen. They are used while the host cannot be reached.
	IPs          []netip.Addr `json:"ips,omitempty"`
	Cores        int          `json:"cores,omitempty"`
	SELinux      bool         `json:"selinux,omitempty"`
	DockerSocket string       `json:"dockerSocket"`
	// MTU is that of the interface for pod traffic, as last seen. It is kept only with Canal, which cannot find it out.
	MTU int `json:"mtu,omitempty"`
	// EdgePods is the range of an edge node's pods.
	// CAPhase is the last phase of the current CA rotation that the node has reached.
	EdgePods netip.Prefix `json:"edgePods,omitzero"`
	CAPhase  Phase        `json:"caPhase,omitempty"`
	Site     Site         `json:"site,omitzero"`
	// Leaving is set from when the node is removed from cluster.yml until it has left the cluster.
	// With no Login, only a snapshot knows the node.
	Leaving bool `json:"leaving,omitempty"`
	Login
}

// IsEdge is true of an edge node.
func (n Node) IsEdge() bool { return n.EdgePods.IsValid() }

// A Site is what is known of an edge node while the node is offline.
type Site struct {
	// HostKey is the SSH key that the host presented when it was first reached. No other key is accepted afterwards.
	HostKey string `json:"hostKey,omitempty"`
	// Servers are the Konnectivity servers that the node dials, as NODE:PORT.
	Servers []string `json:"servers,omitempty"`
	// Applied has a hash of each part of the node's settings, as the last run that reached the node left them.
	Applied map[string]string `json:"applied,omitempty"`
	// Pods are the static pods that may run there, other than those in the host's network.
	Pods []templates.SitePod `json:"pods,omitempty"`
}

// A Login is how to reach a host that cluster.yml no longer lists. It never holds an SSH key.
type Login struct {
	Address string `json:"address"`
	Port    string `json:"port,omitempty"`
	User    string `json:"user,omitempty"`
	KeyPath string `json:"keyPath,omitempty"` // if it differs from the top-level path in cluster.yml
	HostKey string `json:"hostKey,omitempty"`
	Bastion *Login `json:"bastion,omitempty"` // likewise
}

// Node returns the node of a name.
func (s *State) Node(name string) (Node, bool) {
	if s == nil {
		return Node{}, false
	}
	byName := func(n Node, name string) int { return strings.Compare(n.Name, name) }
	if i, found := slices.BinarySearchFunc(s.Nodes, name, byName); found {
		return s.Nodes[i], true
	}
	return Node{}, false
}

// New makes the identity and the keys of a new cluster.
func New(policy pki.Policy, now time.Time) (*State, error) {
	bundle, err := pki.New(policy, now)
	if err != nil {
		return nil, err
	}
	return &State{Format: Format, ClusterID: newID(), PKI: bundle}, nil
}

func newID() string { return strings.ToLower(rand.Text()) }

// NewEncryptionKey makes a key for Secrets.
func NewEncryptionKey() services.EncryptionKey {
	key := services.EncryptionKey{
		Provider: "secretbox", Name: "key-" + strings.ToLower(rand.Text()[:8]), Secret: make([]byte, 32),
	}
	_, _ = rand.Read(key.Secret) // it never fails
	return key
}

// SharesHost reports whether two nodes have one address, and so one host. Edge nodes at two sites may have one address.
func (n Node) SharesHost(other Node) bool {
	if n.IsEdge() && other.IsEdge() {
		return false
	}
	sameLogin := n.Address == other.Address && n.Port == other.Port
	return sameLogin || n.InternalAddress == other.InternalAddress
}
