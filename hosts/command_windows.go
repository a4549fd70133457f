package hosts

import (
	"context"
	"errors"
	"net"
	"os/exec"
)

func proxyProcess(ctx context.Context, line string) *exec.Cmd {
	return exec.CommandContext(ctx, "cmd", "/c", line)
}

func receiveSocket(context.Context, string) (net.Conn, error) {
	return nil, errors.New("the option ProxyUseFdpass is not supported on Windows")
}
