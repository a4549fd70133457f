# Prints facts about the host, one a line, each after a word that says what it is. It changes nothing.
# Arguments: DOCKER-SOCKET USER OWN-SYSCTL-FILE DOCKER-REPOSITORY-FILE, then pairs of a question and its subject.
socket=$1 user=$2 own_sysctls=$3 repository=$4
shift 4
kernel=$(uname -r)

# has TRAIT COMMAND... prints the trait if the command succeeds.
has() {
	trait=$1
	shift
	! "$@" >/dev/null 2>&1 || echo "has $trait"
}

installed() { rpm -q "$1" || dpkg-query -W -f '${Status}' "$1" | grep 'ok installed'; }
# Without -q, grep fails if any process ends meanwhile.
docker_runs() { systemctl is-active docker.service || { [ -S "$socket" ] && grep -qsx dockerd /proc/[0-9]*/comm; }; }
is_snap() { [ -e /snap/docker/current ] && ! systemctl is-active docker.service; }
is_immutable() { [ -e /run/ostree-booted ] || command -v transactional-update; }
starts_at_boot() { [ "$unit" = enabled ] || [ -e /etc/systemd/system/multi-user.target.wants/docker.service ]; }

for file in /etc/os-release /usr/lib/os-release; do
	[ -e $file ] || continue
	# shellcheck disable=SC1090 # the file is the host's
	(. $file && printf '%s\n' "name ${PRETTY_NAME:-}" "id ${ID:-}" "version ${VERSION_ID:-}" "like ${ID_LIKE:-}")
	break
done
[ ! -e /etc/debian_version ] || echo "debian $(cat /etc/debian_version)"
echo "kernel $kernel"
for program in dockerd iptables apt-get dnf yum zypper; do
	! command -v $program >/dev/null || echo "program $program"
done

unit=$(systemctl is-enabled docker.service 2>/dev/null || true)
echo "docker-unit $unit"
[ ! -S "$socket" ] || echo "socket-group $(stat -L -c %G "$socket")"
echo "groups $(id -nG -- "$user" || true)"
has systemd test -d /run/systemd/system
has immutable is_immutable
has docker-runs docker_runs
has docker-at-boot starts_at_boot
has snap-docker is_snap
has podman-docker installed podman-docker
has docker-repository test -e "$repository"
has NetworkManager systemctl is-active NetworkManager.service
has wicked systemctl is-active wicked.service
for package in linux-modules-extra kernel-modules-extra kernel-uek-modules-extra kernel-uek-modules-extra-netfilter; do
	! installed "$package-$kernel" >/dev/null 2>&1 || echo "package $package-$kernel"
done

ip -o addr 2>/dev/null | awk '!/ temporary / { sub("/.*", "", $4); print "address", $4, $2 }'
{ ip route || true; ip -6 route || true; } 2>/dev/null |
	awk '{ print "route", $0 } $1 == "default" { for (i = 2; i < NF; i++) if ($i == "dev") print "default", $(i + 1) }'
grep -slx '[12]' /proc/sys/net/ipv6/conf/*/accept_ra | awk -F / '{ print "accepts-ra", $(NF - 1) }'

module_state() {
	if [ ! -e "/lib/modules/$kernel/modules.dep" ]; then
		echo unlisted
	elif grep -qs "/$1\.ko" "/lib/modules/$kernel/modules.builtin"; then
		echo built-in
	elif [ -e "/sys/module/$1" ]; then
		echo loaded
	elif modinfo "$1" >/dev/null 2>&1; then
		echo not-loaded
	else
		echo missing
	fi
}

# Lists the files that set sysctls at boot, in the order in which they are read. Of two with one name, the first counts.
sysctl_files() {
	for file in /etc/sysctl.d/*.conf /run/sysctl.d/*.conf /usr/local/lib/sysctl.d/*.conf /usr/lib/sysctl.d/*.conf; do
		[ ! -e "$file" ] || [ "$file" = "$own_sysctls" ] || echo "${file##*/}:$file"
	done | sort -s -u -t : -k 1,1 | cut -d : -f 2-
}

configured() {
	sysctl_files | while IFS= read -r file; do cat "$file" && echo; done | tr -d ' \t' | tr / . |
		awk -F = -v name="$1" '$1 == name || $1 == "-" name { value = $2 } END { print value }'
}

while [ $# -gt 0 ]; do
	case $1 in
	read) [ ! -e "$2" ] || echo "content $2 $(base64 "$2" | tr -d '\n')" ;;
	module) echo "module $2 $(module_state "$2")" ;;
	resolve) getent ahosts "$2" 2>/dev/null | awk '{ print "resolved", $1 }' ;;
	sysctl)
		echo "sysctl $2 $(cat "/proc/sys/$(echo "$2" | tr . /)" 2>/dev/null || true)"
		echo "configured $2 $(configured "$2")"
		;;
	esac
	shift 2
done
