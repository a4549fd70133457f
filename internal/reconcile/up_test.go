package reconcile

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/slipway-k8s/slipway/docker"
	"github.com/slipway-k8s/slipway/hosts"
	"github.com/slipway-k8s/slipway/internal/actual"
	"github.com/slipway-k8s/slipway/internal/phase/node"
	"github.com/slipway-k8s/slipway/internal/rke"
	"github.com/slipway-k8s/slipway/internal/state"
	"github.com/slipway-k8s/slipway/services"
)

const standard = "ecw ecw ecw w"

func running(t *testing.T, roles string) *model {
	t.Helper()
	m := &model{}
	m.up(t, file(roles, ""))
	return m
}

func TestEveryMixOfRolesSettlesInOneRun(t *testing.T) {
	for _, roles := range []string{"ecw", "ec", "e c", "e c w", "ew cw", standard, "e e e c c w w"} {
		if again := lines(running(t, roles).up(t, file(roles, "")), ""); again != "" {
			t.Errorf("%s: a second run does: %s", roles, again)
		}
	}
}

func TestKeysAreSavedBeforeAnyHostGetsThem(t *testing.T) {
	all := lines((&model{}).up(t, file(standard, "")), "")
	before, _, found := strings.Cut(all, "save the state")
	if !found || strings.Contains(before, " write ") || strings.Contains(before, " create ") {
		t.Error(all)
	}
}

func TestAWorkerGetsOnlyItsOwnKeys(t *testing.T) {
	m := running(t, standard)
	var keys []string
	for path, content := range m.Hosts["h4"].Facts.Contents {
		if strings.Contains(content, "PRIVATE KEY") {
			keys = append(keys, path[strings.LastIndex(path, "/")+1:])
		}
	}
	slices.Sort(keys)
	if strings.Join(keys, " ") != "client.pem kube-kubelet-key.pem kube-node-key.pem kube-proxy-key.pem" {
		t.Error(keys)
	}
}

func TestWhatAChangeRestarts(t *testing.T) {
	const restarts = "replace reload start"
	reordered := file(standard, "")
	slices.Reverse(reordered.Nodes)
	if got := lines(running(t, standard).up(t, reordered), ""); got != "" {
		t.Errorf("reordering does: %s", got)
	}
	before := running(t, standard)
	for _, c := range []struct{ roles, more, want string }{
		{standard + " w", "", ""},
		{standard + " c", "", "h4 reload api-proxy"},
		{standard, "cluster_name: renamed", ""},
		{standard, "api_endpoint: lb.example", "h1 reload kube-apiserver; h2 reload kube-apiserver; " +
			"h3 reload kube-apiserver"},
		{standard, "services: {etcd: {extra_args: {quota-backend-bytes: 1}}}",
			"h1 replace etcd; h2 replace etcd; h3 replace etcd"},
	} {
		m := before.clone(t)
		p := m.up(t, file(c.roles, c.more))
		if got := lines(p, restarts); got != c.want {
			t.Errorf("%s %s: got %q, want %q", c.roles, c.more, got, c.want)
		}
		for _, stage := range p.Stages {
			if stage.Steps[0].Describe().Action == "replace" && stage.Parallel != 1 {
				t.Errorf("%s replaces %d at once", stage.Name, stage.Parallel)
			}
		}
		if again := lines(m.up(t, file(c.roles, c.more)), ""); again != "" {
			t.Errorf("%s %s: a second run does: %s", c.roles, c.more, again)
		}
	}
}

func TestARunWaitsUntilEveryHostReachesTheAPIAgain(t *testing.T) {
	for more, want := range map[string]string{
		"services: {kube-api: {extra_args: {v: 2}}}": "h1 replace kube-apiserver; h2 await api-proxy",
		"services: {etcd: {extra_args: {quota-backend-bytes: 1}}}": "h1 replace etcd; h1 await kube-apiserver; " +
			"h2 await api-proxy",
		"services: {scheduler: {extra_args: {v: 2}}}": "h1 replace kube-scheduler",
	} {
		got := lines(running(t, "ec w").up(t, file("ec w", more)), "replace await")
		if got, _, _ = strings.Cut(got, "; await Ready nodes"); got != want {
			t.Errorf("%s: got %q, want %q", more, got, want)
		}
	}
}

