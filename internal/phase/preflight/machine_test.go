package preflight

import (
	"net/netip"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/slipway-k8s/slipway/hosts"
	"github.com/slipway-k8s/slipway/internal/actual"
	"github.com/slipway-k8s/slipway/internal/phase"
	"github.com/slipway-k8s/slipway/internal/plan"
	"github.com/slipway-k8s/slipway/internal/selinux"
	"github.com/slipway-k8s/slipway/services"
	"github.com/slipway-k8s/slipway/test/phasetest"
)

// soundMachines is a first run on two hosts with nothing wrong.
func soundMachines(t *testing.T, more string) phase.Input {
	t.Helper()
	in := phasetest.NewCluster(t, "ecw ecw", "certificates: {key_type: ecdsa-p256}\n"+more)
	resetMachines(in)
	return in
}

func resetMachines(in phase.Input) {
	for _, n := range in.Online {
		h := phasetest.EmptyHost(n.Address)
		in.Actual.Hosts[n.Name] = h
		h.Info.Memory, h.Info.DataDir, h.Info.Kernel = 4*gibibyte, "/var/lib/docker", "6.12.0"
		h.Machine = &hosts.Machine{
			Cgroups: []string{"cpu", "cpuset", "memory"}, Folders: map[string]hosts.Mount{},
			Units:  map[string]hosts.Unit{actual.DockerUnit: {Enabled: "enabled", Active: "active"}},
			Routes: []hosts.Route{{To: netip.MustParsePrefix("192.0.2.0/24"), Device: "eth0"}},
		}
	}
}

type harm func(*actual.Host)

func route(to, device, gateway string) harm {
	via, _ := netip.ParseAddr(gateway)
	return func(h *actual.Host) {
		h.Machine.Routes = append(h.Machine.Routes, hosts.Route{To: netip.MustParsePrefix(to), Device: device, Gateway: via})
	}
}

func mounted(folder string, m hosts.Mount) harm {
	return func(h *actual.Host) { h.Machine.Folders[folder] = m }
}

func unit(name, enabled, active string) harm {
	return func(h *actual.Host) { h.Machine.Units[name] = hosts.Unit{Enabled: enabled, Active: active} }
}

func nameservers(servers ...string) harm {
	return func(h *actual.Host) { h.Facts.Nameservers[services.HostResolvConf] = servers }
}

func both(a, b harm) harm { return func(h *actual.Host) { a(h); b(h) } }

