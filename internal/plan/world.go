// Package plan decides what a run does. It is pure: from the configuration,
// the state and what was observed, to stages of steps. It holds no client.
package plan

import (
	"encoding/json"
	"maps"
	"net/netip"
	"path"
	"slices"
	"strings"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/docker"
	"github.com/slipway-k8s/slipway/hosts"
	"github.com/slipway-k8s/slipway/internal/etcd"
	"github.com/slipway-k8s/slipway/internal/helm"
	"github.com/slipway-k8s/slipway/internal/hosting"
	"github.com/slipway-k8s/slipway/internal/images"
	"github.com/slipway-k8s/slipway/internal/kube"
	"github.com/slipway-k8s/slipway/internal/rke"
	"github.com/slipway-k8s/slipway/internal/sources"
	"github.com/slipway-k8s/slipway/internal/state"
	"github.com/slipway-k8s/slipway/internal/step"
	"github.com/slipway-k8s/slipway/services"
	"github.com/slipway-k8s/slipway/templates"
)

// A World is what was observed.
type World struct {
	Hosts  map[string]*Host // by node name; those that could not be reached are left out
	Hosted hosting.Sight    // of the host cluster
	Etcd   etcd.Members     // nil if no member answered
	// EtcdClusters lists the hosts of each etcd cluster that has a leader. There should be one.
	EtcdClusters [][]string
	API          *API         // nil if no API server answered
	State        *state.State // the newest copy, or nil
	// Unsaved says why the workstation's file must be written even if the state does not change.
	Unsaved    string
	Kubeconfig string // the workstation's
	RKEState   string // the path of RKE's state file, if there is one
	// EndpointProven is set if api_endpoint was seen to lead to this very cluster. It is looked at only while the state doubts that.
	EndpointProven bool
	// TakesRKE is set by a command that may take hosts from RKE.
	TakesRKE bool
	Sources  sources.Sources
	Archive  *images.Archive // nil if the run has none
	// ChartObjects are those that the charts would make. They are rendered only for their images.
	ChartObjects []templates.Object
}

// API is what the API server showed.
type API struct {
	kube.Snapshot
	Objects   map[string]kube.Seen // by the object's Key
	Releases  map[helm.Release]*helm.Installed
	Inherited Inherited // only if an add-on of RKE's is to be replaced
	Consumers Consumers // only if [Rotate.NeedsConsumers]
}

// A Host is what one host showed.
type Host struct {
	Info       docker.Info
	Containers map[string]docker.Container
	Images     docker.ImageSet
	Pinned     []string // in its containerd; looked at only if that matters
	// Facts is nil if the helper is not running, which a preview does not change.
	Facts *hosts.Facts
	// Unhealthy says, for each running component that failed its probe, how.
	Unhealthy map[string]string
	// EtcdDamage is what the log of a member that is down says of damage to its data.
	EtcdDamage string
}

// Query is what to ask a node's host.
func Query(c *config.Config, n config.Node) hosts.Query {
	folders := services.FoldersOf(c)
	read := []string{services.MarkerPath, services.SnapshotFailure, services.CAPath(c), services.CNIConfig}
	for registry := range c.RegistryCAs() {
		read = append(read, docker.CAPath(registry))
	}
	return hosts.Query{
		Name:   n.InternalAddress,
		Exists: slices.Concat(services.PluginPaths(), folders.Shared(), []string{folders.EtcdData(), step.ScratchDir(folders), services.CAPath(c), services.ResolvedConf, services.SnapshotFailure, docker.KeptDir}),
		List:   []string{folders.Config, folders.Kubelet, folders.Containerd, path.Dir(services.CNIConfig), docker.CertsDir, services.SnapshotDir, folders.Etcd},
		Read:   read,
		Shared: []string{folders.Kubelet, "/run"},

		FileSystems: []string{folders.Containerd},
	}
}

// Marker returns the host's marker, or nil if it has none.
func (h *Host) Marker() *services.Marker {
	var m services.Marker
	if h.Facts == nil || json.Unmarshal([]byte(h.Facts.Contents[services.MarkerPath]), &m) != nil {
		return nil
	}
	return &m
}

// ClusterID is that of the Slipway cluster on the host, if there is one.
func (h *Host) ClusterID() string {
	if m := h.Marker(); m != nil {
		return m.ClusterID
	}
	for _, c := range h.Containers {
		if id := c.Labels[services.ClusterLabel]; id != "" {
			return id
		}
	}
	return ""
}

// Healthy reports whether a component runs and passed its probe.
func (h *Host) Healthy(name string) bool {
	return h.Containers[name].Running && h.Unhealthy[name] == ""
}

// has reports whether a component has a container, perhaps set aside by a run that was cut off.
func (h *Host) has(name string) bool {
	return h.Containers[name].Ours() || h.Containers[docker.Previous(name)].Ours()
}

