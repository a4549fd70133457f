package prepare

import (
	"context"
	"fmt"
	"maps"
	"net/netip"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/slipway-k8s/slipway/internal/plan"
	"github.com/slipway-k8s/slipway/internal/selinux"
	"github.com/slipway-k8s/slipway/internal/state"
	"github.com/slipway-k8s/slipway/services"
	"github.com/slipway-k8s/slipway/test/phasetest"
)

func read(t *testing.T, file string) string {
	t.Helper()
	content, err := os.ReadFile(file)
	if err != nil {
		t.Fatal(err)
	}
	return string(content)
}

// fresh returns the facts of a new host.
func fresh(t *testing.T, distribution string) *Facts {
	t.Helper()
	facts, err := parseFacts(read(t, "testdata/"+distribution+".facts"))
	if err != nil {
		t.Fatal(err)
	}
	facts.User = "admin"
	return facts
}

// prepared returns the facts of a host that needs nothing.
func prepared(t *testing.T, address string) *Facts {
	t.Helper()
	f := fresh(t, "debian-13")
	f.Addresses = []Address{{netip.MustParseAddr(address), "eth0"}}
	f.Programs["dockerd"], f.Programs["iptables"] = true, true
	f.Traits[dockerRuns], f.Traits[dockerStartsAtBoot] = true, true
	f.DockerUnit, f.SocketGroup, f.Groups = "enabled", "docker", []string{"docker"}
	f.Modules["overlay"], f.Modules["br_netfilter"] = loaded, loaded
	f.Sysctls = map[string]int{forwarding: 1, "net.bridge.bridge-nf-call-iptables": 1, inotify: 8192}
	f.Files[modulesFile] = fileHeader + "\noverlay\nbr_netfilter\n"
	f.Files[sysctlFile] = fileHeader + "\n" + forwarding + "=1\nnet.bridge.bridge-nf-call-iptables=1\n" +
		inotify + "=8192\n"
	return f
}

const forwarding, inotify = "net.ipv4.ip_forward", "fs.inotify.max_user_instances"

func planOne(t *testing.T, facts *Facts, more string) (plan.Plan, error) {
	t.Helper()
	return Plan(phasetest.Config(t, "ecw", more), Cluster{Hosts: map[string]*Facts{"h1": facts}, Current: true})
}

// commands lists the arguments of the steps that have a script.
func commands(p plan.Plan, script string) string {
	var all []string
	for s := range p.Steps() {
		if step := s.(Step); strings.HasPrefix(step.Script, script) {
			all = append(all, strings.Join(step.Args, " "))
		}
	}
	return strings.Join(all, "; ")
}

func same(t *testing.T, what, got, want string) {
	t.Helper()
	if got != want {
		t.Errorf("%s:\n got: %s\nwant: %s", what, got, want)
	}
}

func TestEachDistributionGetsItsOwnPackages(t *testing.T) {
	const dockerCE = "dnf docker-ce docker-ce-cli containerd.io"
	for distribution, want := range map[string]struct{ install, repository string }{
		"debian-12":       {install: "apt-get docker.io apparmor ca-certificates iptables"},
		"debian-13":       {install: "apt-get docker.io docker-cli apparmor ca-certificates iptables"},
		"ubuntu-24.04":    {install: "apt-get docker.io apparmor ca-certificates"},
		"fedora-42":       {install: "dnf moby-engine iptables-nft container-selinux"},
		"amazon-2023":     {install: "yum docker iptables-nft container-selinux"},
		"rhel-8":          {dockerCE + " iptables container-selinux", "/rhel/8/$basearch/stable"},
		"alma-9":          {dockerCE, "/centos/9/$basearch/stable"},
		"centos-stream-9": {install: dockerCE + " container-selinux"},
		"leap-15.6":       {install: "zypper docker"},
		"flatcar":         {},
		"rocky-10": {
			dockerCE + " iptables-nft kernel-modules-extra-6.12.0-55.el10_0.x86_64 container-selinux",
			"/centos/10/$basearch/stable",
		},
	} {
		p, err := planOne(t, fresh(t, distribution), "")
		phasetest.WantError(t, err, "")
		same(t, distribution, commands(p, installScript), want.install)
		written := commands(p, writeScript)
		if want.repository == "" && strings.Contains(written, dockerRepositoryFile) {
			t.Errorf("%s gets a repository: %s", distribution, written)
		}
		if want.repository != "" && !strings.Contains(written, want.repository+" enabled=1 gpgcheck=1") {
			t.Errorf("%s gets no signed repository at %s: %s", distribution, want.repository, written)
		}
	}
}

