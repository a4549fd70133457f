package cluster

import (
	"context"
	"slices"
	"time"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/internal/actual"
	"github.com/slipway-k8s/slipway/internal/desired"
	"github.com/slipway-k8s/slipway/internal/etcd"
	"github.com/slipway-k8s/slipway/internal/health"
	"github.com/slipway-k8s/slipway/internal/kube"
	"github.com/slipway-k8s/slipway/internal/observe"
	"github.com/slipway-k8s/slipway/internal/phase"
	"github.com/slipway-k8s/slipway/internal/phase/limit"
	"github.com/slipway-k8s/slipway/internal/reconcile"
	"github.com/slipway-k8s/slipway/internal/snapshotstore"
	"github.com/slipway-k8s/slipway/internal/state"
)

// A Status describes a cluster's health. It holds no secret.
type Status struct {
	Healthy  bool           `json:"healthy"`
	Problems []string       `json:"problems"`
	Hosts    []HostStatus   `json:"hosts"`
	Etcd     []MemberStatus `json:"etcd"`
	// ControlPlane lists the pods of a hosted control plane.
	ControlPlane []PodStatus `json:"controlPlane,omitempty"`
	// Certificate is the certificate that expires first.
	Certificate    CertificateStatus `json:"certificate"`
	NewestSnapshot *Snapshot         `json:"newestSnapshot"`
	// Rotations lists the rotations in progress, among "ca", "encryption" and "service-account".
	Rotations []string `json:"rotations"`
	// Rehearsal is set for a copy that runs only etcd and the API servers.
	Rehearsal bool `json:"rehearsal,omitempty"`
	// Adoption is, for a cluster that RKE made, "converting", "reverting", "converted", "finishing" or "finished".
	Adoption string `json:"adoption,omitempty"`
	// Leftovers are what a finished adoption has left to replace. They do not make the cluster unhealthy.
	Leftovers []Leftover `json:"leftovers,omitempty"`
}

// A HostStatus describes the health of one node.
type HostStatus struct {
	Name      string        `json:"name"`
	Roles     []config.Role `json:"roles"`
	Reachable bool          `json:"reachable"`
	Ready     bool          `json:"ready"`
	Cordoned  bool          `json:"cordoned,omitempty"`
	Edge      bool          `json:"edge,omitempty"`
	// Connected says whether the API reaches its kubelet through the tunnel. It is nil for a node that needs no tunnel.
	Connected *bool `json:"connected,omitempty"`
	// Pending is set for an edge node that is offline, which leaves the cluster healthy.
	Pending bool `json:"pending,omitempty"`
	// ThroughTunnel is set if the workstation has reached the node through the tunnel that the node dials.
	ThroughTunnel bool `json:"throughTunnel,omitempty"`
	// LastContact is when an edge node last reported to the API, by the node's own clock.
	LastContact time.Time `json:"lastContact,omitzero"`
	// PendingChanges names what [Up] would change on the node: components, "files", "static pods", and
	// "labels and taints". Of an offline edge node, it names what has changed since a run last reached the node.
	// It leaves the cluster healthy. It is empty if a secret that cluster.yml names is missing.
	PendingChanges []string          `json:"pendingChanges,omitempty"`
	Kubelet        string            `json:"kubeletVersion"`
	Docker         string            `json:"dockerVersion"`
	Containers     []ContainerStatus `json:"containers"`
}

// A ContainerStatus describes the health of one component's container.
type ContainerStatus struct {
	Name    string `json:"name"`
	Image   string `json:"image"`
	Running bool   `json:"running"`
	Healthy bool   `json:"healthy"`
}

// A MemberStatus describes the health of one etcd member.
type MemberStatus struct {
	Name    string `json:"name"`
	Healthy bool   `json:"healthy"`
	Leader  bool   `json:"leader"`
	Learner bool   `json:"learner"`
	Version string `json:"version"`
	Bytes   int64  `json:"bytes"`
}

// A CertificateStatus says when a certificate expires.
type CertificateStatus struct {
	Name    string    `json:"name"`
	Expires time.Time `json:"expires"`
}

// A PodStatus describes the health of one pod of a hosted control plane.
type PodStatus struct {
	Name      string `json:"name"`
	Component string `json:"component"`
	Ready     bool   `json:"ready"`
}

// GetStatus checks the cluster's health, and changes nothing. An unhealthy cluster does not cause an error.
func GetStatus(ctx context.Context, c *config.Config, o Options) (Status, error) {
	return withRun(ctx, c, o, func(run *reconcile.Run) (Status, error) { return readStatus(ctx, run) })
}

