package actual

import (
	"slices"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/hosts"
	"github.com/slipway-k8s/slipway/internal/kernel"
	"github.com/slipway-k8s/slipway/services"
)

// The systemd units that matter to a node.
const (
	DockerUnit         = "docker.service"
	WickedUnit         = "wickedd.service"
	NetworkManagerUnit = "NetworkManager.service"
	CloudSetupUnit     = "nm-cloud-setup.service"
)

// MachineQuery lists what to ask of a host that is not in a cluster yet.
func MachineQuery(c *config.Config, n config.Node, h *Host) hosts.MachineQuery {
	q := hosts.MachineQuery{
		// The kubelet and the CNI plugins run the host's own programs.
		Programs: []string{"iptables", "mount", "unshare"},
		Folders:  append(services.ProgramFolders(), h.DataFolders(c, n)...),
		Units:    []string{DockerUnit, WickedUnit, NetworkManagerUnit, CloudSetupUnit},
	}
	for _, module := range kernel.Modules(c, n) {
		q.Modules = append(q.Modules, module.Name)
	}
	return q
}

// DataFolders lists the folders in which a node stores images and data.
func (h *Host) DataFolders(c *config.Config, n config.Node) []string {
	f := services.FoldersOf(c).On(n)
	all := []string{f.Containerd, f.Kubelet, h.Info.DataDir, f.Etcd, f.EtcdWAL}
	return slices.DeleteFunc(all, func(folder string) bool { return folder == "" })
}
