//go:build lab && vm

package e2e

import (
	"strings"
	"testing"
	"time"
)

func TestVirtualMachine(t *testing.T) {
	t.Setenv("LAB_BARE", "1")
	lab(t, "vm")
	c, s := &cluster{dir: t.TempDir(), hosts: 1}, steps{t}
	c.write(t, "cluster.yml", lab(t, "config", "ecw"))
	s.do("prepare", func(t *testing.T) {
		c.slipway("up").fails(t, "h1: ", "no Docker installed", "slipway prepare")
		prepared := c.slipway("prepare").ok(t)
		t.Log(prepared)
		contains(t, prepared, "The hosts are prepared")
		contains(t, c.slipway("prepare").ok(t), "Nothing to do")
	})
	s.do("a Docker that only its socket starts", func(t *testing.T) {
		on(t, 1, "systemctl disable docker.service")
		c.slipway("up").fails(t, "h1: check: docker.service is not enabled")
		c.slipway("prepare").ok(t)
	})
	contains(t, on(t, 1, "docker info -f '{{.CgroupDriver}} v{{.CgroupVersion}} {{.SecurityOptions}}'; cat /etc/resolv.conf"),
		"systemd v2", "apparmor", "127.0.0.53")
	bare := c.footprints(t)

	s.do("up", func(t *testing.T) {
		c.up(t)
		c.deploy(t, busybox, 1, 1)
		c.checkWorkloads(t, 1)
	})
	s.do("a pod has its limits and profile", func(t *testing.T) {
		contains(t, c.kubectl("exec", "server", "--", "cat", "/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/cpu.max", "/proc/1/attr/current").ok(t),
			"67108864", "50000 100000", "cri-containerd.apparmor.d (enforce)")
	})
	s.do("replacing containerd and the kubelet", func(t *testing.T) { c.checkRuntimeReplacement(t, 1) })
	s.do("reboot", func(t *testing.T) {
		const id = "cat /proc/sys/kernel/random/boot_id"
		before := on(t, 1, id)
		on(t, 1, "systemd-run --on-active=1 systemctl reboot")
		eventually(t, 20*time.Minute, func() result { return tryOn(1, id) }, func(now string) bool { return now != before })
		c.serviceAnswers(t, 20*time.Minute)
		eventually(t, 10*time.Minute, func() result { return c.slipway("plan") }, func(plan string) bool { return strings.Contains(plan, "Nothing to do") })
		contains(t, c.slipway("prepare").ok(t), "Nothing to do")
		t.Log(c.slipway("check").ok(t))
	})
	s.do("remove", func(t *testing.T) {
		c.slipway("remove", "--force").ok(t)
		same(t, "the host", bare, c.footprints(t))
	})
}
