//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strconv"
	"syscall"
	"time"
)

// A host is a set of namespaces with an init process, or a virtual machine.
type host struct {
	lab *lab
	n   int
}

func (h host) name() string  { return "h" + strconv.Itoa(h.n) }
func (h host) ip4() string   { return "10.77.0." + strconv.Itoa(10+h.n) }
func (h host) ip6() string   { return "fd77::" + strconv.Itoa(10+h.n) }
func (h host) mac() string   { return fmt.Sprintf("02:77:00:00:00:%02x", h.n) }
func (h host) port() string  { return "to-" + h.name() }
func (h host) netns() string { return h.lab.netns() + "-" + h.name() }
func (h host) init() pidFile { return pidFile(h.path("pid")) }

func (h host) path(parts ...string) string {
	return h.lab.path(append([]string{h.name()}, parts...)...)
}

func (h host) powerOn(ctx context.Context) error {
	start, limit := h.startNamespaces, 2*time.Minute
	if h.isVM() {
		start, limit = h.startVM, 15*time.Minute
	}
	if _, running := h.init().running(); !running {
		// A host that died by itself has left its link and cgroups behind.
		if err := h.powerOff(ctx); err != nil {
			return err
		}
		if err := start(ctx); err != nil {
			return err
		}
	}
	var died bool
	err := until(ctx, limit, func(ctx context.Context) error {
		argv, err := h.asRoot("sh", "-c", "! command -v dockerd || docker version")
		if died = err != nil; died {
			return nil
		}
		return run(ctx, argv...)
	})
	if err != nil || died {
		log, _ := os.ReadFile(h.path("console.log"))
		return errors.Join(fmt.Errorf("host %d did not come up:\n%s", h.n, log[max(0, len(log)-3000):]), err)
	}
	return h.announce(ctx)
}

// announce has the workstation look for a host afresh. A search from while the host was away may have sent
// its last probe, and would fail the next second's connections with "no route to host".
func (h host) announce(ctx context.Context) error {
	return errors.Join(h.lab.ip(ctx, "neigh", "flush", "to", h.ip4()), h.lab.ip(ctx, "neigh", "flush", "to", h.ip6()))
}

func (h host) startNamespaces(ctx context.Context) error {
	if err := h.noteFirewalls(); err != nil {
		return err
	}
	if err := h.personalize(h.path("upper")); err != nil {
		return err
	}
	self, err := os.Executable()
	if err != nil {
		return err
	}
	err = runAll(ctx,
		[]string{"ip", "netns", "add", h.netns()},
		[]string{"ip", "-n", h.lab.netns(), "link", "add", h.port(), "up", "master", bridge,
			"type", "veth", "peer", "name", "eth0", "address", h.mac(), "netns", h.netns()},
	)
	if err != nil {
		return err
	}
	if err := configureLink(ctx, h.netns(), "eth0", h.ip4(), h.ip6()); err != nil {
		return err
	}
	err = runAll(ctx,
		[]string{"ip", "-n", h.netns(), "route", "add", "default", "via", gateway4},
		[]string{"ip", "-n", h.netns(), "route", "add", "default", "via", gateway6},
	)
	if err != nil {
		return err
	}
	if err := h.awaitReboot(self); err != nil {
		return err
	}
	const fresh = syscall.CLONE_NEWNS | syscall.CLONE_NEWPID | syscall.CLONE_NEWUTS | syscall.CLONE_NEWIPC
	return h.init().spawn(h.path("console.log"), fresh, inNetns(h.netns(), self, "_boot", strconv.Itoa(h.n))...)
}

// personalize writes what a host's installer would into its new root folder.
func (h host) personalize(root string) error {
	if exists(root + "/etc/ssh/authorized_keys") {
		return nil
	}
	key, err := os.ReadFile(h.lab.keyPath() + ".pub")
	if err != nil {
		return err
	}
	ca, err := os.ReadFile(h.lab.path(registryCertificate))
	if err != nil {
		return err
	}
	return errors.Join(
		writeFile(root+"/etc/hostname", h.name()+"\n"),
		writeFile(root+"/etc/machine-id", fmt.Sprintf("77%030x\n", h.n)),
		writeFile(root+"/etc/hosts", fmt.Sprintf("127.0.0.1 localhost\n::1 localhost\n%s %s\n%s %s\n",
			h.ip4(), h.name(), gateway4, registryName)),
		// Nothing answers there; CoreDNS only needs some upstream to start.
		writeFile(root+"/etc/resolv.conf", "nameserver "+gateway4+"\n"),
		writeFile(root+"/etc/ssl/certs/ca-certificates.crt", string(ca)),
		// From here, the package ca-certificates puts it in that file again.
		writeFile(root+"/usr/local/share/ca-certificates/lab.crt", string(ca)),
		writeFile(root+"/etc/ssh/sshd_config.d/lab.conf", "AuthorizedKeysFile /etc/ssh/authorized_keys .ssh/authorized_keys\n"),
		writeFile(root+"/etc/ssh/authorized_keys", string(key)),
	)
}

// powerOff ends every process at once, and keeps the disk.
func (h host) powerOff(ctx context.Context) error {
	if err := errors.Join(h.cancelReboot(ctx), h.init().kill(ctx)); err != nil {
		return err
	}
	if h.lab.ip(ctx, "link", "show", h.port()) == nil {
		if err := h.lab.ip(ctx, "link", "del", h.port()); err != nil {
			return err
		}
	}
	return errors.Join(deleteNetns(ctx, h.netns()), h.removeCgroups(ctx))
}

func (h host) asRoot(argv ...string) ([]string, error) {
	pid, running := h.init().running()
	if !running {
		return nil, fmt.Errorf("host %d is powered off: `lab start %d` starts it", h.n, h.n)
	}
	if h.isVM() {
		return h.overSSH(argv), nil
	}
	// Until init has changed its root, its namespace still shows this machine's files.
	if !exists("/proc/" + strconv.Itoa(pid) + "/root" + bootedMark) {
		return []string{"false"}, nil
	}
	return append([]string{"nsenter", "--target", strconv.Itoa(pid), "--all", "--",
		"env", "-i", "PATH=" + systemPath, "HOME=/root", "TERM=" + os.Getenv("TERM")}, argv...), nil
}

func (h host) execAsRoot(argv []string) error {
	if len(argv) == 0 {
		return errors.New("on needs a command")
	}
	argv, err := h.asRoot(argv...)
	if err != nil {
		return err
	}
	return become(os.Environ(), argv...)
}
