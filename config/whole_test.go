package config

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"filippo.io/age"
	"golang.org/x/text/encoding/unicode"
)

func TestVersionFromRKEsImage(t *testing.T) {
	image := oneNode + "system_images: {kubernetes: 'rancher/hyperkube:%s'}\n"
	if c := mustParse(t, fmt.Sprintf(image, "v1.30.4-rancher1")); c.KubernetesVersion != "v1.30.4" {
		t.Errorf("got %q", c.KubernetesVersion)
	}
	if c := mustParse(t, fmt.Sprintf(image, "v1.30.4-rancher1")+"kubernetes_version: 1.31.2"); c.KubernetesVersion != "1.31.2" {
		t.Errorf("got %q", c.KubernetesVersion)
	}
	wantOne(t, errorsOf(t, fmt.Sprintf(image, "v1.17.2-rancher1")), 3, "system_images.kubernetes", "older than 1.30")
	wantOne(t, errorsOf(t, fmt.Sprintf(image, "latest")), 3, "system_images.kubernetes", "set kubernetes_version")
}

func TestAFlagSetsItsKey(t *testing.T) {
	s := mustParse(t, oneNode+`services:
  kube-api: {extra_args: {service-cluster-ip-range: 10.96.0.0/12, service-node-port-range: 20000-22767}}
  kube-controller: {extra_args: {cluster-cidr: 10.244.0.0/16}}
  kubelet: {extra_args: {cluster-domain: corp.local}}`).Services
	got := []string{
		s.KubeAPI.ServiceClusterIPRange, s.KubeController.ServiceClusterIPRange, s.Kubelet.ClusterDNSServer,
		s.KubeAPI.ServiceNodePortRange, s.KubeController.ClusterCIDR, s.Kubelet.ClusterDomain,
	}
	if want := []string{"10.96.0.0/12", "10.96.0.0/12", "10.96.0.10", "20000-22767", "10.244.0.0/16", "corp.local"}; !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
}

func TestWhatCannotBeUsedWholeIsRefused(t *testing.T) {
	for _, c := range []struct{ text, path, says string }{
		{"services: {kube-api: {service_cluster_ip_range: 10.50.0.0/16, extra_args: {service-cluster-ip-range: 10.96.0.0/12}}}",
			"services.kube-api.extra_args.service-cluster-ip-range", "services.kube-api.service_cluster_ip_range is 10.50.0.0/16"},
		{"services: {kube-api: {extra_args: {bind-address: 192.0.2.1}}}", "services.kube-api.extra_args.bind-address", "127.0.0.1"},
		{"services: {scheduler: {extra_args: {bind-address: 192.0.2.1}}}", "services.scheduler.extra_args.bind-address", "0.0.0.0"},
		{"services: {etcd: {extra_args: {listen-client-urls: 'https://192.0.2.1:2379'}}}", "services.etcd.extra_args.listen-client-urls", "add this URL"},
		{"rancher_kubernetes_engine_config: {network: {plugin: calico}}", "rancher_kubernetes_engine_config", "top level"},
		{"private_registries: [{url: r.example, user: u, password: '${REGISTRY_PASSWORD}'}]", "private_registries[0].password", "${REGISTRY_PASSWORD}"},
		{"private_registries: [{url: r.example, user: u, password: '${{ secrets.PW }}'}]", "private_registries[0].password", "password_env"},
		{"monitoring: {replicas: 0}", "monitoring.replicas", "cannot be 0"},
		{"```", "", "Markdown fence"},
	} {
		wantOne(t, errorsOf(t, oneNode+c.text), 3, c.path, c.says)
	}
	mustParse(t, oneNode+"services: {kube-api: {extra_args: {bind-address: '::'}}, kubeproxy: {extra_args: {healthz-bind-address: '0.0.0.0:10256'}}}")
	mustParse(t, oneNode+"private_registries: [{url: r.example, user: u, password: 'a${b}c'}]")
}

func TestAnExplicitZero(t *testing.T) {
	c := mustParse(t, oneNode+"services: {kube-api: {audit_log: {configuration: {max_age: 0}}}, etcd: {backup_config: {retention: 0}}}")
	if audit := c.Services.KubeAPI.AuditLog.Configuration; *audit.MaxAge != 0 || *audit.MaxBackup != 10 {
		t.Errorf("got %d days and %d files", *audit.MaxAge, *audit.MaxBackup)
	}
	wantOne(t, c.Warnings(), 3, "services.etcd.backup_config.retention", "the value is 6")
	if text, err := c.Shareable(); err != nil || !strings.Contains(text, "max_age: 0") {
		t.Errorf("got %v and:\n%s", err, text)
	}
}

func TestDockerHubInAnySpelling(t *testing.T) {
	for _, url := range []string{"docker.io", "index.docker.io", "https://index.docker.io/v1/", "registry-1.docker.io"} {
		c := mustParse(t, oneNode+"private_registries: [{url: '"+url+"', is_default: true, user: u, password: p}]")
		if images := c.Images(DefaultVersion()); images != builtInImages(DefaultVersion()) || c.RegistryFor("busybox").User != "u" {
			t.Errorf("%s: got the login %q and %+v", url, c.RegistryFor("busybox").User, images)
		}
	}
}

func TestAFlatListIsRefusedBeforeItIsParsed(t *testing.T) {
	for _, text := range []string{strings.Repeat("- a\n", 2_000_000), "[" + strings.Repeat("a,", 4_000_000) + "]"} {
		wantOne(t, errorsOf(t, text), 0, "", "lines and commas")
	}
}

func TestKeysReachABucketOnlyIfTheFileSaysSo(t *testing.T) {
	file := oneNode + "services: {etcd: {backup_config: {s3backupconfig: {bucket_name: backups}%s}}}"
	err := mustParse(t, fmt.Sprintf(file, "")).CheckBucket()
	for _, says := range []string{"line 3", "age-keygen", "age_recipients", "allow_unencrypted_keys"} {
		if err == nil || !strings.Contains(err.Error(), says) {
			t.Errorf("want %q in: %v", says, err)
		}
	}
	key, err := age.GenerateX25519Identity()
	if err != nil {
		t.Fatal(err)
	}
	for _, fix := range []string{", allow_unencrypted_keys: true", ", age_recipients: [" + key.Recipient().String() + "]"} {
		if err := mustParse(t, fmt.Sprintf(file, fix)).CheckBucket(); err != nil {
			t.Error(err)
		}
	}
}

func TestLocate(t *testing.T) {
	t.Chdir(t.TempDir())
	for _, dir := range []string{"prod/beside", "prod/both", "both", "here"} {
		if err := os.MkdirAll(dir, 0o700); err != nil {
			t.Fatal(err)
		}
	}
	c := &Config{files: []string{"prod/cluster.yml"}}
	for name, want := range map[string]string{"beside": "prod/beside", "here": "here", "neither": "neither", "/abs": "/abs", "~/key": "~/key"} {
		if got, err := c.Locate(name); got != want || err != nil {
			t.Errorf("%s: got %q, %v", name, got, err)
		}
	}
	if _, err := c.Locate("both"); err == nil || strings.Count(err.Error(), "/both") != 2 {
		t.Errorf("want both folders named, got %v", err)
	}
	if got, err := (&Config{files: []string{"cluster.yml"}}).Locate("both"); got != "both" || err != nil {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestUTF16WithNoMarkIsNotGuessed(t *testing.T) {
	wantOne(t, errorsOf(t, utf16(unicode.LittleEndian, unicode.IgnoreBOM)), 1, "", "save the file as UTF-8")
}
