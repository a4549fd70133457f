# Describes a machine that is about to become a node, one fact a line. It changes nothing.
# Arguments: ROOT, which is empty on a host, then pairs of a question and its subject.
root=$1
shift

echo "vendor $(cat "$root/sys/class/dmi/id/sys_vendor" 2>/dev/null)"
awk '{ print "mount", $6, $5 }' "$root/proc/self/mountinfo"
{ ip route; ip -6 route; } 2>/dev/null | sed 's/^/route /'

if [ -e "$root/sys/fs/cgroup/cgroup.controllers" ]; then
	tr ' ' '\n' <"$root/sys/fs/cgroup/cgroup.controllers" | sed 's/^/cgroup /'
else
	awk '$4 == 1 { print "cgroup", $1 }' "$root/proc/cgroups"
fi

# Prints where the host has a program. BusyBox's own commands do not count.
find_program() {
	for dir in /usr/local/sbin /usr/local/bin /usr/sbin /usr/bin /sbin /bin; do
		if [ -x "$root$dir/$1" ]; then
			echo "$root$dir/$1"
			return
		fi
	done
	return 1
}

if iptables=$(find_program iptables); then
	case $("$iptables" --version 2>/dev/null) in *nf_tables* | '') ;; *) echo "legacy-iptables" ;; esac
fi
if cat "$root"/etc/sysctl.conf "$root"/etc/sysctl.d/*.conf "$root"/usr/lib/sysctl.d/*.conf 2>/dev/null |
	grep -Eq '^[[:space:]]*net[./]ipv4[./](ip_forward|conf[./]all[./]forwarding)[[:space:]]*=[[:space:]]*1'; then
	echo "forwards-at-boot"
fi
cat "$root"/etc/NetworkManager/NetworkManager.conf "$root"/etc/NetworkManager/conf.d/*.conf \
	"$root"/run/NetworkManager/conf.d/*.conf "$root"/usr/lib/NetworkManager/conf.d/*.conf 2>/dev/null |
	sed -En 's/^[[:space:]]*(unmanaged-devices|match-device)[[:space:]]*\+?=/unmanaged /p'

modules=$root/lib/modules/$(uname -r)

in_kernel() {
	case $1 in
	overlay) grep -qw overlay "$root/proc/filesystems" ;;
	br_netfilter) [ -d "$root/proc/sys/net/bridge" ] ;;
	*) [ -d "$root/sys/module/$1" ] ;;
	esac || grep -qs "/$1\.ko" "$modules/modules.builtin"
}

# Prints a module's state, unless the kernel has it or can load it.
check_module() {
	! in_kernel "$1" || return 0
	if [ ! -e "$modules/modules.dep" ]; then
		# Nothing can be loaded. Only these two show for certain that they are not built in.
		case $1 in overlay | br_netfilter) echo "missing-module $1" ;; esac
	elif ! grep -q "^[^:]*/$1\.ko" "$modules/modules.dep"; then
		echo "missing-module $1"
	else
		grep -lsE "^install[[:space:]]+$1[[:space:]]+[^[:space:]]*(true|false)" "$root"/etc/modprobe.d/*.conf |
			sed "s/^/disabled-module $1 /"
	fi
}

check_folder() {
	path=$1
	until [ -e "$path" ]; do path=$(dirname "$path"); done
	printf 'folder %s\t%s\t%s\n' "$(stat -f -c '%b %a %S' "$path")" "$(readlink -f "$path")" "$1"
}

check_unit() {
	[ -d "$root/run/systemd/system" ] || return 0
	systemctl=$(find_program systemctl) || return 0
	# Both fail for a unit that is off, and say so in a word.
	enabled=$(timeout 10 "$systemctl" is-enabled "$1" 2>/dev/null) || true
	active=$(timeout 10 "$systemctl" is-active "$1" 2>/dev/null) || true
	# A unit that names no target can still be wanted by one.
	for dir in /etc /usr/lib; do
		[ ! -L "$root$dir/systemd/system/multi-user.target.wants/$1" ] || [ "$enabled" = masked ] || enabled=enabled
	done
	echo "unit $1 ${enabled:-unknown} ${active:-unknown}"
}

while [ $# -gt 0 ]; do
	case $1 in
	module) check_module "$2" ;;
	folder) check_folder "$2" ;;
	unit) check_unit "$2" ;;
	program) find_program "$2" >/dev/null || echo "missing-program $2" ;;
	esac
	shift 2
done
