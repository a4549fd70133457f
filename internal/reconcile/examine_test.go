package reconcile

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/docker"
	"github.com/slipway-k8s/slipway/internal/actual"
	"github.com/slipway-k8s/slipway/internal/adopt"
	"github.com/slipway-k8s/slipway/internal/adopt/recognize"
	"github.com/slipway-k8s/slipway/internal/desired"
	"github.com/slipway-k8s/slipway/internal/etcd"
	"github.com/slipway-k8s/slipway/internal/kube"
	"github.com/slipway-k8s/slipway/internal/phase"
	"github.com/slipway-k8s/slipway/internal/rke"
	"github.com/slipway-k8s/slipway/pki"
	"github.com/slipway-k8s/slipway/services"
)

// recorded is the cluster that the real RKE made, from the files beside the checkout. h2 and h3 were as h1.
func recorded(t *testing.T, more string) (*config.Config, actual.Cluster, adopt.Inventory) {
	t.Helper()
	read := func(name string) string {
		content, err := os.ReadFile("../../../shared/rke/cluster/" + name)
		if err != nil {
			t.Skip(err)
		}
		return string(content)
	}
	c, err := config.Parse("cluster.yml", []byte(read("cluster.yml")+"\n"+more))
	states, stateErr := rke.Parse([]byte(read("cluster.rkestate")))
	var nodes corev1.NodeList
	if err := errors.Join(err, stateErr, yaml.Unmarshal([]byte(read("nodes.yaml")), &nodes)); err != nil {
		t.Fatal(err)
	}
	seen := actual.Cluster{
		Hosts: map[string]*actual.Host{}, Adoption: actual.Adoption{MayTakeOver: true},
		API: &actual.API{Readiness: kube.Readiness{Nodes: map[string]*corev1.Node{}}},
	}
	inventory, keys := adopt.Inventory{
		RKE: states[0], Hosts: map[string]*adopt.RKEHost{}, KeyNames: []string{"k-ftjk2"},
	}, states[0].Certificates
	for i, n := range c.Nodes {
		like := "h4"
		if n.Is(config.Etcd) {
			like = "h1"
		}
		h, theirs := bareHost(n.InternalAddress), &adopt.RKEHost{Containers: map[string]docker.Status{},
			Has: map[string]bool{}, Files: map[string]string{
				adopt.SSLFile(pki.KubernetesCA):       keys[pki.KubernetesCA].Certificate,
				adopt.SSLFile(pki.FrontProxyCA):       keys[pki.FrontProxyCA].Certificate,
				adopt.SSLFile(rke.TokenKey + "-key"):  string(keys[rke.TokenKey].Key),
				"/etc/kubernetes/ssl/encryption.yaml": read("h1/encryption.yaml"),
			}}
		h.Facts, h.Info.DataDir, h.Info.DefaultRuntime = nil, "/var/lib/docker", "runc"
		files, _ := filepath.Glob("../../../shared/rke/cluster/" + like + "/inspect/*.json")
		for _, file := range files {
			var inspected []struct {
				Name   string
				Args   []string
				Config docker.Container
				Mounts []struct{ Source, Destination string }
			}
			text := strings.NewReplacer("h1", n.Name, "10.78.0.11", n.InternalAddress).Replace(read(
				like + "/inspect/" + filepath.Base(file),
			))
			if err := json.Unmarshal([]byte(text), &inspected); err != nil {
				t.Fatal(err)
			}
			status := docker.Status{
				Container: inspected[0].Config, Exists: true, Args: inspected[0].Args, Mounts: map[string]string{},
			}
			status.Name, status.Running = inspected[0].Name[1:], true
			for _, mount := range inspected[0].Mounts {
				status.Mounts[path.Clean(mount.Destination)] = mount.Source
			}
			h.Containers[status.Name], theirs.Containers[status.Name] = status.Container, status
		}
		h.Adoptable = recognize.Containers(h.Containers)
		seen.Hosts[n.Name], inventory.Hosts[n.Name], seen.API.Nodes[n.Name] = h, theirs, &nodes.Items[i]
		if n.Is(config.Etcd) {
			seen.Etcd = append(seen.Etcd, etcd.Member{
				Name: "etcd-" + n.Name, Host: n.Name, PeerURL: services.PeerURL(n), Healthy: true, Version: "3.5.12",
			})
		}
	}
	if seen.State, err = inventory.State(inventory.RKE); err != nil {
		t.Fatal(err)
	}
	return c, seen, inventory
}