func TestAFreshHostIsPreparedInOrder(t *testing.T) {
	p, err := planOne(t, fresh(t, "alma-9"), "")
	phasetest.WantError(t, err, "")
	same(t, "the steps", phasetest.Steps(p), "h1 add Docker's repository "+dockerDownloads+"centos; "+
		"h1 install docker-ce, docker-ce-cli, containerd.io; "+
		"h1 enable docker.service at boot; h1 start docker.service; "+
		"h1 add admin to the group docker; h1 load overlay, br_netfilter; h1 write "+modulesFile+"; "+
		"h1 set "+forwarding+"=1, net.bridge.bridge-nf-call-iptables=1, "+inotify+"=8192; h1 write "+sysctlFile+"; "+
		"h1 write "+networkManagerFile)
}

func TestAHostGetsOnlyWhatItLacks(t *testing.T) {
	for name, test := range map[string]struct {
		change func(*Facts)
		want   string
	}{
		"nothing": {func(*Facts) {}, ""},
		"only the socket is enabled": {
			func(f *Facts) { f.Traits[dockerStartsAtBoot], f.DockerUnit = false, "disabled" },
			"h1 enable docker.service at boot",
		},
		"Docker is stopped": {func(f *Facts) { f.Traits[dockerRuns] = false }, "h1 start docker.service"},
		"there is no systemd": {
			func(f *Facts) { f.Traits[hasSystemd], f.Traits[dockerStartsAtBoot], f.Groups = false, false, nil },
			"h1 add admin to the group docker",
		},
		"Docker runs from elsewhere":   {func(f *Facts) { f.Programs["dockerd"] = false }, ""},
		"the user is root":             {func(f *Facts) { f.User, f.Groups = "root", nil }, ""},
		"the socket has another group": {func(f *Facts) { f.SocketGroup = "ops" }, "h1 add admin to the group ops"},
		"the distribution is unknown":  {func(f *Facts) { f.System.ID, f.SELinux.Enabled = "other", true }, ""},
		"the modules are built in": {func(f *Facts) {
			f.Modules["overlay"], f.Modules["br_netfilter"] = builtIn, unlisted
			delete(f.Files, modulesFile)
		}, ""},
		"forwarding is off": {func(f *Facts) { f.Sysctls[forwarding] = 0 }, "h1 set " + forwarding + "=1"},
		"other files have every sysctl": {
			func(f *Facts) { f.Configured = maps.Clone(f.Sysctls) }, "h1 delete " + sysctlFile,
		},
	} {
		facts := prepared(t, "192.0.2.1")
		test.change(facts)
		p, err := planOne(t, facts, "")
		phasetest.WantError(t, err, "")
		same(t, name, phasetest.Steps(p), test.want)
	}
}

func TestTheFilesOfSettings(t *testing.T) {
	for name, test := range map[string]struct {
		change     func(*Facts)
		more, ends string
	}{
		"a higher value is kept":    {change: func(f *Facts) { f.Sysctls[inotify] = 65536 }, ends: inotify + "=65536"},
		"the admin's file is first": {change: func(f *Facts) { f.Configured[inotify] = 9000 }, ends: "call-iptables=1"},
		"Wicked": {
			change: func(f *Facts) { f.Traits[hasWicked] = true }, ends: "net.ipv4.conf.all.forwarding=1",
		},
		"NetworkManager and Flannel": {
			change: func(f *Facts) { f.Traits[hasNetworkManager] = true },
			ends:   "[keyfile] unmanaged-devices+=interface-name:cni0;interface-name:flannel*;interface-name:cali*",
		},
		"NetworkManager and Canal": {
			change: func(f *Facts) { f.Traits[hasNetworkManager] = true }, more: "network: {plugin: canal}",
			ends: "+=interface-name:cni0;interface-name:flannel*;interface-name:cali*",
		},
	} {
		facts := prepared(t, "192.0.2.1")
		test.change(facts)
		p, err := planOne(t, facts, test.more)
		phasetest.WantError(t, err, "")
		got := commands(p, writeScript)
		if !strings.HasSuffix(got, test.ends) || commands(p, raiseSysctlsScript) != "" {
			t.Errorf("%s: %s", name, phasetest.Steps(p)+"; "+got)
		}
	}
}

func TestAHostThatNeedsTheAdminIsRefusedWithTheFix(t *testing.T) {
	for want, harm := range map[string]func(*Facts){
		"snap remove docker":                func(f *Facts) { f.Traits[hasSnapDocker] = true },
		"remove the package podman-docker":  func(f *Facts) { f.Traits[hasPodmanDocker] = true },
		"has no systemd to start it":        func(f *Facts) { f.Traits[hasSystemd] = false },
		"systemctl unmask":                  func(f *Facts) { f.DockerUnit = "masked" },
		"and no docker.service":             func(f *Facts) { f.Programs["dockerd"] = true },
		"correct docker_socket":             func(f *Facts) { f.Traits[dockerRuns] = true },
		"cannot install packages on Debian": func(f *Facts) { f.Traits[isImmutable] = true },
		"lacks the modules vxlan":           func(f *Facts) { f.Modules["vxlan"] = missing },
		"only root can use":                 func(f *Facts) { f.Traits[dockerRuns], f.SocketGroup = true, "root" },
		"no Docker and iptables, and Slipway cannot install packages on Other OS\ninstall Docker": func(f *Facts) {
			f.System = System{Name: "Other OS", ID: "other"}
		},
		"if the kernel was updated, reboot": func(f *Facts) {
			f.Modules["overlay"], f.Modules["br_netfilter"] = unlisted, unlisted
		},
	} {
		facts := fresh(t, "debian-13")
		harm(facts)
		p, err := planOne(t, facts, "")
		phasetest.WantError(t, err, want)
		same(t, want, phasetest.Steps(p), "")
	}
}

