package hosts

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// describe runs the real script on a stand-in for a host's files. KERNEL in a path is the running kernel's release.
func describe(t *testing.T, files map[string]string, q MachineQuery) Machine {
	t.Helper()
	release, err := exec.Command("uname", "-r").Output()
	if err != nil || !fileExists("/proc/self") {
		t.Skip("the script is for Linux")
	}
	root := t.TempDir()
	all := map[string]string{"proc/self/mountinfo": "", "proc/cgroups": "", "proc/filesystems": ""}
	for name, content := range files {
		all[strings.ReplaceAll(name, "KERNEL", strings.TrimSpace(string(release)))] = content
	}
	for name, content := range all {
		path := filepath.Join(root, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, []byte(content), 0o700); err != nil {
			t.Fatal(err)
		}
	}
	out, err := exec.Command("/bin/sh", append([]string{"-euc", machineScript, "sh"}, q.arguments(root)...)...).Output()
	if err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	m, err := parseMachine(string(out))
	if err != nil {
		t.Fatal(err)
	}
	return m
}

func fileExists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

func TestAModuleIsMissingOnlyIfItIsNeitherInTheKernelNorOnTheDisk(t *testing.T) {
	q := MachineQuery{Modules: []string{"overlay", "br_netfilter", "veth", "vxlan", "ip_set", "xt_set"}}
	m := describe(t, map[string]string{
		"sys/module/veth/refcnt":             "",
		"lib/modules/KERNEL/modules.builtin": "kernel/drivers/net/vxlan/vxlan.ko\n",
		"lib/modules/KERNEL/modules.dep": "kernel/fs/overlayfs/overlay.ko.xz:\n" +
			"kernel/net/netfilter/xt_set.ko.zst: kernel/net/netfilter/ipset/ip_set.ko.zst\n",
		"etc/modprobe.d/cis.conf": "install overlay /bin/false\n# install xt_set /bin/true\n",
	}, q)
	if got := fmt.Sprint(m.MissingModules); got != "[br_netfilter ip_set]" {
		t.Errorf("missing: %s", got)
	}
	if len(m.DisabledModules) != 1 || !strings.HasSuffix(m.DisabledModules["overlay"], "/etc/modprobe.d/cis.conf") {
		t.Errorf("disabled: %v", m.DisabledModules)
	}
	m = describe(t, map[string]string{"proc/filesystems": "nodev\toverlay\n"}, q)
	if got := fmt.Sprint(m.MissingModules); got != "[br_netfilter]" {
		t.Errorf("on a kernel without modules, missing: %s", got)
	}
}

func TestCgroupControllersOfBothVersions(t *testing.T) {
	for file, content := range map[string]string{
		"sys/fs/cgroup/cgroup.controllers": "cpuset cpu\n",
		"proc/cgroups":                     "#subsys_name hierarchy num_cgroups enabled\ncpuset 2 1 1\ncpu 3 1 1\nmemory 0 1 0\n",
	} {
		if m := describe(t, map[string]string{file: content}, MachineQuery{}); fmt.Sprint(m.Cgroups) != "[cpuset cpu]" {
			t.Errorf("%s: got %q", file, m.Cgroups)
		}
	}
}

func TestUnitsProgramsAndNetworkSettings(t *testing.T) {
	q := MachineQuery{Programs: []string{"iptables", "unshare"}, Units: []string{"docker.service"}}
	m := describe(t, map[string]string{
		"run/systemd/system/x":             "",
		"usr/bin/systemctl":                "#!/bin/sh\n[ $1 = is-active ] && echo active && exit\necho disabled; exit 1\n",
		"usr/sbin/iptables":                "#!/bin/sh\necho 'iptables v1.8.4 (legacy)'\n",
		"sys/class/dmi/id/sys_vendor":      "VMware, Inc.\n",
		"etc/sysctl.d/90.conf":             "net.ipv4.ip_forward = 1\n",
		"etc/NetworkManager/conf.d/a.conf": "[keyfile]\nunmanaged-devices+=interface-name:cali*\n",
	}, q)
	got := fmt.Sprint(m.Units, m.MissingPrograms, m.LegacyIptables, m.ForwardsAtBoot, m.UnmanagedDevices, " ", m.Vendor)
	if got != "map[docker.service:{disabled active}] [unshare] true true [interface-name:cali*] VMware, Inc." {
		t.Error(got)
	}
	m = describe(t, map[string]string{
		"usr/sbin/iptables": "#!/bin/sh\necho 'iptables v1.8.11 (nf_tables)'\n",
		"etc/sysctl.conf":   "#net.ipv4.ip_forward=1\n",
	}, q)
	if m.LegacyIptables || m.ForwardsAtBoot || len(m.Units) > 0 {
		t.Errorf("%+v", m)
	}
}

func TestAFolderThatDoesNotExistIsOnItsParentsMount(t *testing.T) {
	parent, err := filepath.EvalSymlinks(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	mounts := fmt.Sprintf("1 0 8:1 / / rw - ext4 a rw\n2 1 8:2 / %s rw - ext4 b rw\n"+
		"3 2 8:3 / %[1]s ro,noexec - ext4 c rw\n4 1 8:4 / %[1]s2 rw - ext4 d rw\n", parent)
	folder := parent + "/a b/c"
	m := describe(t, map[string]string{"proc/self/mountinfo": mounts}, MachineQuery{Folders: []string{folder}})
	got := m.Folders[folder]
	if got.Point != parent || !got.NoExec || !got.ReadOnly {
		t.Errorf("%+v", got)
	}
	if got.Free <= 0 || got.Size < got.Free {
		t.Errorf("%+v", got)
	}
}

func TestRoutes(t *testing.T) {
	m, err := parseMachine(`route default via 192.0.2.1 dev eth0
route 192.0.2.0/24 dev eth0 scope link  src 192.0.2.5
route 10.42.7.1 via 192.0.2.9 dev eth0
route blackhole 10.42.0.0/26
route 2001:db8::/64 via fe80::1 dev eth1  metric 1024
`)
	var got []string
	for _, r := range m.Routes {
		got = append(got, fmt.Sprint(r.To, " ", r.Device, " ", r.Gateway))
	}
	want := []string{"192.0.2.0/24 eth0 invalid IP", "10.42.7.1/32 eth0 192.0.2.9", "2001:db8::/64 eth1 fe80::1"}
	if err != nil || !slices.Equal(got, want) {
		t.Errorf("%q, %v", got, err)
	}
}
