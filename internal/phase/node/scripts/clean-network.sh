# Takes the pod network and the Services' off a host that has no pods any more.
# Arguments: CALICO ROUTED-RANGES ADOPTED THROUGH-TUNNEL
calico=$1 routed=$2 adopted=$3 through_tunnel=$4

# shellcheck disable=SC2010 # the names are of network interfaces
for device in $(ls /sys/class/net/cni0/brif 2>/dev/null) cni0 $(ls /sys/class/net | grep -E '^(flannel(-v6)?\.[0-9]+|kube-ipvs0)$'); do
	ip link delete "$device" 2>/dev/null || [ ! -e "/sys/class/net/$device" ]
done
for table in "ip kube-proxy" "ip6 kube-proxy"; do
	nft delete table $table 2>/dev/null || true
done
for range in $routed; do
	case $range in *:*) family=-6 ;; *) family=-4 ;; esac
	ip $family route flush root "$range" 2>/dev/null || true
done
# The tunnel leads to one of these addresses.
[ "$through_tunnel" = true ] || ip -o addr show dev lo | awk '/ lo:slipway/ { print $4 }' | xargs -r -I {} ip addr del {} dev lo

if [ "$calico" = true ]; then
	ip addr flush dev tunl0 2>/dev/null || true
	nft delete table ip calico 2>/dev/null || true
	nft delete table ip6 calico 2>/dev/null || true
	umount /run/calico/cgroup 2>/dev/null || true
	# If that is still mounted, it holds the host's own cgroups.
	find /run/calico /run/nodeagent -xdev -depth -exec sh -c 'rm -f "$1" || rmdir "$1"' sh {} \; 2>/dev/null || true
	rm -f /etc/cni/net.d/10-calico.conflist /etc/cni/net.d/10-canal.conflist /etc/cni/net.d/calico-kubeconfig /opt/cni/bin/calico /opt/cni/bin/calico-ipam
	rm -rf /var/lib/calico /var/log/calico /var/lib/cni/networks/k8s-pod-network
	for result in /var/lib/cni/results/k8s-pod-network-*; do
		sandbox=${result##*/k8s-pod-network-}
		rm -f "$result" "/var/lib/cni/results/cni-loopback-${sandbox%-*}-lo"
	done
	rmdir /var/lib/cni/networks 2>/dev/null || true
fi
if [ "$adopted" = true ]; then
	rm -rf /etc/cni/net.d/10-flannel.conflist /var/lib/cni/networks/cbr0 /var/lib/cni/flannel /run/flannel
	rmdir /var/lib/cni/networks 2>/dev/null || true
fi
