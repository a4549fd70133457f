# Prints facts about the host, one a line, each after a word that says what it is. It changes nothing.
# Arguments: LEDGER KEEP-SUFFIX, then pairs of a question and its subject.
ledger=$1 keep=$2
shift 2

ip -o addr | awk '{ print "network", $4, $2; sub("/.*", "", $4); print "address", $4, $2 }'
ip -o link | awk '$4 == "mtu" { sub("(@.*)?:$", "", $2); print "mtu", $5, $2 }'
{ ip route; ip -6 route || true; } 2>/dev/null |
	awk '$1 == "default" { for (i = 2; i < NF; i++) if ($i == "dev") print "default", $(i + 1) }'
cat /proc/net/tcp /proc/net/tcp6 2>/dev/null | awk '$4 == "0A" { sub(".*:", "", $2); print "tcp", $2 }'
cat /proc/net/udp /proc/net/udp6 2>/dev/null | awk '$4 == "07" { sub(".*:", "", $2); print "udp", $2 }'
! read -r id 2>/dev/null </etc/machine-id || echo "machine-id $id"

# Prints the line of mountinfo for the mount that holds a path, or would hold it.
mount_of() {
	path=$1
	until [ -e "$path" ]; do path=$(dirname "$path"); done
	awk -v path="$(readlink -f "$path")/" '
		{ point = $5 == "/" ? "/" : $5 "/" }
		index(path, point) == 1 && length(point) >= longest { longest = length(point); line = $0 }
		END { print line }' /proc/self/mountinfo
}

summarize() {
	sha256sum "$@" | sed 's/^\([^ ]*\)  /sum \1 /'
	stat -L -c 'stat %a:%u:%g %n' "$@"
}

# Describes what is at a path, unless Slipway has put it there. Only a plain file gets a summary.
describe_foreign() {
	[ -e "$1" ] || [ -L "$1" ] || return 0
	! grep -sqxF "$1" "$ledger" || return 0
	echo "foreign $1"
	[ ! -e "$1$keep" ] || echo "kept $1"
	[ -L "$1" ] || [ ! -f "$1" ] || summarize "$1"
}

while [ $# -gt 0 ]; do
	case $1 in
	exists) [ ! -e "$2" ] || echo "exists $2" ;;
	foreign) describe_foreign "$2" ;;
	read) [ ! -e "$2" ] || echo "content $(base64 "$2" | tr -d '\n') $2" ;;
	list) find "$2/" -mindepth 1 -maxdepth 2 2>/dev/null | head -n 500 | sed 's#//*#/#g; s/^/exists /' ;;
	resolve) getent ahosts "$2" 2>/dev/null | awk '{ print "resolved", $1 }' ;;
	resolver) [ ! -e "$2" ] || awk '$1 == "nameserver" { print "nameserver", $2, FILENAME }' "$2" ;;
	access) [ ! -e "$2" ] || echo "access $(stat -L -c %a:%u:%g "$2") $2" ;;
	shared) mount_of "$2" | awk '!/ shared:/ { print "private", $5 }' ;;
	filesystem) echo "filesystem $(mount_of "$2" | sed 's/.* - //; s/ .*//') $2" ;;
	esac
	shift 2
done

[ -e "$ledger" ] || exit 0
while IFS= read -r path; do
	[ ! -f "$path" ] || set -- "$@" "$path"
	[ ! -e "$path$keep" ] || echo "kept $path"
done <"$ledger"
[ $# -eq 0 ] || summarize "$@"