func TestWhatIsFoundOnANewHost(t *testing.T) {
	const calico, noPolicy = "network: {plugin: calico}", "network: {policy: false}"
	fullDisk := mounted("/var/lib/slipway/containerd", hosts.Mount{Point: "/var", Size: 100 * gibibyte, Free: 12 * gibibyte})
	const patch = `services: {containerd: {config_patch: "plugins.'io.containerd.grpc.v1.cri'.enable_selinux = `
	legacy := func(h *actual.Host) { h.Machine.LegacyIptables = true }
	vmware := func(h *actual.Host) { h.Machine.Vendor = "VMware, Inc." }
	wicked, manager := unit(actual.WickedUnit, "enabled", "active"), unit(actual.NetworkManagerUnit, "enabled", "active")
	inputs := map[string]phase.Input{} // making keys is slow
	for name, c := range map[string]struct {
		more             string
		harm             harm
		refusal, warning string
	}{
		"nothing": {harm: func(*actual.Host) {}},
		"a snap":  {harm: func(h *actual.Host) { h.Info.Snap = true }, refusal: "snap remove docker"},
		"Docker starts by its socket": {
			harm: unit(actual.DockerUnit, "disabled", "active"), refusal: "systemctl enable docker.service",
		},
		"SELinux with no policy for containers": {
			harm: func(h *actual.Host) { h.Facts.SELinux.Enforcing = true }, refusal: "container-selinux",
		},
		"SELinux with the reference policy": {
			harm:    func(h *actual.Host) { h.Facts.SELinux = selinux.Status{Enforcing: true, ContainerPolicy: true} },
			refusal: "adds a module to the policy",
		},
		"permissive SELinux":   {harm: func(h *actual.Host) { h.Facts.SELinux.ContainerPolicy = true }},
		"Docker has no target": {harm: unit(actual.DockerUnit, "static", "active"), warning: "add-wants"},
		"SELinux with no policy, and pods to be confined": {
			more: patch + "true\"}}", harm: func(h *actual.Host) { h.Facts.SELinux.Enforcing = true },
			refusal: "enable_selinux = false",
		},
		"SELinux with no policy, and pods to be unconfined": {
			more: patch + "false\"}}", harm: func(h *actual.Host) { h.Facts.SELinux.Enforcing = true },
		},
		"NetworkManager, told to leave nearly all": {
			more: calico,
			harm: both(manager, func(h *actual.Host) { h.Machine.UnmanagedDevices = []string{"*,except:type:wifi"} }),
		},
		"no memory cgroup": {
			harm: func(h *actual.Host) { h.Machine.Cgroups = []string{"cpu", "cpuset"} }, refusal: "`cgroup_enable=memory`",
		},
		"no extra modules": {
			harm:    func(h *actual.Host) { h.Machine.MissingModules = []string{"br_netfilter", "ip_set"} },
			refusal: "6.12.0 lacks the modules br_netfilter (for the pod network), ip_set (for NetworkPolicy)",
		},
		"a module that is not needed": {
			more: noPolicy, harm: func(h *actual.Host) { h.Machine.MissingModules = []string{"ip_set"} },
		},
		"a disabled module": {
			harm:    func(h *actual.Host) { h.Machine.DisabledModules = map[string]string{"overlay": "/etc/a.conf"} },
			refusal: "/etc/a.conf keeps the kernel module overlay from loading",
		},
		"no iptables": {
			harm: func(h *actual.Host) { h.Machine.MissingPrograms = []string{"iptables"} }, refusal: "run: iptables",
		},
		"512 MiB": {harm: func(h *actual.Host) { h.Info.Memory = 470 * mebibyte }, refusal: "470 MiB of memory"},
		"1 GiB":   {harm: func(h *actual.Host) { h.Info.Memory = 950 * mebibyte }, warning: "a busy control plane"},
		"noexec": {
			harm: mounted(services.HomeDir, hosts.Mount{Point: "/opt", NoExec: true}), refusal: "remount,exec /opt`",
		},
		"read-only": {
			harm: mounted("/opt/cni/bin", hosts.Mount{Point: "/", ReadOnly: true}), refusal: "remount,rw /`",
		},
		"a small disk": {
			harm:    mounted("/var/lib/docker", hosts.Mount{Point: "/", Size: 8 * gibibyte, Free: gibibyte}),
			refusal: "1.0 GiB free for /var/lib/docker, and the node needs 2.0 GiB",
		},
		"a disk under pressure": {harm: fullDisk, refusal: "evicts pods below 15% of the disk, or 15.0 GiB"},
		"the user's own limit": {
			more: "services: {kubelet: {config: {evictionHard: {imagefs.available: 5%}}}}", harm: fullDisk,
		},
		"a route in the pods' range": {
			harm: route("10.42.8.0/24", "eth1", ""), refusal: "10.42.8.0/24 on eth1 overlaps the cluster's range 10.42.0.0/16",
		},
		"a route in the Services' range": {harm: route("10.43.0.0/16", "tun0", ""), refusal: "service_cluster_ip_range"},
		"a wider route":                  {harm: route("10.0.0.0/8", "eth0", "192.0.2.254"), warning: "includes the cluster's"},
		"a VPN's default route":          {harm: route("0.0.0.0/1", "tun0", "")},
		"an earlier cluster's routes":    {harm: both(route("10.42.0.0/24", "cni0", ""), route("10.42.1.0/24", "eth0", "192.0.2.1"))},
		"routes of the user's network":   {more: "network: {plugin: none}", harm: route("10.42.8.0/24", "eth1", "")},
		"Wicked":                         {harm: wicked, refusal: "net.ipv4.ip_forward = 1"},
		"Wicked, told to forward":        {harm: both(wicked, func(h *actual.Host) { h.Machine.ForwardsAtBoot = true })},
		"NetworkManager with Flannel":    {harm: manager},
		"NetworkManager with Calico":     {more: calico, harm: manager, refusal: "interface-name:cali*"},
		"NetworkManager, told": {
			more: calico,
			harm: both(manager, func(h *actual.Host) { h.Machine.UnmanagedDevices = []string{"interface-name:cali*"} }),
		},
		"nm-cloud-setup":                {harm: unit(actual.CloudSetupUnit, "enabled", "inactive"), warning: "disable nm-cloud-setup"},
		"legacy iptables":               {harm: legacy, warning: "iptables-nft"},
		"legacy iptables and no policy": {more: noPolicy, harm: legacy},
		"VMware":                        {harm: vmware, warning: "network.options.flannel_backend_port"},
		"VMware and another port":       {more: `network: {options: {flannel_backend_port: "4789"}}`, harm: vmware},
		"a loopback resolver":           {harm: nameservers("127.0.0.1"), refusal: "dns.upstreamnameservers"},
		"no resolver":                   {harm: nameservers(), refusal: "names no DNS server"},
		"upstream servers":              {more: "dns: {upstreamnameservers: [192.0.2.53]}", harm: nameservers("127.0.0.1")},
		"the kubelet's own file": {
			more: "services: {kubelet: {config: {resolvConf: /etc/pods.conf}}}", harm: nameservers("127.0.0.1"),
		},
		"another host's address": {
			harm: func(h *actual.Host) {
				h.Facts.Address = netip.MustParseAddr("192.0.2.1")
				h.Facts.OtherAddresses = []netip.Addr{netip.MustParseAddr("198.51.100.2")}
			},
			refusal: "and so would h1\non both nodes, set internal_address to the IP address at which the other hosts " +
				"reach the node; this host also has 198.51.100.2",
		},
		"certificates that etcd cannot reach": {
			more:    "services: {etcd: {uid: 52, gid: 52}}",
			harm:    func(h *actual.Host) { h.Facts.Access = map[string]hosts.Access{"/etc/kubernetes/ssl": {Mode: 0o700}} },
			refusal: "chmod a+x /etc/kubernetes/ssl",
		},
	} {
		t.Run(name, func(t *testing.T) {
			if _, made := inputs[c.more]; !made {
				inputs[c.more] = soundMachines(t, c.more)
			}
			in, b := inputs[c.more], new(plan.Builder)
			resetMachines(in)
			c.harm(in.Host("h2"))
			err := CheckHosts(b, in)
			phasetest.WantError(t, err, c.refusal)
			if err != nil && !strings.HasPrefix(err.Error(), "h2: ") {
				t.Errorf("the host is not named: %v", err)
			}
			warnings := strings.Join(b.Warnings, "\n")
			if (warnings == "") != (c.warning == "") || !strings.Contains(warnings, c.warning) {
				t.Errorf("want a warning with %q, got %q", c.warning, warnings)
			}
		})
	}
}