func readStatus(ctx context.Context, run *reconcile.Run) (Status, error) {
	s := run.Session
	if err := observe.ReadOnly(ctx, s); err != nil {
		return Status{}, err
	}
	d, err := run.Inspect(ctx, false)
	if err != nil {
		return Status{}, err
	}
	keys := s.Actual.State
	status := Status{
		Problems: []string{}, Hosts: []HostStatus{}, Etcd: membersOf(s.Actual.Etcd),
		Rotations: rotationsOf(keys.Rotations),
		Rehearsal: keys.Rehearsal, Adoption: string(keys.Adoption.Phase), Leftovers: leftoversOf(keys),
	}
	status.addProblems(health.Causes(s.Config, s.Actual)...)
	status.addProblems(s.ControlPlane.Problems(s.Actual.HostCluster)...)
	for _, pod := range s.Actual.HostCluster.Pods {
		status.ControlPlane = append(status.ControlPlane, PodStatus{pod.Name, pod.Workload, pod.Trouble == ""})
	}
	if err := status.addHosts(ctx, s, d); err != nil {
		return Status{}, err
	}
	status.addAPI(ctx, s, d)
	status.addProblems(health.OfEtcd(s.Config, s.Actual)...)
	if keys.Adoption.Mixed() || keys.Adoption.Baseline != nil {
		status.addProblems(
			"an adoption was interrupted: `slipway adopt` continues it, and `slipway adopt --rollback` undoes it")
	}
	names, first := keys.PKI.ExpiringBy(time.Now().AddDate(10000, 0, 0))
	status.Certificate = CertificateStatus{names[0], first}
	if time.Now().After(first) {
		status.addProblems("the certificate " + names[0] + " has expired")
	}
	if all := snapshotstore.OnHosts(ctx, s); len(all) > 0 {
		status.NewestSnapshot = new(snapshotOf(all[0]))
	}
	status.Healthy = len(status.Problems) == 0
	return status, nil
}

func (status *Status) addProblems(problems ...string) {
	status.Problems = append(status.Problems, problems...)
}

func (status *Status) addHosts(ctx context.Context, s *observe.Session, d *desired.Cluster) (err error) {
	connected, contacts := health.Connected(ctx, s), health.LastContacts(ctx, s)
	in := phase.NewInput(d, s.Actual, nil, phase.Options{})
	canCompare := s.HasLogins && s.Config.CheckReferences(config.ForBucket, config.ForHosts, config.ForStaticPods) == nil
	for _, n := range d.Nodes {
		h, problems := hostStatus(n, d, s.Actual), health.OfHost(d, s.Actual, n.Name, s.Unreachable)
		if reached, tunnelled := connected[n.Name]; tunnelled {
			h.Connected = &reached
		}
		if h.Connected != nil && !*h.Connected {
			problems = append(problems, n.Name+" is not connected to the tunnel")
		}
		switch {
		case !canCompare:
		case h.Reachable:
			h.PendingChanges = limit.Pending(in, n)
		case n.Edge:
			if h.PendingChanges, err = d.BehindOn(n); err != nil {
				return err
			}
		}
		if n.Edge {
			h.LastContact = contacts[n.Name]
		}
		h.Pending = slices.Contains(s.Deferred, n.Name)
		if !h.Pending {
			status.addProblems(problems...)
		}
		status.Hosts = append(status.Hosts, h)
	}
	return nil
}

func (status *Status) addAPI(ctx context.Context, s *observe.Session, d *desired.Cluster) {
	api := s.Actual.API
	if api == nil {
		status.addProblems("no API server answers")
		return
	}
	if status.Rehearsal {
		return
	}
	if d.HasDNS(api) && !api.DNSAvailable() {
		status.addProblems("cluster DNS is not available")
	}
	status.addProblems(health.PodProblems(ctx, s)...)
	if err := s.Config.CheckReferences(config.ForStaticPods); err != nil {
		s.Options.Log.Warnf("%v\nso it is not checked whether a static pod is missing, or is selected by a policy", err)
	}
	status.addProblems(health.SiteProblems(phase.NewInput(d, s.Actual, nil, phase.Options{}))...)
}

func membersOf(members etcd.Members) []MemberStatus {
	list := []MemberStatus{}
	for _, m := range members {
		list = append(list, MemberStatus{m.String(), m.Healthy, m.Leader, m.Learner, m.Version, m.Size})
	}
	return list
}

func rotationsOf(r state.Rotations) []string {
	names := []string{}
	for name, rotation := range map[string]state.Rotation{
		"ca": r.CA, "service-account": r.Tokens, "encryption": r.Encryption,
	} {
		if rotation.Phase != "" {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

func hostStatus(n config.Node, d *desired.Cluster, seen actual.Cluster) HostStatus {
	host := seen.Hosts[n.Name]
	h := HostStatus{Name: n.Name, Roles: n.Roles, Reachable: host != nil, Edge: n.Edge, Containers: []ContainerStatus{}}
	if live := seen.API.Node(n.Name); live != nil && !seen.State.Rehearsal {
		h.Ready = kube.NotReady(live) == ""
		h.Kubelet = live.Status.NodeInfo.KubeletVersion
		h.Cordoned = live.Spec.Unschedulable
	}
	if host == nil {
		return h
	}
	h.Docker, h.ThroughTunnel = host.Info.Version, host.ThroughTunnel
	for _, c := range d.Components[n.Name] {
		name := c.Spec.Name
		container := host.Containers[name]
		h.Containers = append(h.Containers, ContainerStatus{
			name, container.Image, container.Running, host.Healthy(name),
		})
	}
	return h
}
