package persist

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/docker"
	"github.com/slipway-k8s/slipway/internal/phase"
	"github.com/slipway-k8s/slipway/internal/phase/inotify"
	"github.com/slipway-k8s/slipway/internal/plan"
	"github.com/slipway-k8s/slipway/internal/staticpod"
	"github.com/slipway-k8s/slipway/services"
)

// HostFiles writes each host's marker, its copy of the state, and the files that no running container reads.
func HostFiles(b *plan.Builder, in phase.Input) error {
	stored := newStoredState(b, in, in.State)
	files := map[string][]docker.File{}
	for _, n := range in.Online {
		h := in.Host(n.Name)
		marker := Marker(in, n)
		// The marker names etcd's folders until their data has been deleted.
		if h.MarkedForEtcd() {
			marker.Folders = h.Marker().Folders
		}
		// The marker goes first: it is what lets `remove` touch the rest.
		files[n.Name] = h.StaleFiles(MarkerFile(marker))
		if n.Is(config.ControlPlane) {
			files[n.Name] = append(files[n.Name], h.StaleFiles(stored.file)...)
		}
		files[n.Name] = append(files[n.Name], stored.forSnapshots(n.Name)...)
	}
	for _, change := range in.Changes {
		for _, f := range change.Files {
			if !slices.Contains(files[change.Host], f) {
				files[change.Host] = append(files[change.Host], f)
			}
		}
	}
	var writes []plan.Step
	for _, n := range in.Online {
		if len(files[n.Name]) > 0 {
			writes = append(writes, WriteFiles{Host: n.Name, Files: files[n.Name]})
		}
	}
	b.Add("Write keys and files", writes...)
	return nil
}

// Marker says which cluster and which node a host is.
func Marker(in phase.Input, n config.Node) services.Marker {
	marker := services.Marker{
		ClusterID: in.State.ClusterID, ClusterName: in.Config.ClusterName, Node: n.Name,
		Folders: in.Folders().On(n), Plugin: in.Config.Network.Plugin, Adopted: in.State.Adopted(),
	}
	if in.State.WasCanal {
		marker.Plugin = config.Canal // the pods' addresses and host ports are under Canal's names
	}
	if marker.Plugin == config.Calico || in.Config.Network.Backend().Type == "host-gw" {
		marker.Routed = strings.Fields(in.State.Network.Pods)
	}
	h := in.Host(n.Name)
	if old := h.Marker(); old != nil {
		marker.Existed = old.Existed
	} else if h.Facts != nil {
		marker.Existed = slices.DeleteFunc(marker.Folders.Shared(), func(dir string) bool { return !h.Exists(dir) })
		// The snapshots on an adopted host are this cluster's own.
		if !marker.Adopted {
			marker.Existed = append(marker.Existed, h.Glob(services.SnapshotDir, "*.zip")...)
		}
	}
	return marker
}

// MarkerFile is a marker as a host stores it.
func MarkerFile(marker services.Marker) docker.File {
	encoded, _ := json.Marshal(marker) // strings always encode
	return docker.File{Path: services.MarkerPath, Content: string(encoded) + "\n", Mode: 0o644}
}

// DeleteUnusedFiles deletes the files that Slipway wrote on a host, and that no component there reads any more.
func DeleteUnusedFiles(b *plan.Builder, in phase.Input) error {
	// A component that is held back still reads its old files.
	if !in.ReachesEverything() {
		return nil
	}
	var steps []plan.Step
	folders := in.Folders()
	for _, n := range in.Online {
		facts := in.Host(n.Name).Facts
		if facts == nil {
			continue
		}
		unused := maps.Clone(facts.Files)
		// A static pod is deleted only after a yes, by a phase of its own.
		maps.DeleteFunc(unused, func(file, _ string) bool { return staticpod.Owns(folders, file) })
		for _, used := range usedPaths(in, n) {
			delete(unused, used)
		}
		if len(unused) > 0 {
			steps = append(steps, DeleteFiles{Host: n.Name, Paths: slices.Sorted(maps.Keys(unused))})
		}
	}
	b.Add("Delete unused files", steps...)
	return nil
}

func usedPaths(in phase.Input, n config.Node) []string {
	used := append(ComponentPaths(in, n.Name),
		services.MarkerPath, in.Desired.Plugins().Receipt.Path, inotify.SysctlFile)
	used = append(used, services.UserFilePaths(in.Config, n)...)
	if n.Is(config.ControlPlane) {
		used = append(used, services.StatePath)
	}
	if in.Desired.Runs(n.Name, services.Snapshots) {
		used = append(used, services.SnapshotState, services.SnapshotStateSum)
	}
	return used
}

// ComponentPaths lists the paths of the files that a host's components read, other than the host's own files.
func ComponentPaths(in phase.Input, host string) []string {
	var paths []string
	for _, c := range in.Desired.Components[host] {
		for _, f := range c.Files {
			if !f.Foreign {
				paths = append(paths, f.Path)
			}
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(paths)))
}
