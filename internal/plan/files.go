package plan

import (
	"cmp"
	"encoding/json"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/docker"
	"github.com/slipway-k8s/slipway/internal/state"
	"github.com/slipway-k8s/slipway/internal/step"
	"github.com/slipway-k8s/slipway/services"
)

func (p *planner) saveState() {
	if old := p.world.State; old == nil || old.Serial != p.State.Serial || p.world.Unsaved != "" {
		p.add("Save the state", 0, step.SaveState{State: p.State, Reason: p.stateReason()})
	}
	if p.Hosted != nil {
		p.add("Copy the state", 0, append(p.place(p.Hosted.State(p.State.Encode())), p.giveState(p.State, p.keepers())...)...)
	}
}

func (p *planner) stateReason() string {
	old := p.world.State
	if old == nil {
		return "new keys and certificates"
	}
	var issued []string
	for _, id := range slices.Sorted(maps.Keys(p.PKI.Leaves)) {
		if p.PKI.Leaves[id] != old.PKI.Leaves[id] {
			issued = append(issued, id)
		}
	}
	if now := p.State.Adoption.Standing; now != old.Adoption.Standing || now == state.Converting {
		return "the adoption is " + string(now)
	}
	if old.Rotations != p.State.Rotations {
		return "keys are being rotated"
	}
	if len(issued) > 0 {
		return "new certificates: " + step.Few(issued)
	}
	return cmp.Or(p.world.Unsaved, "the file changed")
}

// record saves a change to the state, here and on the hosts, if it is one.
func (p *planner) record(reason string, change func(*state.State)) {
	next := *p.saved
	next.Nodes = slices.Clone(next.Nodes)
	if change(&next); reflect.DeepEqual(&next, p.saved) || next.Encode() == p.saved.Encode() {
		return
	}
	next.Serial++
	p.saved = &next
	var copies []step.Step
	for _, n := range p.present {
		files := p.snapshotState(n.Name, &next)
		if n.Is(config.ControlPlane) {
			files = append(files, stateFile(&next))
		}
		if len(files) > 0 {
			copies = append(copies, step.WriteFiles{Host: n.Name, Files: files})
		}
	}
	p.add("Save the state", 0, step.SaveState{State: &next, Reason: reason})
	if p.Hosted != nil {
		copies = append(copies, step.Place{Object: p.Hosted.State(next.Encode())})
		copies = append(copies, p.giveState(&next, p.keepers())...)
	}
	p.add("Copy the state", 0, copies...)
}

func stateFile(s *state.State) docker.File {
	return docker.File{Path: services.StatePath, Content: s.Encode(), Mode: 0o600}
}

func (p *planner) writeFiles() {
	files := map[string][]docker.File{}
	for _, n := range p.present {
		h := p.world.Hosts[n.Name]
		// The marker goes first: it is what lets `remove` touch the rest.
		marker := p.marker(n, h)
		if old := h.Marker(); old != nil && old.Folders.Etcd != "" {
			// It names etcd's folders until their data has been deleted.
			marker.Folders = old.Folders
		}
		files[n.Name] = h.stale(markerFile(marker))
		if n.Is(config.ControlPlane) {
			files[n.Name] = append(files[n.Name], h.stale(stateFile(p.State))...)
		}
		files[n.Name] = append(files[n.Name], p.snapshotState(n.Name, p.State)...)
	}
	for _, ch := range p.changes {
		for _, f := range ch.files {
			if !slices.Contains(files[ch.host], f) {
				files[ch.host] = append(files[ch.host], f)
			}
		}
	}
	var writes, installs []step.Step
	for _, n := range p.present {
		if len(files[n.Name]) > 0 {
			writes = append(writes, step.WriteFiles{Host: n.Name, Files: files[n.Name]})
		}
		if p.needsPlugins(n.Name) && p.world.Hosts[n.Name].has(services.Containerd) {
			installs = append(installs, step.InstallPlugins{Host: n.Name, Plugins: p.Plugins()})
		}
	}
	p.add("Write keys and files", 0, writes...)
	p.add("Install CNI plugins", 0, installs...)
}

func (p *planner) marker(n config.Node, h *Host) services.Marker {
	marker := services.Marker{ClusterID: p.ID, ClusterName: p.Config.ClusterName, Node: n.Name, Folders: services.FoldersOf(p.Config).On(n), Plugin: p.Config.Network.Plugin, Adopted: p.State.Adopted()}
	if marker.Plugin == config.Calico || p.Config.Network.Backend().Type == "host-gw" {
		marker.Routed = strings.Fields(p.State.Network.Pods)
	}
	if old := h.Marker(); old != nil {
		marker.Existed = old.Existed
	} else if h.Facts != nil {
		marker.Existed = slices.DeleteFunc(marker.Folders.Shared(), func(dir string) bool { return !h.Facts.Exists[dir] })
		// RKE's snapshots are of the cluster that is adopted.
		if !marker.Adopted {
			marker.Existed = append(marker.Existed, h.entries(services.SnapshotDir, "*.zip")...)
		}
	}
	return marker
}

func markerFile(marker services.Marker) docker.File {
	encoded, _ := json.Marshal(marker) // strings always encode
	return docker.File{Path: services.MarkerPath, Content: string(encoded) + "\n", Mode: 0o644}
}

func (p *planner) needsPlugins(host string) bool {
	h := p.world.Hosts[host]
	return len(h.stale(p.Plugins().Receipt)) > 0 ||
		h.Facts != nil && slices.ContainsFunc(services.PluginPaths(), func(path string) bool { return !h.Facts.Exists[path] })
}

// saveKubeconfig keeps the server that the kubeconfig has, as long as it is still one.
func (p *planner) saveKubeconfig() error {
	// RKE's own may have been pointed at a load balancer since.
	if p.State.Adoption.Reversible() && p.Config.APIEndpoint == "" && p.GivesAdmin(p.world.Kubeconfig) {
		return nil
	}
	var first *step.SaveKubeconfig
	for _, server := range p.AdminServers(p.present) {
		content, err := p.AdminKubeconfig(server)
		if err != nil || content == p.world.Kubeconfig {
			return err
		}
		first = cmp.Or(first, &step.SaveKubeconfig{Content: content, Server: server})
	}
	p.add("Save the kubeconfig", 0, *first)
	return nil
}
