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
