package preflight

import (
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/docker"
	"github.com/slipway-k8s/slipway/internal/actual"
	"github.com/slipway-k8s/slipway/internal/plan"
	"github.com/slipway-k8s/slipway/services"
)

// CheckNameConflicts refuses an unsupported Docker, and a container of someone else's with a name that Slipway uses.
// It needs no helper container, so it runs before one is started.
func CheckNameConflicts(seen actual.Cluster) error {
	var errs []error
	for _, name := range slices.Sorted(maps.Keys(seen.Hosts)) {
		h := seen.Hosts[name]
		if h.Info.OS != "linux" || h.Info.Rootless {
			errs = append(errs, plan.Refuse(name, errors.New(
				"the host's Docker is rootless or runs Windows containers, and neither is supported\n"+
					"set docker_socket to the socket of a Docker that runs as root on Linux, "+
					"or remove the node from cluster.yml")))
		}
		for _, container := range append(services.Names(), docker.HelperName) {
			if c, exists := h.Containers[container]; exists && !c.Ours() && !h.Adoptable[container] {
				errs = append(errs, plan.Refuse(name, fmt.Errorf(
					"the host has a container named %s that Slipway did not make\nrename or remove that container",
					container)))
				break
			}
		}
	}
	return errors.Join(errs...)
}

// CheckOwner refuses hosts that hold a cluster other than the state's, so that keys and data are never overwritten.
func CheckOwner(c *config.Config, seen actual.Cluster) error {
	var errs []error
	if seen.HostCluster.ClusterID != "" && seen.State == nil {
		errs = append(errs, fmt.Errorf("the namespace %s holds a cluster, "+
			"but there is no good state file here or in that namespace\n"+
			"put the cluster's state file back beside cluster.yml", seen.HostCluster.Namespace))
	}
	for _, n := range c.Nodes {
		h := seen.Hosts[n.Name]
		if h == nil {
			continue
		}
		switch id := h.ClusterID(); {
		case id != "" && seen.State == nil:
			errs = append(errs, plan.Refuse(n.Name, errors.New(
				"the host holds a cluster, but there is no state file here or on any control-plane host in "+
					"cluster.yml\n"+
					"put the state file back beside cluster.yml, or try `slipway util get-state-file`")))
		case id != "" && id != seen.State.ClusterID:
			errs = append(errs, OtherCluster(n.Name, id, seen.State.ClusterID))
		case h.Facts != nil && !seen.AwaitsTakeover(h):
			if err := checkLeftovers(c, n, h); err != nil {
				errs = append(errs, plan.Refuse(n.Name, err))
			}
		}
	}
	return errors.Join(errs...)
}

// checkLeftovers refuses to move into a folder that holds something, since `remove` would later clean that folder.
func checkLeftovers(c *config.Config, n config.Node, h *actual.Host) error {
	folders, marker := services.FoldersOf(c), h.Marker()
	ownsEtcdFolder := marker != nil && marker.Folders.Etcd == folders.Etcd
	if n.Is(config.Etcd) && h.Exists(folders.EtcdData()) && !ownsEtcdFolder {
		return fmt.Errorf("the host has another cluster's etcd data in %s\n"+
			"if that cluster is gone, move the data away", folders.EtcdData())
	}
	if marker != nil {
		return nil
	}
	if h.Exists(services.CAPath(c)) {
		return fmt.Errorf("the host has another cluster's keys in %s\nif that cluster is gone, move the keys away",
			services.CAPath(c))
	}
	usualKubeletFolder := strings.HasSuffix(folders.Kubelet, "/var/lib/kubelet")
	for _, found := range slices.Sorted(maps.Keys(h.Facts.Exists)) {
		switch dir := path.Dir(found); {
		case path.Base(found) == "lost+found":
		// A kubelet's leftovers in its usual folder are of no use to anyone.
		case dir == folders.Containerd, dir == folders.Kubelet && !usualKubeletFolder:
			return fmt.Errorf("the folder %s is not empty\nchoose an empty folder in cluster.yml", dir)
		case c.Network.Plugin != config.None && overridesPodNetwork(found):
			return fmt.Errorf("pods would use the CNI configuration in %s, and not the cluster's network\n"+
				"move that file away", found)
		}
	}
	return nil
}

// overridesPodNetwork is true of a CNI configuration that containerd would choose: it takes the first by name.
func overridesPodNetwork(file string) bool {
	isConfig := slices.Contains([]string{".conf", ".conflist", ".json"}, path.Ext(file))
	return isConfig && path.Dir(file) == path.Dir(services.CNIConfig) && file < services.CNIConfig
}

// OtherCluster is the refusal of a host or a namespace that holds another cluster than the state's.
func OtherCluster(place, theirs, ours string) error {
	return plan.Refuse(place, fmt.Errorf("it belongs to the cluster %s, not to %s\n"+
		"check its address, and that the state file is this cluster's", theirs, ours))
}
