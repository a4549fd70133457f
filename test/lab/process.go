//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"
)

func say(format string, args ...any) { fmt.Fprintf(os.Stderr, "lab: "+format+"\n", args...) }

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

func writeFile(path, content string) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	return os.WriteFile(path, []byte(content), 0o644)
}

func run(ctx context.Context, argv ...string) error {
	_, err := output(ctx, "", argv...)
	return err
}

func runAll(ctx context.Context, commands ...[]string) error {
	for _, argv := range commands {
		if err := run(ctx, argv...); err != nil {
			return err
		}
	}
	return nil
}

// output runs a command in dir. Its error carries the end of what the command printed.
func output(ctx context.Context, dir string, argv ...string) (string, error) {
	var stdout, stderr strings.Builder
	cmd := exec.CommandContext(ctx, argv[0], argv[1:]...)
	cmd.Dir, cmd.Stdout, cmd.Stderr = dir, &stdout, &stderr
	cmd.Env = append(os.Environ(), "CGO_ENABLED=0", "GOWORK=off", "DEBIAN_FRONTEND=noninteractive")
	cmd.WaitDelay = 5 * time.Second
	if err := cmd.Run(); err != nil {
		said := stdout.String() + stderr.String()
		return "", fmt.Errorf("%s: %w\n%s", strings.Join(argv, " "), err, said[max(0, len(said)-3000):])
	}
	return strings.TrimSpace(stdout.String()), nil
}

// until retries try, and returns its last error when the time is up.
func until(ctx context.Context, limit time.Duration, try func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	tick := time.NewTicker(max(100*time.Millisecond, limit/500))
	defer tick.Stop()
	for {
		err := try(ctx)
		if err == nil {
			return nil
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("%w: %w", ctx.Err(), err)
		case <-tick.C:
		}
	}
}

// A pidFile names a process that the lab started. It also holds the start
// time, so that a number reused by a stranger is never signalled.
type pidFile string

func (p pidFile) spawn(log string, cloneFlags uintptr, argv ...string) error {
	out, err := os.Create(log)
	if err != nil {
		return err
	}
	defer out.Close()
	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.Dir, cmd.Stdout, cmd.Stderr = "/", out, out
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Cloneflags: cloneFlags}
	if err := cmd.Start(); err != nil {
		return fmt.Errorf("start %s: %w", argv[0], err)
	}
	return writeFile(string(p), fmt.Sprint(cmd.Process.Pid, " ", startTime(cmd.Process.Pid)))
}

// startTime is empty for a process that has ended.
func startTime(pid int) string {
	stat, err := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/stat")
	if err != nil {
		return ""
	}
	fields := strings.Fields(string(stat[strings.LastIndexByte(string(stat), ')')+1:]))
	const state, threads, started = 0, 17, 19
	if fields[state] == "Z" && fields[threads] == "1" {
		return ""
	}
	return fields[started]
}

func (p pidFile) running() (int, bool) {
	saved, _ := os.ReadFile(string(p))
	number, started, _ := strings.Cut(string(saved), " ")
	pid, err := strconv.Atoi(number)
	return pid, err == nil && started != "" && startTime(pid) == started
}

func (p pidFile) kill(ctx context.Context) error {
	pid, ok := p.running()
	if !ok {
		return nil
	}
	if err := syscall.Kill(pid, syscall.SIGKILL); err != nil {
		return fmt.Errorf("end process %d: %w", pid, err)
	}
	return until(ctx, time.Minute, func(context.Context) error {
		if _, ok := p.running(); ok {
			return errors.New("process " + strconv.Itoa(pid) + " is still there")
		}
		return nil
	})
}
