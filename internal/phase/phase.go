// Package phase says what a phase of planning is, and what it may read. Each package below it holds one feature's
// phases, with the steps that they plan. Package reconcile lists the phases in order.
package phase

import (
	"slices"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/internal/actual"
	"github.com/slipway-k8s/slipway/internal/desired"
	"github.com/slipway-k8s/slipway/internal/plan"
	"github.com/slipway-k8s/slipway/internal/state"
	"github.com/slipway-k8s/slipway/services"
)

// A Func is a phase: it adds stages to a plan. It uses no client, so planning changes nothing.
type Func func(*plan.Builder, Input) error

// Skip is the phase that plans nothing.
func Skip(*plan.Builder, Input) error { return nil }

// Sequence is the phase that runs several in order, until one fails or stops the plan.
func Sequence(phases ...Func) Func {
	return func(b *plan.Builder, in Input) error {
		for _, next := range phases {
			if b.Done() {
				break
			}
			b.Fail(next(b, in))
		}
		return nil
	}
}

// Options are the choices of one run.
type Options struct {
	SkipPortCheck       bool
	IgnoreDockerVersion bool
	// UpdateOnly leaves the existing etcd and control-plane containers as they are.
	UpdateOnly bool
	// PruneData lets a CustomResourceDefinition, a namespace or a volume be deleted.
	PruneData bool
	// CheckBackups ends the run with a snapshot, if none has been seen to arrive where snapshots go now.
	CheckBackups bool
	// IgnoreWorkloads lets an adoption go on, and end, though workloads that were ready are not.
	IgnoreWorkloads bool
	Rotate          Rotate
	// Limit, if it is not nil, has the names of the only nodes whose components, files, labels and taints change.
	Limit map[string]bool
	// Preview is set for a plan that is only shown. Such a plan lists the drains that would not finish, where a run
	// refuses to begin.
	Preview bool
}

// Rotate says which rotations a run continues. Every run continues a rotation of the encryption key.
type Rotate struct {
	CA, Tokens bool
	// These go past the pause, if the rotation has reached it.
	FinishCA, FinishTokens bool
	// Force continues though pods depend on the old key.
	Force bool
}

// Input is all that a phase may read. No phase changes it.
type Input struct {
	Desired *desired.Cluster
	Config  *config.Config // of Desired
	State   *state.State   // of Desired
	Actual  actual.Cluster
	Options Options
	// Each node of cluster.yml is in one of these. A deferred node is an offline edge node, and holds up nothing.
	Online, Unreachable, Deferred Nodes
	ControlPlane                  ControlPlane
	Members                       Members
	Changes                       Changes
}

// NewInput sorts the nodes by whether they were reached. It leaves Members and Changes empty.
func NewInput(d *desired.Cluster, seen actual.Cluster, controlPlane ControlPlane, o Options) Input {
	in := Input{Desired: d, Config: d.Config, State: d.State, Actual: seen, Options: o, ControlPlane: controlPlane}
	for _, n := range d.Nodes {
		switch {
		case seen.Hosts[n.Name] != nil:
			in.Online = append(in.Online, n)
		case n.Edge:
			in.Deferred = append(in.Deferred, n)
		default:
			in.Unreachable = append(in.Unreachable, n)
		}
	}
	return in
}

// Host returns what a node's host showed. It is nil if the host was not reached.
func (in Input) Host(name string) *actual.Host { return in.Actual.Hosts[name] }

// Chosen returns the online nodes that the run may change.
func (in Input) Chosen() Nodes {
	if in.Options.Limit == nil {
		return in.Online
	}
	return in.Online.Where(func(n config.Node) bool { return in.Options.Limit[n.Name] })
}

// Folders are where the cluster's data is on a host.
func (in Input) Folders() services.Folders { return services.FoldersOf(in.Config) }

// APIUnseen is true of a cluster whose objects exist and could not be read.
func (in Input) APIUnseen() bool { return in.Actual.API == nil && in.State.Established }

// APIServersHeldBack reports whether this run leaves some API server as it is.
func (in Input) APIServersHeldBack() bool {
	return in.Options.UpdateOnly || len(in.Unreachable.With(config.ControlPlane)) > 0
}

// ReachesEverything reports whether this run updates every component on every host.
func (in Input) ReachesEverything() bool {
	return len(in.Unreachable) == 0 && !in.Options.UpdateOnly && in.Options.Limit == nil
}

// OtherAPIServers names the online control-plane hosts other than this one.
func (in Input) OtherAPIServers(host string) []string {
	return in.Online.With(config.ControlPlane).Where(func(n config.Node) bool { return n.Name != host }).Names()
}

// Nodes is a list of nodes, sorted by name.
type Nodes []config.Node

// Where returns the nodes that match.
func (all Nodes) Where(matches func(config.Node) bool) Nodes {
	var found Nodes
	for _, n := range all {
		if matches(n) {
			found = append(found, n)
		}
	}
	return found
}

// With returns the nodes that have a role.
func (all Nodes) With(role config.Role) Nodes {
	return all.Where(func(n config.Node) bool { return n.Is(role) })
}

// Edge returns the edge nodes, or with false all the other nodes.
func (all Nodes) Edge(edge bool) Nodes {
	return all.Where(func(n config.Node) bool { return n.Edge == edge })
}

// Names lists the nodes' names.
func (all Nodes) Names() []string {
	var names []string
	for _, n := range all {
		names = append(names, n.Name)
	}
	return names
}

// ControlPlane answers the phases' questions about the control plane, wherever it runs.
type ControlPlane interface {
	// CheckReachable returns an error if the run has no way to the control plane.
	CheckReachable(Input) error
	// EtcdPlaces names the hosts or pods that can store a snapshot: now, and when the run ends.
	EtcdPlaces(Input) (now, afterwards []string)
	// EtcdChange says what the run does to the running etcd members.
	EtcdChange(Input) EtcdChange
	// APIServersUse reports whether every API server is seen to have started with an encryption configuration.
	APIServersUse(in Input, encryption string) bool
	// CopyState returns the steps that store a state wherever the control plane keeps it, other than on hosts.
	CopyState(*plan.Builder, Input, *state.State) []plan.Step
	// Images lists the images that the control plane needs, other than on hosts.
	Images() []string
	// OutlivesNodes reports whether etcd's data can survive `slipway remove`, and so can list nodes that are gone.
	OutlivesNodes() bool
}

// An EtcdChange is what a run does to the running etcd members.
type EtcdChange struct {
	// NeedsSnapshot is set if a member gets another image, or loses its data with its pod.
	NeedsSnapshot bool
	// Differences names the flags and other parts in which some member is not up to date.
	Differences []string
	// Ephemeral is set if the members' volumes may not last.
	Ephemeral bool
}

// Members is how the membership of an etcd on hosts changes. Dead members are removed first, since no member can join
// while one is down. Departing members are removed last, after their successors have joined.
type Members struct {
	Dead, Joining, Departing []plan.Step
}

// Joins reports whether a host joins etcd in this run.
func (m Members) Joins(host string) bool {
	return slices.ContainsFunc(m.Joining, func(s plan.Step) bool { return s.Describe().Host == host })
}
