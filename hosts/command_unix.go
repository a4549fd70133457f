//go:build unix

package hosts

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"time"
)

func proxyProcess(ctx context.Context, line string) *exec.Cmd {
	return exec.CommandContext(ctx, cmp.Or(os.Getenv("SHELL"), "/bin/sh"), "-c", "exec "+line)
}

// receiveSocket runs a ProxyCommand that connects, passes its socket back, and ends (ProxyUseFdpass).
func receiveSocket(ctx context.Context, line string) (net.Conn, error) {
	ours, theirs, err := socketPair()
	if err != nil {
		return nil, err
	}
	defer ours.Close()
	cmd := proxyProcess(ctx, line)
	var stderr strings.Builder
	cmd.Stdin, cmd.Stdout, cmd.Stderr, cmd.WaitDelay = theirs, theirs, &stderr, time.Second
	if err := errors.Join(cmd.Run(), theirs.Close()); err != nil {
		return nil, fmt.Errorf("%w; its ProxyCommand said: %s", err, strings.TrimSpace(stderr.String()))
	}
	rights := make([]byte, syscall.CmsgSpace(4))
	_, n, _, _, err := syscall.Recvmsg(int(ours.Fd()), make([]byte, 1), rights, syscall.MSG_DONTWAIT)
	var descriptors []int
	if messages, parseErr := syscall.ParseSocketControlMessage(rights[:max(n, 0)]); len(messages) > 0 {
		descriptors, err = syscall.ParseUnixRights(&messages[0])
	} else {
		err = errors.Join(err, parseErr)
	}
	if len(descriptors) == 0 {
		return nil, errors.Join(errors.New("its ProxyCommand passed no socket, though ProxyUseFdpass is on"), err)
	}
	socket := os.NewFile(uintptr(descriptors[0]), "socket")
	defer socket.Close()
	return net.FileConn(socket)
}

func socketPair() (ours, theirs *os.File, err error) {
	// The lock keeps a program that starts just now from inheriting the pair.
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	pair, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM, 0)
	if err != nil {
		return nil, nil, fmt.Errorf("make a socket for the ProxyCommand: %w", err)
	}
	syscall.CloseOnExec(pair[0])
	syscall.CloseOnExec(pair[1])
	return os.NewFile(uintptr(pair[0]), "ours"), os.NewFile(uintptr(pair[1]), "theirs"), nil
}
