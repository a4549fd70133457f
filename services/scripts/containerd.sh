# Runs on the host: redoes what a reboot undoes, then becomes containerd.
# Arguments: FOLDER SHIM-CGROUP IPV6 [FLAG...]
set -eu
dir=$1 shims=$2 ipv6=$3
shift 3

# These may be built into the kernel.
modprobe -a overlay br_netfilter 2>/dev/null || true
for setting in ipv4/ip_forward bridge/bridge-nf-call-iptables bridge/bridge-nf-call-ip6tables; do
	[ ! -e "/proc/sys/net/$setting" ] || echo 1 >"/proc/sys/net/$setting"
done

if [ "$ipv6" = true ]; then
	# A host that forwards ignores router advertisements, and would lose its default route, unless told otherwise.
	for setting in /proc/sys/net/ipv6/conf/*/accept_ra; do
		case $setting in */all/* | */default/* | */veth* | */cni0/* | */flannel*) continue ;; esac
		[ "$(cat "$setting")" != 1 ] || echo 2 >"$setting"
	done
	echo 1 >/proc/sys/net/ipv6/conf/all/forwarding
fi

if [ -n "${EDGE_PODS:-}" ]; then
	# No Flannel lets an edge node's pods out, and Docker drops what is forwarded.
	iptables-restore --noflush --wait <<-END
		*filter
		:SLIPWAY-EDGE - [0:0]
		-A SLIPWAY-EDGE -s $EDGE_PODS -j ACCEPT
		-A SLIPWAY-EDGE -d $EDGE_PODS -m conntrack --ctstate RELATED,ESTABLISHED,DNAT -j ACCEPT
		COMMIT
		*nat
		:SLIPWAY-EDGE - [0:0]
		-A SLIPWAY-EDGE -s $EDGE_PODS ! -d $EDGE_PODS -j MASQUERADE
		COMMIT
	END
	iptables -w -C FORWARD -j SLIPWAY-EDGE 2>/dev/null || iptables -w -A FORWARD -j SLIPWAY-EDGE
	iptables -w -t nat -C POSTROUTING -j SLIPWAY-EDGE 2>/dev/null || iptables -w -t nat -A POSTROUTING -j SLIPWAY-EDGE
fi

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
