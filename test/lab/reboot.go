//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strconv"

	"golang.org/x/sys/unix"
)

// rebootRequests is a pipe that a host writes to, and that the lab reads from outside the host.
const rebootRequests = "lab-reboot"

// rebootProgram is a host's /usr/sbin/reboot. Like systemd's, it returns before the host goes down.
const rebootProgram = "#!/bin/sh\necho 1<>/var/lib/" + rebootRequests + "\n"

// shutDown stops Docker, and so its containers, in order.
const shutDown = `kill "$(cat /run/docker.pid)"; timeout 60 sh -c 'while [ -e /run/docker.pid ]; do sleep 0.1; done'`

func (h host) rebooter() pidFile { return pidFile(h.path("rebooter.pid")) }

// awaitReboot starts a process that waits until the host asks to be rebooted, and then does that.
func (h host) awaitReboot(self string) error {
	pipe, program := h.path("var-lib", rebootRequests), h.path("upper", "usr", "sbin", "reboot")
	if !exists(pipe) {
		err := errors.Join(os.MkdirAll(h.path("var-lib"), 0o755), unix.Mkfifo(pipe, 0o600),
			writeFile(program, rebootProgram), os.Chmod(program, 0o755))
		if err != nil {
			return fmt.Errorf("give host %d a way to reboot: %w", h.n, err)
		}
	}
	return h.rebooter().spawn(h.path("reboot.log"), 0,
		"sh", "-ec", `read -r _ <"$0"; exec "$@"`, pipe, self, "_reboot", strconv.Itoa(h.n))
}

// cancelReboot ends the process of [host.awaitReboot], unless this is that process.
func (h host) cancelReboot(ctx context.Context) error {
	if pid, _ := h.rebooter().running(); pid == os.Getpid() {
		return nil
	}
	return h.rebooter().kill(ctx)
}

func (h host) reboot(ctx context.Context) error {
	argv, err := h.asRoot("sh", "-c", shutDown)
	if err != nil {
		return err
	}
	if err := run(ctx, argv...); err != nil {
		say("host %d did not shut down in order: %v", h.n, err)
	}
	if err := h.powerOff(ctx); err != nil {
		return err
	}
	return h.powerOn(ctx)
}

// maskBootID gives each boot of a host an id of its own, where the kernel has one for the whole machine.
func maskBootID(root string) error {
	id, err := os.ReadFile("/proc/sys/kernel/random/uuid")
	if err != nil {
		return err
	}
	private := root + "/run/sysctl/kernel.random.boot_id" // the name says where a container must mount it too
	if err := writeFile(private, string(id)); err != nil {
		return err
	}
	return mountAll(root, mount{source: private, target: "/proc/sys/kernel/random/boot_id", flags: unix.MS_BIND})
}
