package services

import (
	"slices"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/pki"
)

// A Tier is a group of components that start together.
type Tier int

// The tiers. Package reconcile says in which order they start.
const (
	EtcdTier Tier = iota + 1
	TunnelTier
	APITier
	ControllerTier // whatever needs only an API server
	RuntimeTier
	NodeTier // whatever runs pods, or serves them
)

// A Stop says when a component is removed from a host that should no longer have it.
type Stop int

// The components of a host that is removed go with the host's other data, unless they have one of these.
const (
	StopControlPlane Stop = iota + 1 // one host at a time, before its member leaves etcd
	StopTunnel                       // once no API server uses the tunnel
	StopLast                         // after its member has left etcd
)

// A row describes one component. To add a component, add its row and the file with its build function.
type row struct {
	name  string
	runs  func(*config.Config, config.Node) bool
	build func(host) *builder
	// certificates are the leaves that `cert rotate --service` issues again.
	certificates []string
	tier         Tier
	stop         Stop
	// stopOrder sorts the components that stop in one step, lowest first.
	stopOrder int
	// controlPlane is set if --update-only leaves the component as it is.
	controlPlane bool
	// stopsForRestore is set if the component keeps state from etcd's data, or writes to it.
	stopsForRestore bool
}

// componentTable lists the components in the order in which they depend on each other.
func componentTable() []row {
	return []row{
		{
			name: Etcd, runs: withRole(config.Etcd), build: host.etcd, certificates: []string{pki.Etcd},
			tier: EtcdTier, stop: StopLast, stopOrder: 8, controlPlane: true, stopsForRestore: true,
		},
		{
			name: TunnelServer, runs: runsTunnelServer, build: host.tunnelServer,
			certificates: []string{pki.TunnelServer},
			tier:         TunnelTier, stop: StopTunnel, stopOrder: 6, controlPlane: true,
		},
		{
			name: APIServer, runs: withRole(config.ControlPlane), build: host.apiServer,
			certificates: []string{pki.APIServer, pki.KubeletClient, pki.EtcdClient, pki.FrontProxyClient},
			tier:         APITier, stop: StopControlPlane, stopOrder: 5, controlPlane: true, stopsForRestore: true,
		},
		{
			name: ControllerManager, runs: withRole(config.ControlPlane), build: host.controllerManager,
			certificates: []string{pki.ControllerManager},
			tier:         ControllerTier, stop: StopControlPlane, stopOrder: 3, controlPlane: true,
			stopsForRestore: true,
		},
		{
			name: Scheduler, runs: withRole(config.ControlPlane), build: host.scheduler,
			certificates: []string{pki.Scheduler},
			tier:         ControllerTier, stop: StopControlPlane, stopOrder: 4, controlPlane: true,
			stopsForRestore: true,
		},
		{
			name: APIProxy, runs: runsAPIProxy, build: host.apiProxy, certificates: []string{pki.APIProxy},
			tier: ControllerTier,
		},
		{
			name: TunnelAgent, runs: runsAgent, build: host.tunnelAgent, certificates: []string{pki.TunnelAgent},
			tier: TunnelTier, stop: StopTunnel, stopOrder: 7,
		},
		{name: EdgeNetwork, runs: onEdge, build: host.edgeNetwork, tier: RuntimeTier},
		{name: Containerd, runs: everywhere, build: host.containerd, tier: RuntimeTier},
		{
			// A kubelet registers only when it starts, and a snapshot may not have its node.
			name: Kubelet, runs: everywhere, build: host.kubelet, certificates: []string{pki.Node, pki.Kubelet},
			tier: NodeTier, stop: StopLast, stopOrder: 1, stopsForRestore: true,
		},
		{
			name: KubeProxy, runs: everywhere, build: host.kubeProxy, certificates: []string{pki.KubeProxy},
			tier: NodeTier,
		},
		{name: EdgeDNS, runs: onEdge, build: host.edgeDNS, tier: NodeTier},
		{
			name: Snapshots, runs: runsSnapshots, build: host.snapshots,
			tier: ControllerTier, stop: StopLast, stopOrder: 2, stopsForRestore: true,
		},
	}
}

func everywhere(*config.Config, config.Node) bool { return true }

func onEdge(_ *config.Config, n config.Node) bool { return n.Edge }

func withRole(role config.Role) func(*config.Config, config.Node) bool {
	return func(_ *config.Config, n config.Node) bool { return n.Is(role) }
}

func runsTunnelServer(c *config.Config, n config.Node) bool {
	return n.Is(config.ControlPlane) && c.Tunnels()
}

func runsAPIProxy(_ *config.Config, n config.Node) bool { return !n.Is(config.ControlPlane) }

func runsSnapshots(c *config.Config, n config.Node) bool {
	return n.Is(config.Etcd) && c.Services.Etcd.Schedule() > 0
}

func namesWhere(rows []row, matches func(row) bool) []string {
	var names []string
	for _, r := range rows {
		if matches(r) {
			names = append(names, r.name)
		}
	}
	return names
}

func inStopOrder() []row {
	return slices.SortedStableFunc(slices.Values(componentTable()), func(a, b row) int {
		return a.stopOrder - b.stopOrder
	})
}

func rowOf(name string) row {
	for _, r := range componentTable() {
		if r.name == name {
			return r
		}
	}
	return row{}
}

// Names lists the components in the order in which they depend on each other.
func Names() []string { return namesWhere(componentTable(), func(row) bool { return true }) }

// InTiers lists the components of some tiers, in the order of [Names].
func InTiers(tiers ...Tier) []string {
	return namesWhere(componentTable(), func(r row) bool { return slices.Contains(tiers, r.tier) })
}

// StoppedWith lists the components that are removed at one point of a run, in the order in which they stop.
func StoppedWith(stop Stop) []string {
	return namesWhere(inStopOrder(), func(r row) bool { return r.stop == stop })
}

// StoppedForRestore lists the components that stop while etcd's data is replaced, in the order in which they stop.
func StoppedForRestore() []string {
	return namesWhere(inStopOrder(), func(r row) bool { return r.stopsForRestore })
}

// InControlPlane reports whether --update-only leaves a component as it is.
func InControlPlane(name string) bool { return rowOf(name).controlPlane }

// LeavesOf names the certificates of a component, or of "admin". It is nil if there are none.
func LeavesOf(name string) []string {
	if name == "admin" {
		return []string{pki.Admin}
	}
	return rowOf(name).certificates
}
