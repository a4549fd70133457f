package plan

import (
	"maps"
	"slices"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/docker"
	"github.com/slipway-k8s/slipway/internal/step"
	"github.com/slipway-k8s/slipway/services"
)

// unwanted returns those of the containers that a host has and should not.
func (p *planner) unwanted(host string, names ...string) []string {
	h := p.world.Hosts[host]
	return slices.DeleteFunc(names, func(name string) bool {
		_, wanted := p.Component(host, name)
		return wanted || h == nil || !h.has(name)
	})
}

func (p *planner) retire(title string, parallel int, heirs bool, names ...string) {
	var steps []step.Step
	for _, n := range p.State.Nodes {
		retire := step.Retire{Host: n.Name, Names: p.unwanted(n.Name, slices.Clone(names)...), Reason: "the node's roles have changed"}
		if n.Leaving {
			retire.Reason = "the node is removed"
		}
		if heirs && slices.Contains(retire.Names, services.APIServer) {
			retire.Heirs = p.apiServersBut(n.Name)
		}
		// A node that is leaving needs its proxy until it has been drained.
		if len(retire.Names) > 0 && (!n.Leaving || names[0] != services.APIProxy) {
			steps = append(steps, retire)
		}
	}
	p.add(title, parallel, steps...)
}

// departures takes away the nodes and roles that the file has dropped, once their successors work.
func (p *planner) departures() {
	var cordons, drains, deletions, drops, cleans, helpers []step.Step
	for _, n := range p.State.Nodes {
		if !n.Leaving || p.lost(n) {
			continue
		}
		// A hosted cluster that comes back from its volumes still shows as Ready the nodes that `remove` has cleaned.
		if api := p.world.API; api == nil && (p.Hosted == nil || p.world.Hosts[n.Name] != nil) || api != nil && api.Nodes[n.Name] != nil {
			cordons = append(cordons, step.Cordon{Host: n.Name})
			drains = append(drains, step.Drain{Host: n.Name, Input: p.Config.UpgradeStrategy.DrainInput})
		}
		deletions = append(deletions, step.DeleteNode{Host: n.Name, Reason: "it is not in the file"})
		h := p.world.Hosts[n.Name]
		if h == nil {
			continue
		}
		if h.HasRKE() {
			drops = append(drops, p.dropRKE(n.Name))
		}
		clean := cleanOf(n.Name, h)
		if clean.Marker != nil && clean.Marker.Folders.Etcd != "" {
			clean.PeerURL = services.PeerURL(config.Node{InternalAddress: n.InternalAddress})
		}
		cleans, helpers = append(cleans, clean), append(helpers, step.RemoveHelper{Host: n.Name})
	}
	p.add("Cordon departing nodes", 0, cordons...)
	p.add("Drain departing nodes", 1, drains...)
	p.retire("Stop departing control planes", 1, true, services.ControllerManager, services.Scheduler, services.APIServer)
	// An API server that was held back still depends on it.
	if !p.apiServersHeldBack() {
		p.retire("Close the tunnel", 0, false, services.TunnelServer, services.TunnelAgent)
	}
	var proxies []step.Step
	for _, ch := range p.changes {
		if ch.late {
			proxies = append(proxies, ch.step)
		}
	}
	p.add("Start API proxies", 0, proxies...)
	p.add("Leave etcd", 1, p.members.living...)
	p.retire("Stop departing components", 0, false, services.Kubelet, services.Snapshots, services.Etcd)
	p.deleteDepartingSnapshots()
	p.add("Remove RKE", 0, drops...)
	p.add("Delete nodes", 0, deletions...)
	p.add("Clean departed hosts", 0, append(cleans, p.dropData()...)...)
	p.add("Remove their helpers", 0, helpers...)
	p.add("Delete unused files", 0, p.unusedFiles()...)
}

func (p *planner) dropData() []step.Step {
	var steps []step.Step
	for _, n := range p.present {
		h := p.world.Hosts[n.Name]
		if m := h.Marker(); m != nil && m.Folders.Etcd != "" && !n.Is(config.Etcd) {
			steps = append(steps, step.DropData{Host: n.Name, PeerURL: services.PeerURL(n), Folders: m.Folders, Existed: m.Existed, Marker: markerFile(p.marker(n, h))})
		}
	}
	return steps
}

func (p *planner) unusedFiles() []step.Step {
	var steps []step.Step
	for _, n := range p.present {
		h := p.world.Hosts[n.Name]
		// A component that is held back still reads its old files.
		if h.Facts == nil || p.options.UpdateOnly || len(p.absent) > 0 {
			continue
		}
		unused := maps.Clone(h.Facts.Files)
		used := []docker.File{{Path: services.MarkerPath}, p.Plugins().Receipt}
		if n.Is(config.ControlPlane) {
			used = append(used, docker.File{Path: services.StatePath})
		}
		if _, scheduled := p.Component(n.Name, services.Snapshots); scheduled {
			used = append(used, docker.File{Path: services.SnapshotState}, docker.File{Path: services.SnapshotStateSum})
		}
		for _, c := range p.Components[n.Name] {
			used = append(used, c.Files...)
		}
		for _, f := range used {
			delete(unused, f.Path)
		}
		if len(unused) > 0 {
			steps = append(steps, step.DeleteFiles{Host: n.Name, Paths: slices.Sorted(maps.Keys(unused))})
		}
	}
	return steps
}
