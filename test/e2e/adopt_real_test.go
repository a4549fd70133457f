//go:build lab

package e2e

import (
	"encoding/json"
	"os"
	"strconv"
	"strings"
	"testing"
	"time"

	"sigs.k8s.io/yaml"
)

// rkeSettings replace those of the lab's settings that RKE does not know.
const rkeSettings = `{kubernetes_version: v1.30.3-rancher1-1, system_images: null, network: null,
ignore_docker_version: true, addon_job_timeout: 180, ingress: {provider: none}, monitoring: {provider: none},
services: {kube-api: {secrets_encryption_config: {enabled: true}},
  kubelet: {extra_args: {image-gc-high-threshold: 100, eviction-hard: "memory.available<100Mi"}}}}`

// newRealRKECluster has the program in LAB_RKE make a cluster with its default network, Canal.
func newRealRKECluster(t *testing.T, roles ...string) *cluster {
	t.Helper()
	manifest, rke := canalManifest(t), os.Getenv("LAB_RKE")
	if rke == "" {
		t.Skip("LAB_RKE must name RKE 1.6, and the archive in LAB_IMAGES must have its images for v1.30.3-rancher1-1")
	}
	t.Setenv("LAB_KUBERNETES", "1.31")
	lab(t, "build")
	c := onHostsOfItsOwn(t, len(roles))
	lab(t, "up", strconv.Itoa(c.hosts))
	c.write(t, "canal.yaml", manifest)
	c.write(t, "cluster.yml", lab(t, append([]string{"config"}, roles...)...))
	var file struct {
		Images json.RawMessage `json:"system_images"`
	}
	must(0, yaml.Unmarshal([]byte(c.read(t, "cluster.yml")), &file))
	c.merge(t, rkeSettings)
	r := c.run("", rke, "up", "--disable-port-check")
	r.ok(t)
	t.Logf("rke up took %s", r.took.Round(time.Second))
	c.set(t, "/system_images", string(file.Images))
	c.kubectl("wait", "--for=condition=Ready", "--timeout=5m", "nodes", "--all").ok(t)
	c.kubectl("-n", "kube-system", "wait", "--for=condition=Available", "--timeout=5m", "deployments", "--all").ok(t)
	c.keepSecret(t)
	c.deployGuarded(t)
	return c
}

func TestAdoptTheRealRKEAndMoveToFlannel(t *testing.T) {
	c, s := newRealRKECluster(t, "ecw", "ecw", "ecw", "w"), steps{t}
	unnoticed := func(t *testing.T, work func()) {
		c.withoutOutage(t, []int{1, 2, 3}, func() { c.whileGuarded(t, work) })
		c.hasSecret(t)
	}
	runtimes := func(t *testing.T, want string) {
		if got := c.nodeFields(t, "{.status.nodeInfo.containerRuntimeVersion}"); strings.Count(got, want+"://") != c.hosts {
			t.Fatal("the runtimes are", got)
		}
	}
	asRKE := c.asRKE(t)
	s.do("adopt", func(t *testing.T) {
		t.Log(c.adopt(t, "--check").stdout)
		unnoticed(t, func() { c.adopt(t) })
		runtimes(t, "containerd")
	})
	s.do("roll back", func(t *testing.T) {
		unnoticed(t, func() { c.adopt(t, "--rollback", "--yes") })
		runtimes(t, "docker")
		same(t, "the hosts", asRKE, c.asRKE(t))
	})
	s.do("adopt again, and finish", func(t *testing.T) {
		unnoticed(t, func() {
			c.adopt(t)
			c.adopt(t, "--finish", "--yes")
		})
	})
	s.do("move to Flannel", func(t *testing.T) {
		c.set(t, "/network", "{plugin: flannel}")
		c.withoutOutage(t, []int{1, 2, 3}, func() { c.moveToFlannel(t) })
		c.mixPods(t)
	})
	s.do("upgrade", func(t *testing.T) {
		c.set(t, "/kubernetes_version", "v1.31.4")
		unnoticed(t, func() { c.up(t) })
		same(t, "the versions", "v1.31.4 v1.31.4 v1.31.4 v1.31.4", c.nodeFields(t, "{.status.nodeInfo.kubeletVersion}"))
		c.slipway("check").ok(t)
	})
}

func TestTheRealRKEsCanalGivesWayToSlipways(t *testing.T) {
	c, s := newRealRKECluster(t, "ecw", "w"), steps{t}
	s.do("the file is written again from one host", func(t *testing.T) {
		elsewhere := &cluster{dir: t.TempDir()}
		key := strings.Fields(strings.SplitN(c.read(t, "cluster.yml"), "ssh_key_path:", 2)[1])[0]
		// RKE's state names none of the lab's own tags, so only the images block.
		found := elsewhere.slipway("adopt", "--check", "--from-host", "admin@10.77.0.12", "--ssh-key", key)
		found.fails(t, "wrote cluster.yml from RKE's state")
		contains(t, found.stdout, "network: RKE's canal", "these images of Slipway's")
		_, blockers, _ := strings.Cut(found.stdout, "Blocks:")
		if strings.Count(blockers, "\n  - ") != 1 {
			t.Error(found)
		}
	})
	s.do("adopt", func(t *testing.T) {
		c.whileGuarded(t, func() {
			c.adopt(t)
			c.adopt(t, "--finish", "--yes")
		})
	})
	s.do("Calico needs a newer Kubernetes", func(t *testing.T) {
		c.set(t, "/network", "{manifest: canal.yaml}")
		c.slipway("adopt", "--addon", "network").fails(t, "needs Kubernetes 1.31")
		c.set(t, "/kubernetes_version", "v1.31.4")
		c.whileGuarded(t, func() { contains(t, c.up(t).stderr, "leaves RKE's canal behind") })
		// A kubelet of 1.31 restarts the containers of 1.30, and reports that late.
		c.kubectl("rollout", "restart", "daemonset/friend", "daemonset/stranger").ok(t)
		c.kubectl("rollout", "status", "daemonset/friend", "daemonset/stranger", "--timeout=3m").ok(t)
		c.friendsGetThrough(t)
	})
	s.do("adopt --addon network", func(t *testing.T) {
		before := c.addresses(t)
		if refused := c.whileGuarded(t, func() { c.adopt(t, "--yes", "--addon", "network") }); refused > 0 {
			t.Errorf("friends were refused %d times", refused)
		}
		same(t, "the pods", before, c.addresses(t))
		c.settled(t)
		lacks(t, c.kubectl("-n", "kube-system", "get", "daemonset/canal", "deployment/calico-kube-controllers", "-o", "jsonpath={..image}").ok(t), "rancher")
		contains(t, on(t, 2, "cat /etc/cni/net.d/10-canal.conflist; ip -d link show flannel.1"), "bandwidth", `"mtu": 1450`, "dstport 8472")
		c.slipway("check").ok(t)
	})
}