func TestOfTwoHostsWithOneMachineIDTheNewHostIsRefused(t *testing.T) {
	in := soundMachines(t, "")
	set := func(id string) { in.Host("h1").Facts.MachineID, in.Host("h2").Facts.MachineID = id, id }
	set("uninitialized")
	phasetest.WantError(t, CheckHosts(new(plan.Builder), in), "")

	set(strings.Repeat("a", 32))
	in.Host("h2").Facts.Contents[services.MarkerPath] = `{"clusterID": "a"}`
	phasetest.WantError(t, CheckHosts(new(plan.Builder), in), "h1: check: the host has the same /etc/machine-id as h2")
}

func TestAHostThatRunsAClusterIsOnlyWarnedOf(t *testing.T) {
	in, b := soundMachines(t, ""), new(plan.Builder)
	in.Desired.Constraints.SharedHosts = map[string]bool{"h1": true, "h2": true}
	for _, h := range in.Actual.Hosts {
		both(unit(actual.DockerUnit, "disabled", "active"), route("10.42.8.0/24", "eth1", ""))(h)
		h.Facts.MachineID = strings.Repeat("a", 32)
	}
	nameservers("::1")(in.Host("h1"))
	phasetest.WantError(t, CheckHosts(b, in), "")
	starts := []string{"h1: check: /etc/resolv.conf", "h1, h2: docker.service", "h2: check: the host has the same"}
	if !slices.EqualFunc(b.Warnings, starts, strings.HasPrefix) {
		t.Errorf("%q", b.Warnings)
	}
}

func TestEtcdGetsItsCertificatesThoughItsUserMayNotEnterTheConfiguration(t *testing.T) {
	in := soundMachines(t, "services: {etcd: {uid: 52, gid: 52}}")
	in.Host("h2").Facts.Access = map[string]hosts.Access{"/etc/kubernetes": {Mode: 0o700}}
	in = phasetest.Input(t, in.Config, in.Actual)
	for host, folder := range map[string]string{"h1": "/etc/kubernetes", "h2": "/etc/kubernetes/ssl"} {
		if etcd, _ := in.Desired.Component(host, services.Etcd); etcd.Spec.Binds[1] != folder+":"+folder+":ro" {
			t.Errorf("%s: %q", host, etcd.Spec.Binds)
		}
	}
}

func TestCertificatesThatEtcdCannotReachOnlyWarnOnAHostOfACluster(t *testing.T) {
	in, b := soundMachines(t, "services: {etcd: {uid: 52, gid: 52}}"), new(plan.Builder)
	in.Desired.Constraints.SharedHosts = map[string]bool{"h1": true}
	in.Host("h1").Facts.Access = map[string]hosts.Access{"/etc/kubernetes/ssl": {Mode: 0o700}}
	phasetest.WantError(t, CheckHosts(b, in), "")
	if len(b.Warnings) != 1 || !strings.Contains(b.Warnings[0], "chmod a+x /etc/kubernetes/ssl") {
		t.Errorf("%q", b.Warnings)
	}
}

func TestASlowDiskUnderEtcdIsWarnedOf(t *testing.T) {
	step := CheckDisk{Host: "h1", Folder: t.TempDir()}
	for out, want := range map[string]string{"30 100.00 100.12": "", "30 100.00 101.50": "takes 50ms"} {
		warning, err := step.judge(out)
		if err != nil || (warning == "") != (want == "") || !strings.Contains(warning, want) {
			t.Errorf("%s: %q, %v", out, warning, err)
		}
	}
}

func TestTimingTheDiskLeavesNoFile(t *testing.T) {
	if _, err := os.Stat("/proc/uptime"); err != nil {
		t.Skip("the script is for Linux")
	}
	dir := t.TempDir()
	var out strings.Builder
	err := phasetest.LocalShell(t.Context(), timeWritesScript, []string{dir + "/not/yet"}, nil, &out)
	if _, unreadable := (CheckDisk{}).judge(out.String()); err != nil || unreadable != nil {
		t.Errorf("%q: %v, %v", out.String(), err, unreadable)
	}
	if left := phasetest.List(t, dir); left != "" {
		t.Errorf("left: %s", left)
	}
}
