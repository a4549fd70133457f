package node

import (
	"maps"
	"slices"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/internal/actual"
	"github.com/slipway-k8s/slipway/internal/phase"
	"github.com/slipway-k8s/slipway/internal/phase/persist"
	"github.com/slipway-k8s/slipway/internal/plan"
	"github.com/slipway-k8s/slipway/internal/state"
	"github.com/slipway-k8s/slipway/services"
)

// isLost is true of a node that restored data still shows as Ready, and whose host is gone.
func isLost(in phase.Input, n state.Node) bool { return in.State.Restored && in.Host(n.Name) == nil }

// DeleteLost deletes the nodes that only restored data has, before the scheduler can put pods on them.
func DeleteLost(b *plan.Builder, in phase.Input) error {
	var steps []plan.Step
	for _, n := range in.State.LeavingNodes() {
		if isLost(in, n) {
			steps = append(steps, Delete{Host: n.Name, Reason: "the node exists only in the restored data"})
		}
	}
	b.Add("Delete lost nodes", steps...)
	return nil
}

func departing(in phase.Input) []state.Node {
	return slices.DeleteFunc(in.State.LeavingNodes(), func(n state.Node) bool { return isLost(in, n) })
}

// DrainDeparting moves the pods off the nodes that cluster.yml no longer has.
func DrainDeparting(b *plan.Builder, in phase.Input) error {
	var cordons, drains []plan.Step
	for _, n := range departing(in) {
		if mayHavePods(in, n) {
			cordons = append(cordons, Cordon{Host: n.Name})
			drains = append(drains, Drain{Host: n.Name, Input: in.Config.UpgradeStrategy.DrainInput})
		}
	}
	b.Add("Cordon departing nodes", cordons...)
	b.AddRolling("Drain departing nodes", 1, drains...)
	return nil
}

func mayHavePods(in phase.Input, n state.Node) bool {
	if api := in.Actual.API; api != nil {
		return api.Node(n.Name) != nil
	}
	// A control plane that comes back from its volumes still shows as Ready the nodes that `remove` has cleaned.
	return in.Host(n.Name) != nil || !in.ControlPlane.OutlivesNodes()
}

// DeleteThroughTunnel is [DeleteDeparting] for the hosts that the run reaches through the tunnel, which may close next.
func DeleteThroughTunnel(b *plan.Builder, in phase.Input) error {
	var deletions []plan.Step
	var names []string
	for _, n := range departing(in) {
		if in.Host(n.Name).NeedsTunnel() {
			deletions = append(deletions, Delete{Host: n.Name, Reason: whyDeleted(in, n.Name)})
			names = append(names, n.Name)
		}
	}
	b.Add("Delete edge nodes", deletions...)
	cleanThroughTunnel(b, in.Actual, names)
	return nil
}

func cleanThroughTunnel(b *plan.Builder, seen actual.Cluster, names []string) {
	var cleans, leaves []plan.Step
	for _, name := range names {
		h := seen.Hosts[name]
		cleans = append(cleans, cleanOf(name, h))
		leaves = append(leaves, LeaveTunnel{Host: name, DockerSocket: h.DockerSocket})
	}
	b.Add("Clean edge hosts", cleans...)
	b.Add("Disconnect edge hosts", leaves...)
}

// DeleteDeparting deletes the nodes that cluster.yml no longer has, and cleans their hosts.
// It also deletes etcd's data where a node has lost that role.
func DeleteDeparting(b *plan.Builder, in phase.Input) error {
	var deletions, cleans, helpers []plan.Step
	for _, n := range departing(in) {
		h := in.Host(n.Name)
		if h.NeedsTunnel() {
			continue
		}
		deletions = append(deletions, Delete{Host: n.Name, Reason: whyDeleted(in, n.Name)})
		if h == nil {
			continue
		}
		clean := cleanOf(n.Name, h)
		if h.MarkedForEtcd() {
			clean.PeerURL = services.PeerURL(config.Node{InternalAddress: n.InternalAddress})
		}
		cleans = append(cleans, clean)
		helpers = append(helpers, RemoveHelper{Host: n.Name})
	}
	for _, n := range in.Online {
		if h := in.Host(n.Name); h.MarkedForEtcd() && !n.Is(config.Etcd) {
			cleans = append(cleans, DeleteEtcdData{
				Host: n.Name, PeerURL: services.PeerURL(n), Folders: h.Marker().Folders, Existed: h.Marker().Existed,
				Marker: persist.MarkerFile(persist.Marker(in, n)),
			})
		}
	}
	b.Add("Delete nodes", deletions...)
	b.Add("Clean departed hosts", cleans...)
	b.Add("Remove departed hosts' helpers", helpers...)
	return nil
}

// CleanAll takes the cluster off every host that was observed.
func CleanAll(b *plan.Builder, seen actual.Cluster) {
	var cleans []plan.Step
	var throughTunnel []string
	for _, name := range slices.Sorted(maps.Keys(seen.Hosts)) {
		if h := seen.Hosts[name]; h.NeedsTunnel() {
			throughTunnel = append(throughTunnel, name)
		} else {
			cleans = append(cleans, cleanOf(name, h))
		}
	}
	cleanThroughTunnel(b, seen, throughTunnel)
	b.Add("Clean the hosts", cleans...)
	RemoveHelpers(b, seen)
}

// RemoveHelpers removes the helper container from every host that was reached directly, and the locks with it.
func RemoveHelpers(b *plan.Builder, seen actual.Cluster) {
	var helpers []plan.Step
	for _, name := range slices.Sorted(maps.Keys(seen.Hosts)) {
		if !seen.Hosts[name].NeedsTunnel() {
			helpers = append(helpers, RemoveHelper{Host: name})
		}
	}
	b.Add("Remove the helpers", helpers...)
}

func cleanOf(name string, h *actual.Host) Clean {
	clean := Clean{Host: name, Marker: h.Marker(), Unread: h.Unread(), ThroughTunnel: h.ThroughTunnel}
	for _, container := range slices.Sorted(maps.Keys(h.Containers)) {
		if h.Containers[container].Ours() {
			clean.Containers = append(clean.Containers, container)
		}
	}
	return clean
}
