package actual

import (
	"cmp"
	"encoding/json"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/docker"
	"github.com/slipway-k8s/slipway/hosts"
	"github.com/slipway-k8s/slipway/internal/firewall"
	"github.com/slipway-k8s/slipway/internal/kernel"
	"github.com/slipway-k8s/slipway/services"
)

// A Host is what one host showed.
type Host struct {
	Info       docker.Info
	Containers map[string]docker.Container
	// Key is the SSH key that the host presented.
	Key string
	// ThroughTunnel is set if the run reaches the host through the tunnel that the host dials.
	ThroughTunnel bool
	DockerSocket  string
	// Adoptable names the containers that another tool made, and that an adoption takes over.
	Adoptable map[string]bool
	Images    docker.ImageSet
	Pinned    []string // images in the host's containerd; read only if the plan can depend on them
	// Facts is nil if the helper container is not running. A preview does not start the helper.
	Facts *hosts.Facts
	// Machine is read only on a host that has none of a cluster's containers yet, and whose helper is running.
	Machine *hosts.Machine
	// Firewalls are those that are on. They are read only if a host is new, or if a component here is stopped.
	Firewalls []firewall.Firewall
	// Unhealthy has the error of each running component that failed its probe.
	Unhealthy map[string]string
	// EtcdDamage is what the log of a stopped etcd member says about damage to its data.
	EtcdDamage string
}

// Query lists the facts to read from a node's host.
func Query(c *config.Config, n config.Node) hosts.Query {
	folders := services.FoldersOf(c)
	read := []string{
		services.MarkerPath, services.SnapshotFailure, services.CAPath(c), services.CNIConfig,
		kernel.InotifyInstances().Path(),
	}
	for registry := range c.RegistryCAs() {
		read = append(read, docker.CAPath(registry))
	}
	var enteredByEtcd []string
	if n.Is(config.Etcd) && c.Services.Etcd.UID != 0 {
		enteredByEtcd = []string{folders.Config, folders.Certificates()}
	}
	name := n.InternalAddress
	if n.Edge {
		name = "" // the node may have moved to where that name means nothing
	}
	return hosts.Query{
		Name: name,
		Exists: slices.Concat(services.PluginPaths(), folders.Shared(), []string{
			folders.EtcdData(), folders.RestoreDir(), services.CAPath(c),
			resolvedConf, services.SnapshotFailure, docker.KeptDir,
		}),
		List: []string{
			folders.Config, folders.Kubelet, folders.Containerd, path.Dir(services.CNIConfig),
			docker.CertsDir, services.SnapshotDir, folders.Etcd,
		},
		Read:        read,
		Shared:      []string{folders.Kubelet, "/run"},
		FileSystems: []string{folders.Containerd},
		Resolvers:   resolvConfs(),
		Access:      enteredByEtcd,
		Foreign:     services.UserFilePaths(c, n),
	}
}

// ClosedToEtcd reports whether a folder of the [Query] exists, and etcd's user may not enter it.
func (h *Host) ClosedToEtcd(c *config.Config, folder string) bool {
	access, exists := h.Facts.Access[folder]
	return exists && !access.Admits(c.Services.Etcd.UID, c.Services.Etcd.GID)
}

// Marker returns the host's marker file, or nil if it has none.
func (h *Host) Marker() *services.Marker {
	var m services.Marker
	if h.Facts == nil || json.Unmarshal([]byte(h.Facts.Contents[services.MarkerPath]), &m) != nil {
		return nil
	}
	return &m
}

// MarkedForEtcd reports whether the host's marker names a folder for etcd's data.
func (h *Host) MarkedForEtcd() bool {
	m := h.Marker()
	return m != nil && m.Folders.Etcd != ""
}

// ClusterID is the id of the Slipway cluster on the host. It is empty if there is none.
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

// NeedsTunnel is true of a host that the run has reached, and only through the tunnel.
func (h *Host) NeedsTunnel() bool { return h != nil && h.ThroughTunnel }

// Unread is true of a host of the cluster whose files could not be read.
func (h *Host) Unread() bool { return h.Facts == nil && h.ClusterID() != "" }

// Healthy reports whether a component runs and passed its probe.
func (h *Host) Healthy(component string) bool {
	return h.Containers[component].Running && h.Unhealthy[component] == ""
}

// Has reports whether a component has a container. An interrupted run may have renamed it.
func (h *Host) Has(component string) bool {
	return h.Containers[component].Ours() || h.Containers[docker.Previous(component)].Ours()
}

// LastHealthy returns the last container of a component that passed its health gate.
func (h *Host) LastHealthy(component string) docker.Container {
	if previous, interrupted := h.Containers[docker.Previous(component)]; interrupted {
		return previous
	}
	return h.Containers[component]
}

// Exists reports whether a path of the [Query] was seen on the host.
func (h *Host) Exists(file string) bool { return h != nil && h.Facts != nil && h.Facts.Exists[file] }

// Glob lists the paths in a folder of the [Query] that match a pattern.
func (h *Host) Glob(dir, pattern string) []string {
	if h == nil || h.Facts == nil {
		return nil
	}
	return slices.DeleteFunc(slices.Sorted(maps.Keys(h.Facts.Exists)), func(found string) bool {
		matches, _ := path.Match(pattern, path.Base(found)) // the patterns are fixed
		return !matches || path.Dir(found) != dir
	})
}

// StaleFiles returns the files that the host lacks, has with other content, or has not finished changing.
func (h *Host) StaleFiles(files ...docker.File) []docker.File {
	if h.Unread() {
		return nil // the plan warns that this is unknown
	}
	if h.Facts == nil {
		return files
	}
	return slices.DeleteFunc(slices.Clone(files), func(f docker.File) bool {
		return h.Facts.Files[f.Path] == f.Summary() && !h.Facts.Uncommitted[f.Path]
	})
}

// HasEtcdData reports whether the host has an etcd member's data.
// If the host's files were not read, its containers decide.
func (h *Host) HasEtcdData(folders services.Folders) bool {
	if h != nil && h.Facts == nil {
		return h.MayRunEtcd()
	}
	return h.Exists(folders.EtcdData())
}

// SnapshotFailure says how the host's last scheduled snapshot failed. It is empty if it did not fail.
func (h *Host) SnapshotFailure() string {
	if !h.Has(services.Snapshots) || !h.Exists(services.SnapshotFailure) {
		return ""
	}
	recorded := strings.TrimSpace(h.Facts.Contents[services.SnapshotFailure])
	return cmp.Or(recorded, "a scheduled snapshot failed, and its error could not be saved; "+
		"check the host's free disk space")
}
