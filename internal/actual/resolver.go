package actual

import (
	"net/netip"
	"slices"

	"github.com/slipway-k8s/slipway/services"
)

// systemd-resolved's own address, and the file in which it keeps its upstream servers.
const resolvedStub, resolvedConf = "127.0.0.53", "/run/systemd/resolve/resolv.conf"

// resolvConfs lists the host's own file, and then the files in which local DNS caches keep their upstream servers.
func resolvConfs() []string {
	return []string{
		services.HostResolvConf,
		resolvedConf,
		"/run/NetworkManager/no-stub-resolv.conf",
		"/run/dnsmasq/resolv.conf",
	}
}

// PodResolvConf returns the first file whose DNS servers pods can use. If there is none, usable is false.
func (h *Host) PodResolvConf() (file string, usable bool) {
	for _, file := range resolvConfs() {
		servers := h.Facts.Nameservers[file]
		if len(servers) > 0 && !slices.ContainsFunc(servers, isOwnHost) {
			return file, true
		}
	}
	// systemd-resolved has no servers while the host's link is down. That must not restart the kubelet.
	if slices.Contains(h.Facts.Nameservers[services.HostResolvConf], resolvedStub) && h.Exists(resolvedConf) {
		return resolvedConf, false
	}
	return services.HostResolvConf, false
}

// isOwnHost is true of an address that, in a pod, is the pod itself.
func isOwnHost(server string) bool {
	ip, err := netip.ParseAddr(server)
	return err == nil && (ip.IsLoopback() || ip.IsUnspecified())
}
