package cluster

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/internal/etcd"
	"github.com/slipway-k8s/slipway/internal/health"
	"github.com/slipway-k8s/slipway/internal/kube"
	"github.com/slipway-k8s/slipway/internal/plan"
	"github.com/slipway-k8s/slipway/internal/state"
	"github.com/slipway-k8s/slipway/internal/step"
	"github.com/slipway-k8s/slipway/services"
)

// A Status is how a cluster is doing. It holds no secret.
type Status struct {
	Healthy  bool           `json:"healthy"`
	Problems []string       `json:"problems"`
	Hosts    []HostStatus   `json:"hosts"`
	Etcd     []MemberStatus `json:"etcd"`
	// ControlPlane is the pods of a hosted one.
	ControlPlane []PodStatus `json:"controlPlane,omitempty"`
	// Certificate is the one that expires first.
	Certificate    CertificateStatus `json:"certificate"`
	NewestSnapshot *Snapshot         `json:"newestSnapshot"`
	// Rotations are those under way, among "ca", "encryption" and "service-account".
	Rotations []string `json:"rotations"`
	// Rehearsal is set for a copy that runs only etcd and the API servers.
	Rehearsal bool `json:"rehearsal,omitempty"`
	// Adoption is, for a cluster that RKE made, "converting", "reverting", "converted", "finishing" or "finished".
	Adoption string `json:"adoption,omitempty"`
}

// A HostStatus is one node's.
type HostStatus struct {
	Name      string        `json:"name"`
	Roles     []config.Role `json:"roles"`
	Reachable bool          `json:"reachable"`
	Ready     bool          `json:"ready"`
	Cordoned  bool          `json:"cordoned,omitempty"`
	Edge      bool          `json:"edge,omitempty"`
	// Connected says whether the API reaches its kubelet through the tunnel. It is nil for a node that needs none.
	Connected *bool `json:"connected,omitempty"`
	// Pending is set for an edge node that is offline, which leaves the cluster healthy.
	Pending    bool              `json:"pending,omitempty"`
	Kubelet    string            `json:"kubeletVersion"`
	Docker     string            `json:"dockerVersion"`
	Containers []ContainerStatus `json:"containers"`
}

// A ContainerStatus is one component's.
type ContainerStatus struct {
	Name    string `json:"name"`
	Image   string `json:"image"`
	Running bool   `json:"running"`
	Healthy bool   `json:"healthy"`
}

// A MemberStatus is one etcd member's.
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

// GetStatus looks at the cluster, and changes nothing. An unhealthy cluster is no error.
func GetStatus(ctx context.Context, c *config.Config, o Options) (Status, error) {
	s, err := open(c, o)
	if err != nil {
		return Status{}, err
	}
	defer s.close(ctx)
	return s.status(ctx)
}

func (s *session) status(ctx context.Context) (Status, error) {
	status := Status{Problems: []string{}, Rotations: []string{}}
	problem := func(format string, args ...any) {
		status.Problems = append(status.Problems, fmt.Sprintf(format, args...))
	}
	if err := s.look(ctx); err != nil {
		return Status{}, err
	}
	desired, err := s.observe(ctx, false)
	if err != nil {
		return Status{}, err
	}
	status.Rehearsal = s.world.State.Rehearsal
	// These come first, since they explain the rest.
	for _, err := range []error{plan.CheckName(s.config, s.world.ClusterNames()), plan.CheckNoRestore(s.world.State), plan.CheckOneEtcd(s.world)} {
		if err != nil {
			problem("%s", strings.ReplaceAll(err.Error(), "\n", "; "))
		}
	}
	explained := s.world.State.Restoring != "" || len(s.world.EtcdClusters) > 1
	connected := s.connected(ctx)
	status.Hosts, status.ControlPlane = []HostStatus{}, s.hostedStatus(problem)
	for _, n := range desired.Nodes {
		pending, problem := slices.Contains(s.pending, n.Name), problem
		if pending {
			problem = func(string, ...any) {}
		}
		h := s.hostStatus(n, desired, problem)
		if h.Edge, h.Pending, h.Connected = n.Edge, pending, connected[n.Name]; h.Connected != nil && !*h.Connected {
			problem("%s is not connected to the tunnel", n.Name)
		}
		status.Hosts = append(status.Hosts, h)
	}
	if api := s.world.API; api == nil {
		problem("no API server answers")
	} else if !status.Rehearsal {
		if desired.HasDNS(api) && (api.DNS == nil || api.DNS.Status.AvailableReplicas == 0) {
			problem("cluster DNS is not available")
		}
		status.Problems = append(status.Problems, s.checkPodsCanWork(ctx)...)
		if wrong := s.checkEndpoint(ctx); wrong != "" {
			problem("%s", wrong)
		}
	}
	if status.Etcd = membersOf(s.world.Etcd); !explained {
		s.etcdStatus(problem)
	}
	if status.Adoption = string(s.world.State.Adoption.Standing); s.world.State.Adoption.Mixed() {
		problem("an adoption was cut off: `slipway adopt` goes on with it, and `slipway adopt --rollback` goes back")
	}
	s.keyStatus(&status, problem)
	if all := s.snapshots(ctx); len(all) > 0 {
		status.NewestSnapshot = &all[0]
	}
	status.Healthy = len(status.Problems) == 0
	return status, nil
}

