package services

import (
	"cmp"
	"path"
	"regexp"
	"slices"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/docker"
	"github.com/slipway-k8s/slipway/pki"
)

// Paths on a host.
const (
	// HomeDir holds the copied programs, their start scripts and the record of Slipway's files.
	HomeDir = "/opt/slipway"
	// MarkerPath holds a [Marker]. It is written first and removed last.
	MarkerPath = HomeDir + "/cluster.json"
	// StatePath is a control-plane host's copy of the state. No container binds it.
	StatePath = "/var/lib/slipway/state.json"
	// RunDir holds containerd's socket and state, and the pods' address leases.
	RunDir = "/run/slipway"
	// ShimCgroup is where the pods' shims live, so that they outlive containerd's container.
	ShimCgroup = "/slipway-shims"
	// HostResolvConf names the host's own DNS servers.
	HostResolvConf = "/etc/resolv.conf"

	// CNIConfig is written by Flannel's pod, or for an edge node by a run. Of the files in its folder, containerd uses
	// the first by name.
	CNIConfig = "/etc/cni/net.d/10-slipway.conflist"

	configDir        = "/etc/kubernetes"
	sslDir           = configDir + "/ssl"
	containerdSocket = RunDir + "/containerd/containerd.sock"
)

func sslPath(name string) string { return path.Join(sslDir, name) }

// CAPath is where any cluster in RKE's layout has its CA.
func CAPath(c *config.Config) string { return TrustPath(c, pki.KubernetesCA) }

// A Marker says which cluster and which node a host is, and where that cluster keeps its data there.
type Marker struct {
	ClusterID   string  `json:"clusterID"`
	ClusterName string  `json:"clusterName,omitempty"`
	Node        string  `json:"node,omitempty"`
	Folders     Folders `json:"folders"`
	// Existed lists the folders of [Folders.Shared], and the snapshots, that existed before the cluster. They are kept
	// when the cluster is removed.
	Existed []string `json:"existed,omitempty"`
	// Plugin and Routed say what the pod network leaves on a host: Routed are the ranges that it has plain routes for.
	Plugin string   `json:"plugin,omitempty"`
	Routed []string `json:"routed,omitempty"`
	// Adopted is set if RKE made the cluster, whose pod network then goes by RKE's names.
	Adopted bool `json:"adopted,omitempty"`
}

// Folders are where a host's data is. They cannot move while the cluster runs.
type Folders struct {
	Config     string `json:"config"`
	Etcd       string `json:"etcd,omitempty"`
	EtcdWAL    string `json:"etcdWAL,omitempty"`
	Kubelet    string `json:"kubelet"`
	Containerd string `json:"containerd"`
}

// FoldersOf returns the folders that a configuration asks for.
func FoldersOf(c *config.Config) Folders {
	s := c.Services
	f := Folders{
		Config:     c.HostPath(configDir),
		Etcd:       c.EtcdHostPath(cmp.Or(s.Etcd.ExtraArgs["data-dir"], config.EtcdMount)),
		Kubelet:    path.Clean(cmp.Or(s.Kubelet.ExtraArgs["root-dir"], c.HostPath("/var/lib/kubelet"))),
		Containerd: path.Clean(s.Containerd.DataDir),
	}
	if dir := s.Etcd.ExtraArgs["wal-dir"]; dir != "" {
		f.EtcdWAL = c.EtcdHostPath(dir)
	}
	return f
}

// On leaves out the folders that a node has no use for, which may be someone else's.
func (f Folders) On(n config.Node) Folders {
	if !n.Is(config.Etcd) {
		f.Etcd, f.EtcdWAL = "", ""
	}
	return f
}

// Shared lists the folders that the cluster puts things in, and that someone else may have made.
func (f Folders) Shared() []string {
	return slices.DeleteFunc([]string{
		f.Config, f.Certificates(), f.Etcd, f.EtcdWAL, f.Kubelet, f.Containerd,
		path.Dir(CNIConfig), path.Dir(path.Dir(CNIConfig)), cniBinDir, path.Dir(cniBinDir), SnapshotDir,
		path.Dir(SnapshotDir),
	}, func(dir string) bool { return dir == "" })
}

// Certificates is the folder of the certificates and keys.
func (f Folders) Certificates() string { return path.Join(f.Config, "ssl") }

// StaticPods is the folder of the static pods' manifests.
func (f Folders) StaticPods() string { return path.Join(f.Config, "static-pods") }

// StaticPodData is the folder of the static pods' ConfigMaps and Secrets. Only root may enter it.
func (f Folders) StaticPodData() string { return path.Join(f.Config, "static-pod-data") }

// ProgramFolders lists the folders from which a host runs programs that Slipway has put there.
func ProgramFolders() []string { return []string{HomeDir, cniBinDir} }

// EtcdData exists on a host that holds an etcd member's data.
func (f Folders) EtcdData() string { return path.Join(f.Etcd, "member") }

// RestoreDir is where a restore works, on the disk of etcd's data.
func (f Folders) RestoreDir() string { return path.Join(f.Etcd, "member.restoring") }

// Prefix is the host's prefix_path.
func (f Folders) Prefix() string { return path.Dir(path.Dir(f.Config)) }

// programDir is where an image's programs are copied to. Another image gets
// another folder, so running pods keep their shims and a rollback finds its programs.
func programDir(name, image string) string {
	tag := regexp.MustCompile(`:([\w.-]+)(@|$)`).FindStringSubmatch(path.Base(image) + "@")
	if tag != nil {
		name += "-" + tag[1][:min(len(tag[1]), 24)]
	}
	return path.Join(HomeDir, name+"-"+docker.Sum(image)[:8])
}