func TestDriftIsRepaired(t *testing.T) {
	before := running(t, standard)
	for want, drift := range map[string]func(*actual.Host){
		"h2 create kubelet": func(h *actual.Host) {
			delete(h.Containers, "kubelet")
			h.Facts.Listening[hosts.Port{Number: 10250}], h.Facts.Listening[hosts.Port{Number: 10248}] = false, false
		},
		"h2 start etcd": func(h *actual.Host) {
			h.Containers["etcd"] = docker.Container{Labels: h.Containers["etcd"].Labels}
		},
		"h2 replace kube-apiserver": func(h *actual.Host) {
			h.Facts.Files["/etc/kubernetes/audit-policy.yaml"] = "edited"
		},
		"h2 replace kube-proxy": func(h *actual.Host) {
			h.Containers["kube-proxy-previous"] = h.Containers["kube-proxy"]
		},
	} {
		m := before.clone(t)
		drift(m.Hosts["h2"])
		if got := lines(m.up(t, file(standard, "")), "create start replace"); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestContainersOfAStepThatWasCutOffGo(t *testing.T) {
	c := file(standard, asRKE)
	converting, reverting := madeByRKE(t, c), madeByRKE(t, c)
	reverting.wish.Phase = state.Reverting
	for name, m := range map[string]*model{"up": new(model), "adopt": converting, "rollback": reverting} {
		if m.State == nil {
			m.up(t, c)
		}
		on := m.Hosts["h2"].Containers
		for _, ours := range []string{"slipway-cni", "slipway-check-etcd", services.SalvagerName, docker.HelperName} {
			on[ours] = docker.Spec{Name: ours}.AsCreated()
		}
		on["slipway-theirs"] = docker.Container{Name: "slipway-theirs"}
		p, err := m.plan(c)
		if got := lines(p, "stop"); err != nil || got != "h2 stop slipway-check-etcd, slipway-cni, slipway-salvage" {
			t.Errorf("%s: got %q, %v", name, got, err)
		}
	}
}

func TestRefusals(t *testing.T) {
	before := running(t, standard)
	for says, harm := range map[string]func(*model){
		"belongs to the cluster": func(m *model) { m.Hosts["h4"] = running(t, standard).Hosts["h4"] },
		"RKE made": func(m *model) {
			m.Hosts["h1"].Containers["etcd"] = docker.Container{Labels: map[string]string{rke.Label: "etcd"}}
		},
		"Slipway did not make": func(m *model) { m.Hosts["h1"].Containers["containerd"] = docker.Container{} },
		"another cluster's keys": func(m *model) {
			m.Hosts["h4"] = bareHost("192.0.2.4")
			m.Hosts["h4"].Facts.Exists["/etc/kubernetes/ssl/kube-ca.pem"] = true
		},
		"off the other hosts'": func(m *model) {
			m.Hosts["h4"] = bareHost("192.0.2.4")
			m.Hosts["h4"].Info.ClockAhead = time.Minute
		},
		"is not Slipway's": func(m *model) {
			delete(m.Hosts["h1"].Facts.Files, "/etc/kubernetes/ssl/encryption.yaml")
		},
		"is not empty": func(m *model) {
			m.Hosts["h4"] = bareHost("192.0.2.4")
			m.Hosts["h4"].Facts.Exists["/var/lib/slipway/containerd/photos"] = true
		},
		"10-calico.conflist": func(m *model) {
			m.Hosts["h4"] = bareHost("192.0.2.4")
			m.Hosts["h4"].Facts.Exists["/etc/cni/net.d/10-calico.conflist"] = true
		},
		"file system of type nfs4": func(m *model) {
			m.Hosts["h4"] = bareHost("192.0.2.4")
			m.Hosts["h4"].Facts.FileSystems = map[string]string{"/var/lib/slipway/containerd": "nfs4"}
		},
		"since a first run":       func(m *model) { m.State.Established, m.State.Nodes = false, m.State.Nodes[1:] },
		"there is no state":       func(m *model) { m.State = nil },
		"cluster_cidr changes":    func(m *model) { m.State.Network.Pods = "10.1.0.0/16" },
		"mount --make-rshared /v": func(m *model) { m.Hosts["h2"].Facts.PrivateMounts = []string{"/var"} },
	} {
		m := before.clone(t)
		harm(m)
		if _, err := m.plan(file(standard, "")); err == nil || !strings.Contains(err.Error(), says) {
			t.Errorf("want %q, got %v", says, err)
		}
	}
}

func TestAFileWithNoVersionKeepsTheRunningOne(t *testing.T) {
	m := &model{}
	m.up(t, file("ecw", "kubernetes_version: 1.33.4"))
	if got := lines(m.up(t, file("ecw", "")), "replace pull"); got != "" || m.State.Version != "v1.33.4" {
		t.Errorf("it is at %s after: %s", m.State.Version, got)
	}
}

func TestRemoveTouchesOnlyWhatIsOurs(t *testing.T) {
	m := running(t, "ecw w")
	m.Hosts["h2"] = bareHost("192.0.2.2")
	m.Hosts["h2"].Containers["etcd"] = docker.Container{}
	p, err := PlanRemove(m.Cluster)
	if err != nil {
		t.Fatal(err)
	}
	if ours, theirs := p.Stages[0].Steps[0].(node.Clean), p.Stages[0].Steps[1].(node.Clean); ours.Marker == nil ||
		theirs.Marker != nil || theirs.Containers != nil {
		t.Errorf("got %+v and %+v", ours, theirs)
	}
	m.Hosts["h2"] = running(t, "ecw w").Hosts["h2"]
	if _, err := PlanRemove(m.Cluster); err == nil {
		t.Error("another cluster's host would be cleaned")
	}
}

func TestAnUnknownDockerOnlyWarns(t *testing.T) {
	m := running(t, "ecw")
	for _, c := range []struct {
		version, more  string
		warns, refuses bool
	}{
		{"29.8.2", "", false, false},
		{"31.0.0", "", true, false},
		{"31.0.0", "ignore_docker_version: true", false, false},
		{"19.03.15", "", false, true},
	} {
		m.Hosts["h1"].Info.Version = c.version
		if p, err := m.plan(file("ecw", c.more)); (len(p.Warnings) > 0) != c.warns || (err != nil) != c.refuses {
			t.Errorf("%+v: got %v, %v", c, p.Warnings, err)
		}
	}
}

func TestAKeyThatWroteSecretsCannotBeDropped(t *testing.T) {
	custom := func(keys string) string {
		return "services: {kube-api: {secrets_encryption_config: {custom_config: {resources: [{resources: [secrets], " +
			"providers: [{aescbc: {keys: [" + keys + "]}}]}]}}}}"
	}
	const a, b = "{name: a, secret: YQ==}", "{name: b, secret: Yg==}"
	for _, c := range []struct{ from, to, says string }{
		{custom(a), custom(b + "," + a), ""},
		{custom(b + "," + a), custom(b), ""},
		{custom(a), custom(b), "the aescbc key a"},
		{custom(a), custom("{name: a, secret: Yg==}"), "the aescbc key a"},
		{custom(a), "", "the aescbc key a"},
		{"", custom(a), "the secretbox key"},
	} {
		m := &model{}
		m.up(t, file("ecw", c.from))
		if _, err := m.plan(file("ecw", c.to)); (err == nil) != (c.says == "") ||
			err != nil && !strings.Contains(err.Error(), c.says) {
			t.Errorf("%+v: got %v", c, err)
		}
	}
}
