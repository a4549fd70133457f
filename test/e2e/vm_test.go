//go:build lab && vm

package e2e

import (
	"fmt"
	"strings"
	"testing"
	"time"
)

func TestVirtualMachineWithAppArmor(t *testing.T) {
	c, s := newVirtualMachine(t), steps{t}
	s.do("a Docker that only its socket starts", func(t *testing.T) {
		on(t, 1, "systemctl disable docker.service")
		c.slipway("up").fails(t, "h1: check: docker.service is not enabled")
		c.slipway("prepare").ok(t)
	})
	contains(t, on(t, 1, "docker info -f '{{.SecurityOptions}}'"), "apparmor")
	c.virtualMachineScenario(t, func(t *testing.T) {
		contains(t, c.inPod(t, "server", "cat /proc/1/attr/current"), "cri-containerd.apparmor.d (enforce)")
	})
}

func TestVirtualMachineWithSELinux(t *testing.T) {
	t.Setenv("LAB_SELINUX", "1")
	c, s := newVirtualMachine(t), steps{t}
	s.do("a policy that allows too little", func(t *testing.T) {
		on(t, 1, "semodule -r slipway")
		c.slipway("up").fails(t, "h1: check: SELinux is enforcing", "slipway prepare")
		contains(t, c.slipway("prepare", "--dry-run").ok(t), "install the SELinux module slipway")
		c.slipway("prepare").ok(t)
	})
	c.virtualMachineScenario(t, c.checkConfinedBySELinux)
}

// newVirtualMachine boots a host with no Docker, and prepares it.
func newVirtualMachine(t *testing.T) *cluster {
	t.Setenv("LAB_BARE", "1")
	lab(t, "down")
	lab(t, "vm")
	c := &cluster{dir: t.TempDir(), hosts: 1}
	c.write(t, "cluster.yml", lab(t, "config", "ecw"))
	// On an emulated processor, the API can take longer to answer than the controllers' usual lease lasts.
	const patient = "{extra_args: {leader-elect-lease-duration: 120s, leader-elect-renew-deadline: 100s}}"
	c.merge(t, "services: {kube-controller: "+patient+", scheduler: "+patient+"}")
	steps{t}.do("prepare", func(t *testing.T) {
		c.slipway("up").fails(t, "h1: ", "no Docker installed", "slipway prepare")
		contains(t, c.slipway("prepare").ok(t), "The hosts are prepared")
		contains(t, c.slipway("prepare").ok(t), "Nothing to do")
	})
	return c
}

func (c *cluster) virtualMachineScenario(t *testing.T, checkConfined func(*testing.T)) {
	s := steps{t}
	contains(t, on(t, 1, "docker info -f '{{.CgroupDriver}} v{{.CgroupVersion}}'; cat /etc/resolv.conf"),
		"systemd v2", "127.0.0.53")
	bare := c.footprints(t)

	s.do("up", func(t *testing.T) {
		c.up(t)
		c.deploy(t, busybox, 1, 1)
		c.checkWorkloads(t, 1)
		contains(t, c.inPod(t, "server", "cat /sys/fs/cgroup/memory.max /sys/fs/cgroup/cpu.max"),
			"67108864", "50000 100000")
	})
	s.do("pods are confined", checkConfined)
	s.do("replacing containerd and the kubelet", func(t *testing.T) { c.checkRuntimeReplacement(t, 1) })
	s.do("reboot", func(t *testing.T) {
		const id = "cat /proc/sys/kernel/random/boot_id"
		before := on(t, 1, id)
		// Only here does the command of a maintenance run under systemd, and the reboot too.
		c.kubectl("delete", "pod", "server", "client").ok(t)
		c.slipway("maintain", "--yes", "--allow-outage", "--reboot-if-needed", "--timeout", "30m", "--",
			"systemctl restart docker; cat /proc/self/cgroup >/root/ran; touch /run/reboot-required").ok(t)
		contains(t, on(t, 1, "cat /root/ran"), "system.slice/run-")
		lacks(t, on(t, 1, id), before)
		c.apply(t, fmt.Sprintf(workloads, busybox, 1, 1))
		c.awaitPods(t, "server", "client")
		c.serviceAnswers(t, 20*time.Minute)
		eventually(t, 10*time.Minute, func() result { return c.slipway("plan") },
			func(plan string) bool { return strings.Contains(plan, "Nothing to do") })
		contains(t, c.slipway("prepare").ok(t), "Nothing to do")
		t.Log(c.slipway("check").ok(t))
	})
	s.do("pods are still confined", checkConfined)
	s.do("remove", func(t *testing.T) {
		c.slipway("remove", "--force").ok(t)
		same(t, "the host", bare, c.footprints(t))
	})
}

func (c *cluster) inPod(t *testing.T, pod, script string) string {
	t.Helper()
	return c.kubectl("exec", pod, "--", "sh", "-ec", script).ok(t)
}

func (c *cluster) checkConfinedBySELinux(t *testing.T) {
	same(t, "the mode", "Enforcing", on(t, 1, "getenforce"))
	server, client := c.inPod(t, "server", "cat /proc/1/attr/current"), c.inPod(t, "client", "cat /proc/1/attr/current")
	contains(t, server, ":container_t:s0:c")
	contains(t, client, ":container_t:s0:c")
	if server == client {
		t.Errorf("two pods have the same categories: %s", server)
	}
	// The pod runs as root, so only the label can keep it from the file.
	on(t, 1, "echo kept >/srv/host/below/theirs; chcon -t var_t /srv/host/below/theirs")
	c.kubectl("exec", "server", "--", "cat", "/sub/theirs").fails(t, "Permission denied")
}
