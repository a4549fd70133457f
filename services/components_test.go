package services

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/docker"
	"github.com/slipway-k8s/slipway/pki"
)

const (
	twoNodes = `nodes:
- {address: 198.51.100.1, internal_address: 192.0.2.1, hostname_override: c, user: u, role: [etcd, controlplane]}
- {address: 192.0.2.2, hostname_override: w, user: u, role: [worker]}
`
	edgeNode    = "- {address: 203.0.113.3, hostname_override: e, user: u, role: [worker], edge: true}\n"
	hostedNodes = "hosted: {namespace: ns}\n" +
		"nodes: [{address: 192.0.2.2, hostname_override: w, user: u, role: [worker]}]\n"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// clusterOf has real CAs. Each leaf is only a text that names it, which is much faster than issuing it.
func clusterOf(text string) Cluster {
	c := Cluster{
		ID: "0123456789", Config: must(config.Parse("cluster.yml", []byte(text))), Version: config.DefaultVersion(),
	}
	c.PKI, c.Identity.EtcdCA = must(pki.New(Policy(c.Config), time.Now())), pki.EtcdCA
	if c.Config.Hosted != nil {
		c.Endpoint = Endpoint{Address: "203.0.113.9", APIPort: 30443, TunnelPort: 30132}
	}
	c.PKI.Leaves = map[string]pki.Pair{}
	for _, row := range Certificates(c.Config, nil, c.Endpoint) {
		c.PKI.Leaves[row.ID()] = pki.Pair{Certificate: "certificate of " + row.ID(), Key: "a key"}
	}
	return c
}

func (c Cluster) on(node string, facts Facts) []Component {
	i := slices.IndexFunc(c.Config.Nodes, func(n config.Node) bool { return n.Name == node })
	return must(c.ForHost(c.Config.Nodes[i], facts))
}

func named(components []Component, name string) Component {
	return components[slices.IndexFunc(components, func(c Component) bool { return c.Spec.Name == name })]
}

// everythingOf is a component's command, variables, binds, probe and files, one a line.
func everythingOf(c Component) string {
	lines := slices.Concat(c.Spec.Command, c.Spec.Env, c.Spec.Binds, []string{c.Probe.URL})
	for _, f := range c.Files {
		lines = append(lines, f.Path, f.Content)
	}
	return strings.Join(lines, "\n") + "\n"
}

// expect checks that text has each wanted part, and lacks each part that starts with "!".
func expect(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if bare, unwanted := strings.CutPrefix(part, "!"); strings.Contains(text, bare) == unwanted {
			t.Errorf("want %q in:\n%s", part, text)
		}
	}
}

func TestEachRoleGetsItsComponents(t *testing.T) {
	const (
		node         = "containerd kubelet kube-proxy"
		controllers  = "kube-apiserver kube-controller-manager kube-scheduler "
		noSchedule   = "services: {etcd: {snapshot: false}}"
		tunnelWorker = "api-proxy konnectivity-agent " + node
	)
	for _, c := range []struct{ file, node, want string }{
		{twoNodes, "c", "etcd " + controllers + node + " etcd-rolling-snapshots"},
		{twoNodes, "w", "api-proxy " + node},
		{
			twoNodes + edgeNode + noSchedule, "c",
			"etcd konnectivity-server " + controllers + "konnectivity-agent " + node,
		},
		{twoNodes + edgeNode, "w", "api-proxy " + node},
		{twoNodes + edgeNode, "e", "api-proxy konnectivity-agent edge-network " + node + " edge-dns"},
		{hostedNodes, "w", tunnelWorker},
	} {
		var names []string
		for _, component := range clusterOf(c.file).on(c.node, Facts{}) {
			names = append(names, component.Spec.Name)
		}
		if got := strings.Join(names, " "); got != c.want {
			t.Errorf("%s: got %s, want %s", c.node, got, c.want)
		}
	}
}

