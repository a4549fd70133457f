//go:build linux

// Command lab runs throw-away Linux hosts on one machine: real sshd, real
// Docker and real Kubernetes binaries, on a sealed network with its own
// image registry. docs/testing.md is its manual.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"strconv"
	"syscall"
)

const usage = `Usage: lab COMMAND

  up N              start hosts 1 to N, first building what is missing
  vm                start host 1 as a Debian virtual machine
  config ROLES...   print a cluster.yml; one argument a host, of the letters e, c, w
  rke ROLES...      set the hosts up as RKE would, and write its files in this folder
  run CMD...        run a command as the workstation, with kubectl on its path
  on I CMD...       run a command as root on host I
  kill I, start I   cut host I's power, and restore it
  cut I, heal I     unplug host I's network, and plug it back in
  oidc              serve an OpenID provider at https://registry.lab:5556/oidc, until stopped
  down              remove all that the lab started
  build             fill the cache and start nothing
  fetch             only download and compile programs, which is safe beside a running lab

Environment: LAB_KUBERNETES (a minor, such as 1.30), LAB_NAME (to run several
labs side by side), LAB_CACHE (default /var/cache/slipway-lab), LAB_IMAGES (an
archive from "slipway images save", whose images replace the lab's own).
`

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := dispatch(ctx, os.Args[1:])
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "lab:", err)
		os.Exit(1)
	}
}

func dispatch(ctx context.Context, args []string) error {
	if len(args) == 0 || args[0] == "help" || args[0] == "--help" || args[0] == "-h" {
		fmt.Print(usage)
		return nil
	}
	command, args := args[0], args[1:]
	l, err := newLab(archivePath(command))
	if err != nil {
		return err
	}
	if command == "config" {
		return l.printConfig(os.Stdout, args)
	}
	if os.Geteuid() != 0 {
		return errors.New("the lab makes namespaces and mounts, so it needs root: run it with sudo")
	}
	switch command {
	case "build":
		return l.build(ctx)
	case "fetch":
		return l.fetch(ctx, new(sources))
	case "rke":
		return l.imitateRKE(ctx, args)
	case "vm":
		return l.upVM(ctx)
	case "down":
		return l.down(ctx)
	case "run":
		return l.execAsWorkstation(args)
	case "oidc":
		return l.serveOIDC(ctx)
	case "_registry":
		return l.serveRegistry(ctx)
	case "up", "on", "kill", "start", "cut", "heal", "_boot", "_reboot":
		return l.dispatchNumbered(ctx, command, args)
	}
	return fmt.Errorf("unknown command %q\n\n%s", command, usage)
}

func (l *lab) dispatchNumbered(ctx context.Context, command string, args []string) error {
	if len(args) == 0 {
		return fmt.Errorf("%s needs a number\n\n%s", command, usage)
	}
	n, err := strconv.Atoi(args[0])
	if err != nil || n < 1 || n > maxHosts {
		return fmt.Errorf("%s needs a number from 1 to %d, not %q", command, maxHosts, args[0])
	}
	if command == "up" {
		return l.up(ctx, n)
	}
	h := host{l, n}
	if !exists(h.path()) {
		return fmt.Errorf("there is no host %d: start it with `lab up %d`", n, n)
	}
	switch command {
	case "on":
		return h.execAsRoot(args[1:])
	case "kill":
		return h.powerOff(ctx)
	case "start":
		return h.powerOn(ctx)
	case "_reboot":
		return h.reboot(ctx)
	case "cut":
		return l.ip(ctx, "link", "set", h.port(), "nomaster")
	case "heal":
		return errors.Join(l.ip(ctx, "link", "set", h.port(), "master", bridge), h.announce(ctx))
	default:
		return h.boot()
	}
}

// become replaces this process, so that signals, the terminal and the exit code are the command's own.
func become(env []string, argv ...string) error {
	path, err := exec.LookPath(argv[0])
	if err != nil {
		return fmt.Errorf("find %s: %w", argv[0], err)
	}
	return fmt.Errorf("run %s: %w", argv[0], syscall.Exec(path, argv, env))
}
