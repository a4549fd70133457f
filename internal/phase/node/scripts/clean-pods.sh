# Ends the pods' processes, and undoes their mounts and network. containerd and the kubelet are gone already.
# Arguments: RUN-FOLDER SHIM-CGROUP KUBELET-FOLDER CONTAINERD-FOLDER GRACE-SECONDS
run=$1 shims=$2 kubelet=$3 containerd=$4 grace=$5

cgroups() {
	set --
	for top in /sys/fs/cgroup /sys/fs/cgroup/*; do
		for dir in "$top$shims" "$top/kubepods" "$top/kubepods.slice"; do
			[ -L "$top" ] || [ ! -d "$dir" ] || set -- "$@" "$dir"
		done
	done
	[ $# = 0 ] || find "$@" -depth -type d 2>/dev/null || true
}

processes() { sed 's#$#/cgroup.procs#' | xargs -r cat 2>/dev/null | sort -u; }
deadline=$(($(date +%s) + grace))
# shellcheck disable=SC2046 # each process id is a word
[ "$grace" = 0 ] || kill $(cgroups | grep kubepods | processes) 2>/dev/null || true
while [ "$(date +%s)" -lt $deadline ] && [ -n "$(cgroups | grep kubepods | processes)" ]; do usleep 200000; done
tries=0
while pids=$(cgroups | processes) && [ -n "$pids" ]; do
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