func examine(
	t *testing.T, c *config.Config, seen actual.Cluster, inventory adopt.Inventory,
) (*desired.Cluster, adopt.Report) {
	t.Helper()
	d, err := BuildDesired(c, seen, desired.Request{}, time.Now())
	if err != nil {
		t.Fatal(err)
	}
	in, _, err := NewInput(d, seen, phase.Options{})
	if err != nil {
		t.Fatal(err)
	}
	return d, adopt.Check(in, inventory)
}

func TestTheRealRKEClusterCanBeAdopted(t *testing.T) {
	c, seen, inventory := recorded(t, "")
	d, report := examine(t, c, seen, inventory)
	const taint = "h2, at the next up or --finish, as cluster.yml says: set taint example.com/dedicated"
	if report.Blockers != nil || !strings.Contains(fmt.Sprint(report.Changes), taint) || len(report.Changes) != 4 {
		t.Errorf("%+v", report)
	}
	server, _ := d.Component("h1", services.APIServer)
	flags := rke.FlagsOf(server.Spec.Command)
	if flags["service-account-issuer"] != "rke" || flags["api-audiences"] != "unknown" ||
		flags["kubelet-certificate-authority"] != "" {
		t.Error(flags)
	}
	theirs := inventory.RKE.Certificates
	if d.PKI.Leaves[pki.Admin].Key != theirs[pki.Admin].Key || d.PKI.Tokens.Signing != theirs[rke.TokenKey].Key ||
		len(d.Encryption) != 1 || string(
		d.Encryption[0].Secret,
	) != "8E467B492419AE7F042B208C6A283202" || d.Version.String() != "v1.30.3" {
		t.Error("a key, or the version, has not carried over")
	}
	p, err := PlanUp(d, seen, phase.Options{})
	want := "h3 take over kube-proxy; h3 take over kubelet; h4 take over nginx-proxy; h4 drain the node; "
	if err != nil || !strings.Contains(lines(p, "take over, drain"), want) {
		t.Error(err, lines(p, ""))
	}
}

func TestBlockers(t *testing.T) {
	c, seen, inventory := recorded(t, "")
	info := &seen.Hosts["h4"].Info
	info.DataDir, info.DefaultRuntime, info.Mirrors, info.Insecure = "/data/docker", "nvidia", []string{
		"https://mirror.example",
	}, []string{"plain.example:5000"}
	info.Proxy.HTTPS = "http://xxxxx:xxxxx@proxy.example"
	inventory.RKE.Config.CloudProvider.Name, inventory.RKE.Config.Network.Plugin = "vsphere", "weave"

	facts := bareHost("10.78.0.14").Facts
	facts.PrivateMounts, facts.FileSystems = []string{"/run"}, map[string]string{services.FoldersOf(c).Containerd: "nfs"}
	inventory.Hosts["h4"].Facts = facts
	inventory.KeyNames = []string{"key-lost"}
	seen.API.Nodes["h9"], seen.Etcd[1].Healthy = seen.API.Nodes["h1"], false
	delete(seen.Hosts["h3"].Containers, services.Scheduler)
	for _, place := range []string{"/data", "/var/lib/calico"} {
		inventory.Pods = append(inventory.Pods, corev1.Pod{Spec: corev1.PodSpec{
			NodeName:   "h4",
			Containers: []corev1.Container{{VolumeMounts: []corev1.VolumeMount{{Name: "v", SubPath: "db"}}}},
			Volumes: []corev1.Volume{{
				Name: "v", VolumeSource: corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: place}},
			}},
		}})
	}
	_, report := examine(t, c, seen, inventory)
	settings := []string{
		"keeps its data in /data/docker", "runtime nvidia", "mirror.example", "does not verify plain.example:5000",
		"proxy whose login",
	}
	others := []string{
		"in-tree cloud provider vsphere", "weave", "key-lost", "has that path: /data on h4 (/) stop",
		"the mount /run is not shared", "a file system of type nfs",
		"h9 is not in cluster.yml", "etcd-h2", "h3: it has no kube-scheduler",
	}
	for _, want := range append(settings, others...) {
		if !strings.Contains(fmt.Sprint(report.Blockers), want) {
			t.Errorf("want %q in %v", want, report.Blockers)
		}
	}
	c, seen, inventory = recorded(t, `services: {containerd: {data_dir: /data/containerd,
  extra_env: [HTTPS_PROXY=http://a:b@proxy.example],
  config_patch: "plugins.'io.containerd.grpc.v1.cri'.containerd.default_runtime_name = 'nvidia'"}}
private_registries: [{url: docker.io, mirrors: [mirror.example]}]`)
	seen.Hosts["h4"].Info, inventory.Hosts["h4"].Has[docker.CertsDir+"/plain.example:5000/hosts.toml"] = *info, true
	if _, report = examine(t, c, seen, inventory); report.Blockers != nil {
		t.Errorf("the fixes leave %v", report.Blockers)
	}
}
