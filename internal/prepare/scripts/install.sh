# Installs packages that the host lacks. It exits with 75 if another program has the package manager's lock.
# Arguments: PACKAGE-MANAGER PACKAGE...
manager=$1
shift
export DEBIAN_FRONTEND=noninteractive NEEDRESTART_SUSPEND=1 NEEDRESTART_MODE=l

# The package manager must finish even if the connection ends, so it writes to a file and ignores the hang-up.
trap '' HUP
log=$(mktemp)
trap 'rm -f "$log"' EXIT

is_locked() { grep -qE 'Could not get lock|System management is locked' "$log"; }

install() {
	case $manager in
	apt-get)
		# One dead source fails the update, and need not fail the installation.
		apt-get update -q || ! is_locked || return 1
		apt-get install -q -y --no-install-recommends --no-upgrade --no-remove "$@"
		;;
	zypper) zypper --non-interactive install --no-recommends "$@" ;;
	*) "$manager" install -y "$@" ;;
	esac
}

install "$@" >"$log" 2>&1 </dev/null && exit 0
! is_locked || exit 75
tail -n 15 "$log" >&2
exit 1
