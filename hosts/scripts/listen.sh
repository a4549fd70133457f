# Accepts connections until its input ends. Arguments: the TCP ports.
mkdir -p "$HELPER/empty"
pids=
trap 'kill $pids; wait' EXIT
for port; do
	httpd -f -p "$port" -h "$HELPER/empty" </dev/null >/dev/null 2>&1 &
	pids="$pids $!"
	until netstat -ltn 2>/dev/null | grep -q ":$port "; do
		kill -0 $! 2>/dev/null || { echo "nothing can listen on port $port"; exit; }
		usleep 20000
	done
done
echo listening
# shellcheck disable=SC3045 # BusyBox has read -t
read -r -t 600 _ || true