func (s *session) etcdStatus(problem func(string, ...any)) {
	for _, err := range plan.EtcdProblems(s.world.Etcd) {
		problem("%v", err)
	}
	for _, m := range s.world.Etcd {
		if m.Diverged {
			problem("the etcd member %s has other data than the rest: if those agree, `slipway up` replaces it", m)
		} else if !m.Healthy || m.Learner {
			problem("the etcd member %s is down, or does not vote", m)
		}
	}
	if !s.config.Services.Etcd.External() && !s.world.Etcd.Quorum() {
		problem("etcd has no quorum")
	}
	for _, pod := range slices.Sorted(maps.Keys(s.world.Hosted.Schedules)) {
		if failure := s.world.Hosted.Schedules[pod].Failure; failure != "" {
			problem("%s: %s", pod, failure)
		}
	}
}

func membersOf(members etcd.Members) []MemberStatus {
	list := []MemberStatus{}
	for _, m := range members {
		list = append(list, MemberStatus{m.String(), m.Healthy, m.Leader, m.Learner, m.Version, m.Size})
	}
	return list
}

func (s *session) keyStatus(status *Status, problem func(string, ...any)) {
	names, first := s.world.State.PKI.ExpiringBy(time.Now().AddDate(10000, 0, 0))
	if status.Certificate = (CertificateStatus{names[0], first}); time.Now().After(first) {
		problem("the certificate %s has expired", names[0])
	}
	r := s.world.State.Rotations
	for name, rotation := range map[string]state.Rotation{"ca": r.CA, "service-account": r.Tokens, "encryption": r.Encryption} {
		if rotation.Phase != "" {
			status.Rotations = append(status.Rotations, name)
		}
	}
	slices.Sort(status.Rotations)
}

func (s *session) hostStatus(n config.Node, desired *plan.Desired, problem func(string, ...any)) HostStatus {
	seen := s.world.Hosts[n.Name]
	h := HostStatus{Name: n.Name, Roles: n.Roles, Reachable: seen != nil, Containers: []ContainerStatus{}}
	if api := s.world.API; api != nil && !s.world.State.Rehearsal {
		why := kube.NotReady(api.Nodes[n.Name])
		if h.Ready = why == ""; !h.Ready {
			problem("%s %s", n.Name, why)
		}
		if node := api.Nodes[n.Name]; node != nil {
			h.Kubelet, h.Cordoned = node.Status.NodeInfo.KubeletVersion, node.Spec.Unschedulable
			for _, wrong := range health.OfNode(node) {
				problem("%s", wrong)
			}
		}
	}
	if seen == nil {
		problem("%s cannot be reached%s", n.Name, s.whyUnreachable(n.Name))
		return h
	}
	h.Docker = seen.Info.Version
	if seen.EtcdDamage != "" {
		problem("%s: etcd's data is damaged (%s): `slipway up` replaces the member", n.Name, seen.EtcdDamage)
	}
	if failure := seen.SnapshotFailure(); failure != "" {
		problem("%s: %s", n.Name, failure)
	}
	for _, c := range desired.Components[n.Name] {
		name := c.Spec.Name
		container := seen.Containers[name]
		h.Containers = append(h.Containers, ContainerStatus{name, container.Image, container.Running, seen.Healthy(name)})
		if !container.Running {
			problem("%s: %s is not running", n.Name, name)
		} else if !seen.Healthy(name) {
			problem("%s: %s is unhealthy: %s", n.Name, name, seen.Unhealthy[name])
		}
	}
	return h
}

// whyUnreachable is the first line of a host's failure, after a colon, or else empty.
func (s *session) whyUnreachable(host string) string {
	failures, _ := s.unreachable.(interface{ Unwrap() []error }) //nolint:errorlint // only the list of hosts' failures is meant
	if failures == nil {
		return ""
	}
	for _, err := range failures.Unwrap() {
		if failure, ok := errors.AsType[*step.Failure](err); ok && failure.Host == host {
			cause, _, _ := strings.Cut(failure.Err.Error(), "\n")
			return ": " + cause
		}
	}
	return ""
}

// A LogQuery says which log to read.
type LogQuery struct {
	Host      string // a node's name or address
	Component string
	Tail      int
	Follow    bool // until the context ends
}

// Logs copies a component's log.
func Logs(ctx context.Context, c *config.Config, o Options, q LogQuery, to io.Writer) error {
	s, err := newSession(c, o)
	if err != nil {
		return err
	}
	defer s.close(ctx)
	i := slices.IndexFunc(s.nodes, func(n config.Node) bool { return n.Name == q.Host || n.Address == q.Host })
	if i < 0 && c.Hosted != nil {
		return fmt.Errorf("the file has no node %s; for the control plane, use `kubectl -n %s logs` in the host cluster", q.Host, c.Hosted.Namespace)
	} else if i < 0 {
		return fmt.Errorf("the file has no node %s: give its hostname_override or address", q.Host)
	}
	n := s.nodes[i]
	if _, err := s.connect(ctx, s.nodes[i:i+1]); err != nil {
		return err
	}
	has := slices.DeleteFunc(services.Names(), func(name string) bool { return !s.world.Hosts[n.Name].Containers[name].Ours() })
	switch {
	case len(has) == 0 && s.world.Hosts[n.Name].HasRKE():
		return fmt.Errorf("%s: RKE runs it, so use `docker logs` there; `slipway adopt --check` says what it would take to adopt that cluster", n.Name)
	case len(has) == 0:
		return fmt.Errorf("%s runs none of Slipway's components: run `slipway up` first", n.Name)
	case !slices.Contains(has, q.Component):
		return fmt.Errorf("%s has no component %s; it has: %s", n.Name, q.Component, strings.Join(has, ", "))
	}
	if err := s.env.Hosts[n.Name].Docker.Logs(ctx, q.Component, q.Tail, q.Follow, to); ctx.Err() == nil {
		return err
	}
	return nil
}
