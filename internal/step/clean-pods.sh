# Ends the pods' processes, and undoes their mounts and network. containerd and the kubelet are gone already.
# Arguments: RUN-FOLDER SHIM-CGROUP KUBELET-FOLDER CONTAINERD-FOLDER CALICO ROUTED-RANGES
run=$1 shims=$2 kubelet=$3 containerd=$4 calico=$5 routed=$6

cgroups() {
	for top in /sys/fs/cgroup /sys/fs/cgroup/*; do
		for dir in "$top$shims" "$top/kubepods" "$top/kubepods.slice"; do
			[ -L "$top" ] || [ ! -d "$dir" ] || find "$dir" -depth -type d 2>/dev/null || true
		done
	done
}

tries=0
while pids=$(cgroups | sed 's#$#/cgroup.procs#' | xargs -r cat 2>/dev/null | sort -u) && [ -n "$pids" ]; do
	[ $((tries += 1)) -le 300 ] || { echo "these processes do not end:" $pids; exit 1; }
	kill -9 $pids 2>/dev/null || true
	usleep 50000
done
if [ -d /sys/fs/cgroup/kubepods.slice ] || [ -d /sys/fs/cgroup/systemd/kubepods.slice ]; then
	systemctl stop kubepods.slice 2>/dev/null || true
fi
cgroups | xargs -r rmdir 2>/dev/null || true

# The shims' sockets lie among those of Docker's.
cat "$run"/containerd/*/k8s.io/*/address "$run"/containerd/*/k8s.io/*/bootstrap.json 2>/dev/null |
	grep -oE '/run/containerd/s/[0-9a-f]{64}' | xargs -r rm -f

# Other programs keep network namespaces in the same folder: ours are those that our pods' records name.
for netns in $(cat "$run"/containerd/*/k8s.io/*/config.json /var/lib/cni/results/slipway-* 2>/dev/null |
	grep -o '/run/netns/cni-[0-9a-f-]*' | sort -u); do
	umount -l "$netns" 2>/dev/null || true
	rm -f "$netns"
done

# Only what lies below a folder: the folder itself may be a disk of the admin's.
below() {
	for dir in "$run" "$kubelet" "$containerd"; do
		[ ! -d "$dir" ] || awk -v dir="$(readlink -f "$dir")/" '{ gsub(/\\040/, " ", $5) } index($5, dir) == 1 { print $5 }' /proc/self/mountinfo
	done | sort -r
}
# Made private first, or unmounting inside a bound volume would unmount the original too.
below | while IFS= read -r point; do mount --make-rprivate "$point" 2>/dev/null || true; done
below | while IFS= read -r point; do umount -l "$point" 2>/dev/null || true; done
# What is still mounted may be a user's volume, and deleting the folder would empty it.
[ -z "$(below)" ] || { echo "these stay mounted; unmount them, then run again:"; below; exit 1; }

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
ip -o addr show dev lo | awk '/ lo:slipway/ { print $4 }' | xargs -r -I {} ip addr del {} dev lo

if [ "$calico" = true ]; then
	ip addr flush dev tunl0 2>/dev/null || true
	umount /run/calico/cgroup 2>/dev/null || true
	rm -f /etc/cni/net.d/10-calico.conflist /etc/cni/net.d/10-canal.conflist /etc/cni/net.d/calico-kubeconfig /opt/cni/bin/calico /opt/cni/bin/calico-ipam
	rm -rf /var/lib/calico /var/log/calico /var/lib/cni/networks/k8s-pod-network /var/lib/cni/results/k8s-pod-network-*
fi
