# Holds the host's lock for as long as heartbeats arrive on its input.
# It greets with "locked", the host's uptime, and the uptime at which the lock was last given up, if that is known.
exec 9>>"$HELPER/lock"
command -v flock >/dev/null || { echo "flock is in neither the helper image nor the host"; exit; }
flock -n 9 || { echo "held $(cat "$HELPER/lock")"; exit; }
read -r state freed <"$HELPER/lock" && [ "$state" = "(released)" ] || freed=
echo "$1" >"$HELPER/lock"
read -r now _ </proc/uptime
echo "locked $now $freed"
# shellcheck disable=SC3045 # BusyBox has read -t
while read -r -t "$2" _; do :; done
read -r now _ </proc/uptime
echo "(released) $now" >"$HELPER/lock"
