package services

import (
	"strings"
	"testing"
	"time"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/pki"
)

// textOf returns the command and the files of one component of a one-host cluster.
func textOf(t *testing.T, name, settings string, facts Facts) string {
	t.Helper()
	c, err := config.Parse("cluster.yml", []byte("nodes: [{address: 192.0.2.1, user: u, role: [etcd, controlplane, worker]}]\n"+settings))
	if err != nil {
		t.Fatal(err)
	}
	keys, err := pki.New(Policy(c), time.Now())
	if err != nil {
		t.Fatal(err)
	}
	keys.Leaves = map[string]pki.Pair{}
	for _, row := range Certificates(c, nil, Endpoint{}) {
		keys.Leaves[row.ID()] = pki.Pair{}
	}
	components, err := Cluster{Config: c, Version: config.DefaultVersion(), PKI: keys}.ForHost(c.Nodes[0], facts)
	if err != nil {
		t.Fatal(err)
	}
	var text []string
	for _, component := range components {
		if component.Spec.Name == name {
			text = component.Spec.Command
			for _, f := range component.Files {
				text = append(text, f.Content)
			}
		}
	}
	return strings.Join(text, "\n")
}

func TestNoComponentGetsWhatItRefuses(t *testing.T) {
	const mirrors = `plugins."io.containerd.grpc.v1.cri".registry.mirrors.r.endpoint = ["https://m"]`
	for _, test := range []struct {
		name, settings, kernel, text string
		has                          bool
	}{
		{Etcd, "", "", "--cipher-suites", true},
		{Etcd, "services: {etcd: {extra_args: {tls-min-version: TLS1.3}}}", "", "--cipher-suites", false},
		{APIServer, "", "", "--authorization-mode", true},
		{APIServer, "services: {kube-api: {extra_args: {authorization-config: /a}}}", "", "--authorization-mode", false},
		{Containerd, "", "3.10.0-1160.el7.x86_64", "enable_unprivileged_ports = false", true},
		{Containerd, "", "6.1.0-9-amd64", "enable_unprivileged_ports", false},
		{Containerd, "services: {containerd: {config_patch: '# no mirrors'}}", "", "config_path", true},
		{Containerd, "services: {containerd: {config_patch: '" + mirrors + "'}}", "", "config_path", false},
		{Containerd, "system_images: {pod_infra_container: 'me/pause:3'}", "", "docker.io/me/pause:3", true},
	} {
		if strings.Contains(textOf(t, test.name, test.settings, Facts{Kernel: test.kernel}), test.text) != test.has {
			t.Errorf("%+v", test)
		}
	}
}

func TestCorruptionChecksAreSpelledAsEachEtcdDoes(t *testing.T) {
	for image, want := range map[string]string{"etcd:v3.5.21": "experimental-initial-corrupt-check", "etcd:3.6.4-0": "feature-gates", "etcd:v3.7.0": "corrupt-check-time"} {
		if got := corruptionChecks(image, nil); got[want] == "" {
			t.Errorf("%s: got %v", image, got)
		}
		if got := corruptionChecks(image, map[string]string{"experimental-initial-corrupt-check": "false"}); got != nil {
			t.Errorf("%s: beside the user's own, got %v", image, got)
		}
	}
}

func TestTheControllerManagerNeverSignsWithTheBundle(t *testing.T) {
	text := textOf(t, ControllerManager, "services: {kube-controller: {extra_args: {cluster-signing-cert-file: /etc/kubernetes/ssl/kube-ca.pem}}}", Facts{})
	if !strings.Contains(text, "--cluster-signing-cert-file=/etc/kubernetes/ssl/kube-ca-issuer.pem") {
		t.Error(text)
	}
}
