# Has a host's new pods join Flannel's bridge, and deletes Calico's files.
# Arguments: CANALS-CNI-CONFIGURATION

# A pod on the bridge looks for the node's other pods there. The host answers for those that Calico gave a route.
# No such pod outlives a reboot, so the settings need not either.
ip link add cni0 type bridge 2>/dev/null || [ -e /sys/class/net/cni0 ]
echo 1 >/proc/sys/net/ipv4/conf/cni0/proxy_arp
echo 0 >/proc/sys/net/ipv4/neigh/cni0/proxy_delay

rm -f "$1"
rm -f /etc/cni/net.d/calico-kubeconfig /opt/cni/bin/calico /opt/cni/bin/calico-ipam
umount /run/calico/cgroup 2>/dev/null || true