// entries lists the paths in a folder that match a pattern, as far as the host's facts are known.
func (h *Host) entries(dir, pattern string) []string {
	if h == nil || h.Facts == nil {
		return nil
	}
	return slices.DeleteFunc(slices.Sorted(maps.Keys(h.Facts.Exists)), func(found string) bool {
		matches, _ := path.Match(pattern, path.Base(found)) // the patterns are fixed
		return !matches || path.Dir(found) != dir
	})
}

// HasRKE reports whether any of RKE's containers is there, running or kept.
func (h *Host) HasRKE() bool {
	return slices.ContainsFunc(slices.Collect(maps.Values(h.Containers)), func(c docker.Container) bool { return c.Labels[rke.Label] != "" })
}

// theirs reports whether RKE has a container for one of our components, and whether that is parked.
func (h *Host) theirs(component string) (exists, parked bool) {
	name := rke.Counterpart(component)
	c, named := h.Containers[name]
	_, parked = h.Containers[rke.Parked(name)]
	return parked || named && rke.Owns(c), parked
}

// proven returns a component's last container to have passed its gate.
func (h *Host) proven(name string) docker.Container {
	if c, cutOff := h.Containers[docker.Previous(name)]; cutOff {
		return c
	}
	return h.Containers[name]
}

// ServiceFacts returns each node's.
func (w World) ServiceFacts(c *config.Config) map[string]services.Facts {
	facts := map[string]services.Facts{}
	for _, n := range c.Nodes {
		facts[n.Name] = w.serviceFacts(n.Name)
	}
	return facts
}

// serviceFacts takes the addresses from the state if the host could not be looked at.
func (w World) serviceFacts(name string) services.Facts {
	known, _ := w.State.Node(name)
	facts, h := services.Facts{Addresses: known.IPs, Cores: known.Cores, EdgePods: known.EdgePods, ResolvConf: "/etc/resolv.conf"}, w.Hosts[name]
	if h == nil {
		return facts
	}
	facts.Cores, facts.Proxy, facts.Kernel = h.Info.Cores, h.Info.Proxy, h.Info.Kernel
	if facts.CgroupDriver, facts.CgroupV1 = h.Info.CgroupDriver, h.Info.CgroupV1; h.Facts == nil {
		return facts
	}
	// The main address, and the first of the other family.
	facts.Addresses = nil
	for _, ip := range append([]netip.Addr{h.Facts.Address}, h.Facts.Addresses...) {
		if ip.IsValid() && (facts.Addresses == nil || len(facts.Addresses) == 1 && ip.Is4() != facts.Addresses[0].Is4()) {
			facts.Addresses = append(facts.Addresses, ip)
		}
	}
	// In a pod, the stub's loopback address would be the pod itself.
	if h.Facts.Exists[services.ResolvedConf] && slices.Contains(h.Facts.Nameservers, "127.0.0.53") {
		facts.ResolvConf = services.ResolvedConf
	}
	return facts
}

// A Plan is what a run will do.
type Plan struct {
	Stages   []step.Stage
	Warnings []string
	// More is set if the plan ends a phase, so that the next must be planned after it.
	More   bool
	Pauses []Pause
	// Later is what a later plan of the run may do, which cannot be known yet.
	Later []step.Description
	// Notes are what someone should know who is asked to agree.
	Notes []string
	// Unresolved is what will still be wrong when the plan has run. It makes the run fail.
	Unresolved []error
}

// ChangesCluster is false if all that the plan changes is on the workstation.
func (p *Plan) ChangesCluster() bool {
	return slices.ContainsFunc(p.Stages, func(stage step.Stage) bool {
		return slices.ContainsFunc(stage.Steps, func(s step.Step) bool { return !s.Describe().Local })
	})
}

// planLater notes what waits for the run's next plan. The first word of what is a verb.
func (p *Plan) planLater(what, reason string) {
	action, subject, _ := strings.Cut(what, " ")
	p.Later, p.More = append(p.Later, step.Description{Action: action, Subject: subject, Reason: reason}), true
}

func (p *Plan) add(name string, parallel int, steps ...step.Step) {
	if len(steps) > 0 {
		p.Stages = append(p.Stages, step.Stage{Name: name, Parallel: parallel, Steps: steps})
	}
}

// startEtcd adds members that are healthy only once they have a quorum.
func (p *Plan) startEtcd(steps ...step.Step) {
	if len(steps) > 0 {
		p.Stages = append(p.Stages, step.Stage{Name: "Start etcd", Steps: steps, Together: true})
	}
}

func (p *Plan) addInOrder(name string, steps ...step.Step) {
	if len(steps) > 0 {
		p.Stages = append(p.Stages, step.Stage{Name: name, Parallel: 1, Steps: steps, InOrder: true})
	}
}
