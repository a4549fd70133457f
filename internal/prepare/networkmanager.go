package prepare

import (
	"strings"

	"github.com/slipway-k8s/slipway/config"
)

// networkManagerFile is read last, and adds to the list of the files before it.
const networkManagerFile = "/etc/NetworkManager/conf.d/zz-slipway.conf"

// podDevices lists the patterns of the devices that a pod network makes.
func podDevices(network config.Network, n config.Node) []string {
	switch {
	case n.Edge:
		return []string{"cni0"}
	// A cluster that moves from Canal to Flannel has the devices of both.
	case network.Plugin == config.Flannel, network.Plugin == config.Canal:
		return []string{"cni0", "flannel*", "cali*"}
	case network.Plugin == config.Calico:
		return []string{"cali*", "tunl*", "vxlan.calico", "vxlan-v6.calico"}
	}
	return nil
}

// planNetworkManager keeps NetworkManager from taking over the pod network's devices, and from removing their routes.
func planNetworkManager(h hostPlan) error {
	devices := podDevices(h.config.Network, h.node)
	if !h.Traits[hasNetworkManager] || devices == nil {
		return nil
	}
	lines := []string{"[keyfile]", "unmanaged-devices+=interface-name:" + strings.Join(devices, ";interface-name:")}
	reason := "NetworkManager must leave " + strings.Join(devices, ", ") + " alone"
	for _, step := range writeSteps(h.Facts, networkManagerFile, reason, lines) {
		// A reload reads the settings again, and takes no connection down.
		// If it fails, the file goes, so that the next run tries again.
		step.Script += `systemctl reload NetworkManager.service || { rm -f "$path"; exit 1; }`
		step.Fix = "see `journalctl -u NetworkManager.service` on the host"
		h.add(settingStage, step)
	}
	return nil
}