func TestSettingsReachTheirComponent(t *testing.T) {
	const registries = `private_registries:
- {url: docker.io, user: hub, password: hubpass, mirrors: [m.example/cache]}
- {url: m.example, user: mirror, password: mirrorpass}
- {url: short.example, user: short, password: shortpass}
services: {kubelet: {credential_providers: [{name: p, match_images: ["short.*"], env: [A=1]}]}}`
	api := func(settings string) string { return "services: {kube-api: {" + settings + "}}" }
	for name, c := range map[string]struct {
		settings, component string
		want                []string
	}{
		"a user's flag replaces a built-in flag": {
			api("extra_args: {profiling: 'true'}"), APIServer, []string{"--profiling=true", "!--profiling=false"},
		},
		"a repeated flag replaces a built-in flag": {
			api("extra_args_array: {api-audiences: [a, b]}"), APIServer,
			[]string{"--api-audiences=a\n--api-audiences=b", "!--api-audiences=\n"},
		},
		"admission plugins add up": {
			api("always_pull_images: true, extra_args: {enable-admission-plugins: A, " +
				"disable-admission-plugins: NodeRestriction}"),
			APIServer, []string{"--enable-admission-plugins=AlwaysPullImages,A\n"},
		},
		"a component's feature gate wins": {
			"feature_gates: {A: true, AB: true}\n" + api("extra_args: {feature-gates: A=false}"), APIServer,
			[]string{"--feature-gates=AB=true,A=false\n"},
		},
		"a user's bind replaces a built-in bind": {
			api("extra_binds: ['/mine:/var/log/kube-audit/']"), APIServer,
			[]string{"/mine:/var/log/kube-audit/", "!/var/log/kube-audit:"},
		},
		"admission settings share one file": {
			api("pod_security_configuration: restricted, event_rate_limit: {enabled: true}"), APIServer,
			[]string{`"enforce": "restricted"`, `"qps": 5000`, "NodeRestriction,EventRateLimit"},
		},
		"no audit log": {api("audit_log: {enabled: false}"), APIServer, []string{"!audit"}},
		"prefix_path moves only the host's side": {
			"prefix_path: /opt/x", APIServer,
			[]string{"/opt/x/etc/kubernetes:/etc/kubernetes:ro", "--client-ca-file=/etc/kubernetes/ssl/kube-ca.pem"},
		},
		"the probe follows a moved port": {
			"services: {scheduler: {extra_args: {secure-port: 1234}}}", Scheduler, []string{"127.0.0.1:1234/healthz"},
		},
		"the kubelet's config is merged": {
			"services: {kubelet: {config: {healthzPort: 1234}}}", Kubelet,
			[]string{"127.0.0.1:1234/healthz", `"mode": "Webhook"`},
		},
		"containerd's patch is merged": {
			`services: {containerd: {config_patch: 'grpc.uid = 7'}}`, Containerd,
			[]string{"uid = 7", "address = '" + containerdSocket},
		},
		"containerd gets the mirrors and their logins": {
			registries, Containerd, []string{"https://m.example/v2/cache", "hubpass", "mirrorpass", "!shortpass"},
		},
		"the kubelet gets no login that a mirror or a provider covers": {
			registries, Kubelet, []string{`"m.example"`, "!index.docker.io", "!short.example", `"short.*"`},
		},
		"S3 keys go in files": {
			"services: {etcd: {backup_config: {s3backupconfig: {bucket_name: b1, access_key: " +
				"ak, secret_key: hunter2}}}}",
			Snapshots, []string{"s3-secret-key\nhunter2", "!=hunter2", "REMOTE=:s3:b1\n"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			expect(t, everythingOf(named(clusterOf(twoNodes+c.settings).on("c", Facts{}), c.component)), c.want...)
		})
	}
}

func TestOnlyAFileThatIsReadAtStartRestartsAComponent(t *testing.T) {
	c := clusterOf(twoNodes)
	before := c.on("c", Facts{})
	for id := range c.PKI.Leaves {
		c.PKI.Leaves[id] = pki.Pair{Certificate: "a new certificate", Key: "a key"}
	}
	for i, after := range c.on("c", Facts{}) {
		differences := after.Spec.Differences(before[i].Spec.AsCreated())
		if restarts := len(differences) > 0; restarts != (after.Spec.Name == Kubelet) || !OnlyKeys(differences) {
			t.Errorf("%s differs in %v", after.Spec.Name, differences)
		}
	}
	if OnlyKeys([]string{sslPath("a.pem"), docker.ImagePart}) {
		t.Error("a new image counts as a key")
	}
}

func TestAWorkerGetsNoKeyOfTheControlPlane(t *testing.T) {
	c := clusterOf(twoNodes)
	for _, component := range c.on("w", Facts{}) {
		expect(t, everythingOf(component), "!PRIVATE KEY", "!certificate of "+pki.Admin, "!@c")
	}
	files, address := FilesOf(c.on("w", Facts{}), c.Config, pki.ID(pki.Kubelet, "w"))
	if len(files) != 2 || address != "127.0.0.1:10250" {
		t.Errorf("the kubelet's certificate is in %v, and is served at %q", files, address)
	}
}

func TestAMissingCertificateIsAnError(t *testing.T) {
	c := clusterOf(twoNodes)
	delete(c.PKI.Leaves, pki.ID(pki.Kubelet, "w"))
	_, err := c.ForHost(c.Config.Nodes[1], Facts{})
	expect(t, fmt.Sprint(err), "kubelet on w", "no certificate "+pki.Kubelet)
}

func TestEtcdListensEverywhereOnlyBehindNAT(t *testing.T) {
	for own, want := range map[string]string{
		"192.0.2.1": "192.0.2.1:2379,https://127.0.0.1:2379", "10.0.0.1": "0.0.0.0:2379",
	} {
		etcd := named(clusterOf(twoNodes).on("c", Facts{Addresses: []netip.Addr{netip.MustParseAddr(own)}}), Etcd)
		expect(t, everythingOf(etcd), "--listen-client-urls=https://"+want+"\n")
	}
}

