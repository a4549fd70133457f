package hosts

import (
	"context"
	_ "embed"
	"fmt"
	"strconv"
)

// The script listens with httpd and an empty folder, because every build of BusyBox has httpd.
//
//go:embed scripts/listen.sh
var listenScript string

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

//go:embed scripts/knock.sh
var knockScript string

// Knock sends a datagram to a closed UDP port, and reports whether the other host's kernel answered that the port is
// closed.
func (h *Host) Knock(ctx context.Context, address string, port int) (bool, error) {
	// traceroute counts up from the port that it is given. A ! marks a refusal on the way.
	out, err := h.Docker.Script(ctx, knockScript, address, strconv.Itoa(port))
	if err != nil {
		return false, fmt.Errorf("try a UDP port: %w", err)
	}
	return out != "", nil
}
