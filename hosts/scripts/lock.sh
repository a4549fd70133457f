# Holds the host's lock for as long as heartbeats arrive on its input.
exec 9>>"$HELPER/lock"
command -v flock >/dev/null || { echo "flock is in neither the helper image nor the host"; exit; }
flock -n 9 || { echo "held $(cat "$HELPER/lock")"; exit; }
echo "$1" >"$HELPER/lock"
echo locked
# shellcheck disable=SC3045 # BusyBox has read -t
while read -r -t "$2" _; do :; done