func TestAnEdgeNodeUsesPublicAddressesAndTakesOnlyItsOwnTraffic(t *testing.T) {
	c := clusterOf(twoNodes + edgeNode)
	edge := c.on("e", Facts{EdgePods: netip.MustParsePrefix("10.44.0.0/31")})
	expect(t, everythingOf(named(edge, APIProxy)), "198.51.100.1:6443", "198.51.100.1:8132", "!192.0.2.1")
	expect(t, everythingOf(named(edge, TunnelAgent)), "=host=e&ipv4=10.44.0.0&ipv4=10.44.0.1\n", "!default-route")
	expect(t, everythingOf(named(c.on("w", Facts{}), APIProxy)), "192.0.2.1:6443", "!8132")
}

func TestAHostedControlPlaneRunsAtItsEndpoint(t *testing.T) {
	c := clusterOf(hostedNodes + "prefix_path: /opt/x")
	components := must(c.Hosted())
	expect(t, everythingOf(named(components, APIServer)), "--secure-port=30443", "--advertise-address=203.0.113.9",
		"https://etcd-2.etcd.ns.svc:2379", "--audit-log-path=-\n", "!/opt/x/etc")
	expect(t, everythingOf(named(components, Scheduler)), "https://kube-apiserver.ns.svc:6443")
	expect(t, everythingOf(named(c.on("w", Facts{}), APIProxy)), "203.0.113.9:30443", "203.0.113.9:30132")
}

func TestContainerdGetsDockersProxyUnlessTheUserSetsOne(t *testing.T) {
	const direct = "localhost,127.0.0.1,10.43.0.0/16,10.42.0.0/16"
	for _, c := range []struct{ proxy, env, want string }{
		{"", "", ""},
		{"http://p", "", "HTTP_PROXY= HTTPS_PROXY=http://p NO_PROXY=" + direct},
		{"http://xxxxx:xxxxx@p", "", ""},
		{"http://p", "https_proxy=http://own", "NO_PROXY=" + direct},
		{"http://p", "NO_PROXY=own", "HTTP_PROXY= HTTPS_PROXY=http://p"},
	} {
		h := host{Cluster: clusterOf(twoNodes + "services: {containerd: {extra_env: [" + c.env + "]}}")}
		h.facts.Proxy.HTTPS = c.proxy
		if got := strings.Join(h.proxyEnv(), " "); got != c.want {
			t.Errorf("%+v: got %q", c, got)
		}
	}
}

func TestAdminsUseTheEndpointOnlyOnceItIsProven(t *testing.T) {
	c := clusterOf(twoNodes + "api_endpoint: lb.example")
	expect(t, fmt.Sprint(c.AdminServers(c.Config.Nodes)), "[https://lb.example:6443]")
	c.EndpointUnproven = true
	expect(t, fmt.Sprint(c.AdminServers(c.Config.Nodes)), "[https://198.51.100.1:6443]")
}

func TestAKubeconfigOfAnOlderAdminCertificateIsOutOfDate(t *testing.T) {
	c := clusterOf(twoNodes)
	kubeconfig := must(c.AdminKubeconfig("https://lb.example"))
	if !c.GivesAdmin(kubeconfig) {
		t.Error("a new kubeconfig is out of date")
	}
	c.PKI.Leaves[pki.Admin] = pki.Pair{Certificate: "a new certificate"}
	if c.GivesAdmin(kubeconfig) {
		t.Error("an old kubeconfig is up to date")
	}
}

func TestOnlyNodesThatAreNotWorkersGetRoleTaints(t *testing.T) {
	both := []config.Role{config.Etcd, config.ControlPlane}
	own := []config.Taint{{Key: roleKey + "etcd", Value: "mine", Effect: "NoExecute"}}
	for want, node := range map[string]config.Node{
		"[]": {Roles: append(both, config.Worker)},
		"[{etcd true NoExecute} {controlplane true NoSchedule}]": {Roles: both},
		"[{etcd mine NoExecute}]":                                {Roles: both[:1], Taints: own},
		"[{edge true NoSchedule}]":                               {Roles: []config.Role{config.Worker}, Edge: true},
	} {
		if got := strings.ReplaceAll(fmt.Sprint(Taints(node)), roleKey, ""); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestComponentsStopBeforeWhatTheyDependOn(t *testing.T) {
	expect(t, fmt.Sprint(StoppedWith(StopControlPlane)), "[kube-controller-manager kube-scheduler kube-apiserver]")
	expect(t, fmt.Sprint(StoppedForRestore()), "[kubelet ", " kube-apiserver etcd]", "!containerd")
	for _, r := range componentTable() {
		if !slices.Contains(InTiers(r.tier), r.name) || r.tier == 0 {
			t.Errorf("%s is in no tier, so it would never start", r.name)
		}
	}
}

func TestAWorkerHasNoEtcdFolderToClean(t *testing.T) {
	c := clusterOf(twoNodes + "services: {etcd: {extra_args: {wal-dir: /wal/a}, extra_binds: ['/fast:/wal']}}").Config
	expect(t, fmt.Sprint(FoldersOf(c).On(c.Nodes[0]).Shared()), " /var/lib/etcd /fast/a ")
	expect(t, fmt.Sprint(FoldersOf(c).On(c.Nodes[1]).Shared()), "!/var/lib/etcd", "!/fast")
}