func TestAllHostsAreRefusedTogether(t *testing.T) {
	snap, rocky := fresh(t, "ubuntu-24.04"), fresh(t, "rocky-10")
	snap.Traits[hasSnapDocker], rocky.Packages["kernel-modules-extra-"+rocky.System.Kernel] = true, true
	_, err := Plan(phasetest.Config(t, "ecw w", ""), Cluster{Hosts: map[string]*Facts{"h1": snap, "h2": rocky}})
	phasetest.WantError(t, err, "h1: check: the host's Docker is a snap")
	phasetest.WantError(t, err, "h2: check: the kernel 6.12.0-55.el10_0.x86_64 lacks the modules br_netfilter")
}

func TestAHostOfAnotherClusterOrNodeIsRefused(t *testing.T) {
	c := phasetest.Config(t, "ecw", "cluster_name: ours")
	for want, marker := range map[string]services.Marker{
		"":                                    {ClusterID: "a", ClusterName: "ours", Node: "h1"},
		"belongs to the cluster b, not to a":  {ClusterID: "b", ClusterName: "ours", Node: "h1"},
		"is h7, not h1":                       {ClusterID: "a", ClusterName: "ours", Node: "h7"},
		`these hosts hold the cluster "them"`: {ClusterID: "a", ClusterName: "them", Node: "h1"},
	} {
		facts := prepared(t, "192.0.2.1")
		facts.Marker = marker
		seen := Cluster{Hosts: map[string]*Facts{"h1": facts}, State: &state.State{ClusterID: "a", Established: true}}
		_, err := Plan(c, seen)
		phasetest.WantError(t, err, want)
	}
}

func TestVaryingTextIsOnlyInArguments(t *testing.T) {
	c := phasetest.Config(t, "ecw", "")
	n := c.Nodes[0]
	n.InternalAddress = "node.example"
	var given []string
	_, err := readFacts(t.Context(), func(_ context.Context, script string, args ...string) (string, error) {
		if script == selinux.Script+factsScript {
			given = args
		}
		return "", nil
	}, c, n, "o'brien")
	phasetest.WantError(t, err, "")
	for _, want := range []string{"o'brien", "node.example", "br_netfilter", inotify, n.DockerSocket} {
		if !slices.Contains(given, want) {
			t.Errorf("want %q in %q", want, given)
		}
	}
}

func TestOnlyAPolicyThatAllowsTooLittleGetsTheModule(t *testing.T) {
	module := strings.ReplaceAll(selinux.Module, "\n", " ")
	lacking := selinux.Status{Enabled: true, ContainerPolicy: true}
	enforcing := selinux.Status{Enabled: true, Enforcing: true, ContainerPolicy: true}
	for _, test := range []struct {
		distribution string
		status       selinux.Status
		want         string
	}{
		{"debian", selinux.Status{}, ""},
		{"debian", lacking, module},
		{"debian", selinux.Status{Enabled: true, Enforcing: true, ContainerPolicy: true, CanConfine: true}, ""},
		{"flatcar", lacking, ""},
		{"flatcar", enforcing, module},
	} {
		f := prepared(t, "192.0.2.1")
		f.System.ID, f.SELinux = test.distribution, test.status
		p, err := planOne(t, f, "")
		phasetest.WantError(t, err, "")
		same(t, fmt.Sprintf("%s with %+v", test.distribution, test.status), commands(p, loadPolicyScript), test.want)
	}
}

func TestAWickedHostKeepsItsIPv6Route(t *testing.T) {
	const dualStack = "services: {kube-api: {service_cluster_ip_range: '10.43.0.0/16,fd43::/112'}, " +
		"kube-controller: {cluster_cidr: '10.42.0.0/16,fd42::/56'}}"
	f := prepared(t, "192.0.2.1")
	f.Traits[hasWicked], f.Sysctls["net.bridge.bridge-nf-call-ip6tables"] = true, 1
	f.DefaultDevices, f.AcceptRA = []string{"eth0.7"}, []string{"all", "eth0.7", "eth1"}
	p, err := planOne(t, f, dualStack)
	phasetest.WantError(t, err, "")
	written := commands(p, writeScript)
	if !strings.Contains(written, " net.ipv6.conf.eth0/7.accept_ra=2 ") || strings.Count(written, "accept_ra") != 1 {
		t.Errorf("got %s", written)
	}
}
