// Package controlplane is the seam between the two places where etcd and the API servers can run: on the hosts
// (package onhosts), or as pods in a host cluster (package hosted). A run chooses its [Kind] once.
package controlplane

import (
	"context"
	"crypto/x509"
	"errors"
	"net"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/internal/actual"
	"github.com/slipway-k8s/slipway/internal/desired"
	"github.com/slipway-k8s/slipway/internal/etcd"
	"github.com/slipway-k8s/slipway/internal/fence"
	"github.com/slipway-k8s/slipway/internal/hosting"
	"github.com/slipway-k8s/slipway/internal/kube"
	"github.com/slipway-k8s/slipway/internal/phase"
	"github.com/slipway-k8s/slipway/internal/phase/backup"
	"github.com/slipway-k8s/slipway/internal/plan"
	"github.com/slipway-k8s/slipway/internal/state"
	"github.com/slipway-k8s/slipway/pki"
	"github.com/slipway-k8s/slipway/services"
)

// A Kind is one place for the control plane. Its methods use no client.
type Kind interface {
	// Location is what the next state says about where the control plane is.
	Location(actual.Cluster) state.Hosted
	// CheckLocation refuses a cluster whose control plane is somewhere else than cluster.yml says.
	CheckLocation(seen actual.Cluster, restoring bool) error
	// EtcdFolder is where a member has its data, as its shell sees it.
	EtcdFolder() string
	// Endpoint is the Service at which nodes reach the control plane. It is zero if they reach its hosts.
	Endpoint(actual.Cluster) (services.Endpoint, error)
	// Survivor returns the name of the node from whose etcd member the cluster is to be rebuilt.
	Survivor(nameOrAddress string) (string, error)
	// LogAdvice says how to read a log, for a name that is not a node's.
	LogAdvice() string
	Planner(*desired.Cluster) (Planner, error)
	Access(*plan.Env) Access
}

// A Planner plans the control plane. It uses no client. The methods that take a builder are phases of `up`.
type Planner interface {
	phase.ControlPlane
	// PlanMembers decides which etcd members on hosts are removed, and which join.
	PlanMembers(phase.Input) (phase.Members, error)
	// Check refuses changes that the control plane could not follow.
	Check(*plan.Builder, phase.Input) error
	// AwaitAddress ends the plan early if the API's address is not known yet.
	AwaitAddress(*plan.Builder, phase.Input) error
	// StartEtcd starts the members that do not run. It may end the plan early, until etcd has a quorum.
	StartEtcd(*plan.Builder, phase.Input) error
	// ChangeEtcd replaces the members that are not up to date, and joins new members.
	ChangeEtcd(*plan.Builder, phase.Input) error
	// RollServers starts or replaces the API servers.
	RollServers(*plan.Builder, phase.Input) error
	// RepairEtcd repairs the members that no earlier phase needed.
	RepairEtcd(*plan.Builder, phase.Input) error
	Restore(phase.Input, backup.Source) Restore
}

// Restore holds the phases with which a control plane takes a snapshot's data.
type Restore struct {
	// CheckRoom and Prepare stop nothing.
	CheckRoom, Prepare phase.Func
	// CopyState stores the state, before any data changes.
	CopyState phase.Func
	// SwapData puts the snapshot's data in place.
	SwapData phase.Func
	// CleanUp deletes what Prepare has made. DeleteOldData deletes the data that earlier restores have set aside.
	CleanUp, DeleteOldData phase.Func
	// ResumeWith is the --name with which an interrupted restore goes on.
	ResumeWith string
}

// Access reaches the control plane.
type Access interface {
	plan.ControlPlane
	// Observe reads whatever of the control plane is not on hosts. The last state may be nil.
	Observe(ctx context.Context, last *state.State) (hosting.Status, error)
	// Inspect adds the snapshot schedules to what Observe has read. With compare, it compares the objects too.
	Inspect(ctx context.Context, d *desired.Cluster, seen hosting.Status, compare bool) (hosting.Status, error)
	// Lock keeps other runs out. It returns nil if the hosts' own locks do that.
	Lock(ctx context.Context, holder string) (Lock, error)
	// Routes lists the ways to the API servers and to etcd's members, through the hosts that were reached.
	Routes(keys *state.State, reached []config.Node, seen actual.Cluster) Routes
	// Tunnel lists the ways to the Konnectivity servers, given the control-plane nodes. The keys may change during a run.
	Tunnel(nodes []config.Node, keys func() pki.Bundle) []kube.Dial
	// DialReadyAPI opens a connection to an API server that is ready.
	DialReadyAPI(ctx context.Context, reached []config.Node) (net.Conn, error)
	// Problems lists what is wrong with whatever of the control plane is not on hosts.
	Problems(hosting.Status) []string
	// Holders lists the pods that have a certificate.
	Holders(d *desired.Cluster, seen hosting.Status, name string) ([]Holder, error)
	// PlanRemoval plans the removal of whatever of the control plane is not on hosts.
	PlanRemoval(ctx context.Context, seen actual.Cluster, deleteVolumes bool) ([]plan.Stage, error)
}

// A Lock keeps other runs away from a cluster for as long as its holder lives.
type Lock interface {
	fence.Lock
	// Gone is closed when the lock is not held any more.
	Gone() <-chan struct{}
	Release(context.Context)
	// ReleaseAndLeave is Release at the end of a run, which need not wait for an answer.
	ReleaseAndLeave(context.Context)
}

// Routes are the ways to a control plane.
type Routes struct {
	API  []kube.Dial
	Etcd map[string]etcd.Dial // by host or pod
}

// A Holder is a host or a pod that should have a certificate.
type Holder struct {
	Name    string
	Unread  bool // its files could not be read
	Differs bool // its files are not up to date
	// Address is where it serves the certificate, and Served asks for the certificate there. Both may be unset.
	Address string
	Served  func(context.Context) (*x509.Certificate, error)
}

// ErrCannotMove refuses a cluster.yml that names another kind than the cluster has.
var ErrCannotMove = errors.New("a control plane cannot move between hosts and a host cluster while it runs\n" +
	"undo the change to hosted in cluster.yml, or restore a snapshot as a new cluster")
