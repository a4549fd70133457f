# Runs on the host: redoes what a reboot undoes, then becomes containerd.
# Arguments: FOLDER SHIM-CGROUP [FLAG...]
set -eu
dir=$1 shims=$2
shift 2

# These may be built into the kernel.
modprobe -a overlay br_netfilter 2>/dev/null || true
for setting in ipv4/ip_forward bridge/bridge-nf-call-iptables bridge/bridge-nf-call-ip6tables; do
	[ ! -e "/proc/sys/net/$setting" ] || echo 1 >"/proc/sys/net/$setting"
done

if [ -e /sys/fs/cgroup/cgroup.controllers ]; then
	mkdir -p "/sys/fs/cgroup$shims"
else
	for hierarchy in /sys/fs/cgroup/*; do
		[ ! -e "$hierarchy/cgroup.procs" ] || mkdir -p "$hierarchy$shims"
	done
	# A new cpuset has no processors, and takes no process.
	for file in cpuset.cpus cpuset.mems; do
		[ ! -e "/sys/fs/cgroup/cpuset/$file" ] || cat "/sys/fs/cgroup/cpuset/$file" >"/sys/fs/cgroup/cpuset$shims/$file"
	done
fi

# Pods inherit this limit. Docker's own is either tiny or absurdly large.
ulimit -n 1048576 2>/dev/null || ulimit -n "$(ulimit -H -n)"

exec "$dir/containerd" "$@"
