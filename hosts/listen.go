package hosts

import (
	"context"
	"fmt"
	"strconv"
)

// BusyBox's httpd, with an empty folder to serve, is the listener that every build of it has.
const listenScript = `mkdir -p "$HELPER/empty"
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
read -r -t 600 _ || true`

// Listen accepts connections on TCP ports until stop is called, so that other hosts can try to reach them.
func (h *Host) Listen(ctx context.Context, ports []int) (stop func(), err error) {
	args := make([]string, len(ports))
	for i, port := range ports {
		args[i] = strconv.Itoa(port)
	}
	session, err := h.Docker.ScriptSession(ctx, listenScript, args...)
	if err != nil {
		return nil, fmt.Errorf("listen on ports: %w", err)
	}
	stop = func() { closeSession(ctx, session) }
	if session.Greeting != "listening" {
		stop()
		return nil, fmt.Errorf("listen on ports: %s", session.Greeting)
	}
	return stop, nil
}

// Knock sends a datagram to a closed UDP port, and reports whether the other host's kernel said so.
func (h *Host) Knock(ctx context.Context, address string, port int) (bool, error) {
	// traceroute counts up from the port that it is given. A ! marks a refusal on the way.
	const script = `for try in 1 2; do
	! traceroute -n -f 30 -m 30 -q 1 -w 2 -p $(($2 - 1)) "$1" 2>/dev/null | grep ' ms$' || break
done`
	out, err := h.Docker.Script(ctx, script, address, strconv.Itoa(port))
	if err != nil {
		return false, fmt.Errorf("try a UDP port: %w", err)
	}
	return out != "", nil
}
