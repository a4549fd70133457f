//go:build lab

package e2e

import (
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"
)

// rereader asks the API once a second, with the token and the CA as they are then. It tries again only if no server answered.
const rereader = `
apiVersion: v1
kind: Pod
metadata: {name: rereader}
spec:
  nodeName: h4
  terminationGracePeriodSeconds: 0
  containers:
    - name: main
      image: registry.lab/rclone/rclone:1.73.3
      workingDir: /var/run/secrets/kubernetes.io/serviceaccount
      command:
        - sh
        - -c
        - |
          ask() { out=$(rclone copyurl --stdout --retries 1 --low-level-retries 1 --ca-cert ca.crt --header "Authorization: Bearer $(cat token)" https://$KUBERNETES_SERVICE_HOST/api 2>&1); }
          while sleep 1; do
            for try in 1 2 3 4 5; do
              if ask; then out=reached; break; fi
              case $out in *x509* | *Unauthorized*) break ;; esac
            done
            echo $out
          done
`

type listedCertificate struct {
	Name, Serial string
	Matches      bool
	Served       []struct{ Serial string }
}

// certificates requires the hosts to have what the state has, and returns each serial.
func (c *cluster) certificates(t *testing.T) map[string]string {
	t.Helper()
	var list []listedCertificate
	if err := json.Unmarshal([]byte(c.slipway("cert", "list", "-o", "json").ok(t)), &list); err != nil {
		t.Fatal(err)
	}
	serials := map[string]string{}
	for _, entry := range list {
		if serials[entry.Name] = entry.Serial; !entry.Matches || strings.HasPrefix(entry.Name, "kube-kubelet@") && entry.Served[0].Serial != entry.Serial {
			t.Fatalf("%+v", entry)
		}
	}
	return serials
}

func changed(before, after map[string]string) string {
	var names []string
	for name, serial := range after {
		if before[name] != serial {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return strings.Join(names, " ")
}

type storedState struct {
	Encryption []struct{ Name string }
	Rotations  struct{ CA struct{ Phase string } }
	PKI        struct {
		Leaves map[string]struct{ Certificate, Key string }
	}
}

func (c *cluster) state(t *testing.T) (s storedState) {
	t.Helper()
	if err := json.Unmarshal([]byte(c.read(t, "cluster.slipstate")), &s); err != nil {
		t.Fatal(err)
	}
	return s
}

// storedUnder lists how the Secrets in etcd begin: with a key's name, or with Kubernetes' own mark.
func storedUnder(t *testing.T) string {
	t.Helper()
	return on(t, 1, `docker exec etcd etcdctl get --prefix /registry/secrets/ -w json | grep -o '"value":"[^"]*' | cut -c 10-53 |
		while read -r value; do echo "$value" | base64 -d | tr -c 'a-z0-9:-' ' ' | cut -d ' ' -f 1; done | sed 's/^k8s:enc:secretbox:v1://' | sort -u`)
}

// dnsFollows requires cluster DNS to learn of a new Service. After many restarts of API servers, its client waits up to a minute to watch again.
func (c *cluster) dnsFollows(t *testing.T, pod string) {
	t.Helper()
	name := fmt.Sprint("s", time.Now().UnixNano())
	c.kubectl("create", "service", "clusterip", name, "--tcp=80").ok(t)
	defer func(began time.Time) { t.Logf("DNS followed after %s", time.Since(began).Round(time.Second)) }(time.Now())
	eventually(t, 75*time.Second, func() result {
		return c.kubectl("exec", pod, "--", "nslookup", "-type=a", name+".default.svc.cluster.local")
	}, anything)
}

func TestRotations(t *testing.T) {
	long(t)
	c, s := newCluster(t, "ecw", "ecw", "ecw", "w"), steps{t}
	rotate := func(t *testing.T, args ...string) string {
		t.Helper()
		r := c.slipway(append([]string{"cert", "rotate"}, args...)...)
		t.Logf("cert rotate %v took %s", args, r.took.Round(100*time.Millisecond))
		return r.ok(t)
	}
	unnoticed := func(t *testing.T, work func()) {
		t.Helper()
		readySince := func() string {
			return c.kubectl("get", "nodes", "-o", `jsonpath={.items[*].status.conditions[?(@.type=="Ready")].lastTransitionTime}`).ok(t)
		}
		before, asked := readySince(), len(c.kubectl("logs", "rereader").ok(t))
		c.withoutOutage(t, []int{1, 2, 3}, work)
		same(t, "since when the nodes are Ready", before, readySince())
		c.dnsFollows(t, "rereader")
		asked = max(asked, len(c.kubectl("logs", "rereader").ok(t)))
		eventually(t, time.Minute, func() result { return c.kubectl("logs", "rereader") }, func(log string) bool { return len(log) > asked })
		same(t, "the pod's failures", "", strings.ReplaceAll(c.kubectl("logs", "rereader").ok(t)+"\n", "reached\n", ""))
		c.hasSecret(t)
		c.settled(t)
	}
	s.do("up", func(t *testing.T) {
		c.up(t)
		c.keepSecret(t)
		c.apply(t, rereader)
		c.awaitPods(t, "rereader")
	})
	s.do("leaves, with only the kubelets restarted", func(t *testing.T) {
		before, containers := c.certificates(t), c.containers(t)
		contains(t, rotate(t, "--dry-run"), "Renew certificates (1 at a time)")
		rotate(t, "--service", "etcd", "--service", "kube-scheduler")
		same(t, "what is new", "kube-etcd@h1 kube-etcd@h2 kube-etcd@h3 kube-scheduler", changed(before, c.certificates(t)))
		unnoticed(t, func() { rotate(t) })
		if got := strings.Fields(changed(before, c.certificates(t))); len(got) != len(before)-3 || slices.Contains(got, "kube-ca") {
			t.Errorf("new: %v", got)
		}
		kubelets := regexp.MustCompile(`/kubelet .*`)
		same(t, "containers", kubelets.ReplaceAllString(containers, ""), kubelets.ReplaceAllString(c.containers(t), ""))
	})
	s.do("a short-lived credential", func(t *testing.T) {
		c.write(t, "alice", c.slipway("kubeconfig", "--user", "alice", "--group", "dev", "--ttl", "4s").ok(t))
		contains(t, c.kubectl("--kubeconfig", "alice", "auth", "whoami").ok(t), "alice", "dev")
		eventually(t, 10*time.Second, func() result { return c.run("", "sh", "-c", "! kubectl --kubeconfig alice auth whoami") }, anything)
	})
	s.do("the CAs, with a pause for the user's pod", func(t *testing.T) {
		before := c.certificates(t)
		c.write(t, "old", c.read(t, "kube_config_cluster.yml"))
		unnoticed(t, func() {
			paused := c.slipway("cert", "rotate", "--rotate-ca").paused(t)
			contains(t, paused, "paused", "pod default/rereader")
			lacks(t, paused, "kube-system")
			c.kubectl("--kubeconfig", "old", "get", "nodes").ok(t)
			contains(t, rotate(t, "--finish"), "done")
		})
		if got := strings.Fields(changed(before, c.certificates(t))); len(got) != len(before) {
			t.Errorf("new: %v", got)
		}
		c.kubectl("--kubeconfig", "old", "get", "nodes").fails(t, "unknown authority")
		c.kubectl("--kubeconfig", "old", "--insecure-skip-tls-verify", "get", "nodes").fails(t, "logged in")
		published := c.kubectl("get", "configmaps", "-n", "kube-system", "kube-root-ca.crt", "extension-apiserver-authentication", "-o", "jsonpath={.items[*].data}").ok(t)
		same(t, "how many CAs are published", "3", fmt.Sprint(strings.Count(published, "BEGIN CERTIFICATE")))
	})
	s.do("the service-account key", func(t *testing.T) {
		c.apply(t, "{apiVersion: v1, kind: Secret, type: kubernetes.io/service-account-token, metadata: {name: legacy, annotations: {kubernetes.io/service-account.name: default}}}")
		token := c.kubectl("create", "token", "default").ok(t)
		withOld := func() result {
			return c.run("", "kubectl", "--server=https://10.77.0.11:6443", "--insecure-skip-tls-verify", "--token", token, "get", "--raw", "/api")
		}
		unnoticed(t, func() {
			c.slipway("cert", "rotate", "--service-account").paused(t)
			c.slipway("cert", "rotate", "--finish").fails(t, "pod default/rereader", "Secret default/legacy", "--force")
			withOld().ok(t)
			rotate(t, "--finish", "--force")
		})
		withOld().fails(t, "logged in")
	})
	s.do("the encryption key, over several pages of Secrets", func(t *testing.T) {
		var many strings.Builder
		for i := range 300 {
			fmt.Fprintf(&many, "---\n{apiVersion: v1, kind: Secret, immutable: true, metadata: {name: s%d}}\n", i)
		}
		c.run(many.String(), "kubectl", "--kubeconfig", "kube_config_cluster.yml", "create", "-f", "-").ok(t)
		old := c.state(t).Encryption[0].Name
		same(t, "the key in etcd", old, storedUnder(t))
		unnoticed(t, func() { c.slipway("encrypt", "rotate-key").ok(t) })
		same(t, "the key in etcd", c.state(t).Encryption[0].Name, storedUnder(t))
		lacks(t, c.read(t, "cluster.slipstate")+on(t, 3, "cat /etc/kubernetes/ssl/encryption.yaml"), old)
	})
	s.do("the old key stays while a Secret cannot be rewritten", func(t *testing.T) {
		c.kubectl("create", "namespace", "forced").ok(t)
		c.kubectl("create", "secret", "generic", "orphan", "-n", "forced").ok(t)
		on(t, 1, "docker exec etcd etcdctl del /registry/namespaces/forced")
		c.slipway("encrypt", "rotate-key").fails(t, "forced/orphan", "old key is kept")
		c.kubectl("delete", "secret", "orphan", "-n", "forced", "--wait=false").ok(t)
		c.up(t)
		same(t, "the key in etcd", c.state(t).Encryption[0].Name, storedUnder(t))
	})
	s.do("kill -9 in each phase of a CA rotation", func(t *testing.T) {
		before := c.certificates(t)
		for _, kill := range [][2]string{{"trust", "h2: replace kube-apiserver"}, {"pods", "await the pods"}, {"switch", "h2: reload etcd"}, {"drop", "h2: replace etcd"}} {
			c.killAt(t, kill[1], 300*time.Millisecond, "cert", "rotate", "--rotate-ca", "--force")
			same(t, "the phase", kill[0], c.state(t).Rotations.CA.Phase)
			c.hasSecret(t)
			c.dnsFollows(t, "rereader")
		}
		unnoticed(t, func() { rotate(t, "--rotate-ca", "--force") })
		if got := strings.Fields(changed(before, c.certificates(t))); len(got) != len(before) || c.state(t).Rotations.CA.Phase != "" {
			t.Errorf("new: %v", got)
		}
	})
}

// sign plays the user's PKI, with OpenSSL: a root, an intermediate under it, and a certificate for each request.
const sign = `cd "$0"
new() { openssl req -x509 -newkey rsa:2048 -nodes -days 90 -subj "/CN=$1" -keyout ../$1.key -out ../$1.crt $2 2>/dev/null; }
[ -e ../root.crt ] || { new root; new intermediate "-CA ../root.crt -CAkey ../root.key"; }
cat ../intermediate.crt ../root.crt >kube-ca.pem
for request in *-csr.pem; do
	openssl x509 -req -in $request -CA ../intermediate.crt -CAkey ../intermediate.key -days 60 -copy_extensions copy -out ${request%-csr.pem}.pem 2>/dev/null
done`

func TestOwnCertificatesAndExpiry(t *testing.T) {
	c, s := newCluster(t, "ecw", "w"), steps{t}
	s.do("signed requests, with no key of the CA", func(t *testing.T) {
		c.slipway("cert", "generate-csr").ok(t)
		c.run("", "sh", "-ec", sign, "cluster_certs").ok(t)
		good, before := c.read(t, "cluster_certs/kube-kubelet-h2.pem"), c.containers(t)
		c.write(t, "cluster_certs/kube-kubelet-h2.pem", c.read(t, "cluster_certs/kube-kubelet-h1.pem"))
		c.slipway("up", "--custom-certs").fails(t, "kube-kubelet-h2.pem", "key does not match")
		same(t, "containers", before, c.containers(t))
		c.write(t, "cluster_certs/kube-kubelet-h2.pem", good)
		c.up(t, "--custom-certs")
		c.keepSecret(t)
		contains(t, c.slipway("cert", "list", "-o", "json").ok(t), `"issuer": "CN=intermediate"`)
		c.settled(t)
		c.slipway("cert", "rotate").fails(t, "generate-csr")
		c.slipway("cert", "rotate", "--rotate-ca").fails(t, "--cert-dir")
	})
	s.do("with the intermediate's key, Slipway issues", func(t *testing.T) {
		c.run("", "sh", "-ec", "mkdir ca; cp cluster_certs/kube-ca.pem ca/; cp intermediate.key ca/kube-ca-key.pem").ok(t)
		c.up(t, "--custom-certs", "--cert-dir", "ca")
		before := c.certificates(t)
		c.slipway("cert", "rotate").ok(t)
		contains(t, changed(before, c.certificates(t)), "kube-apiserver@h1", "kube-kubelet@h2")
		c.hasSecret(t)
	})
	s.do("the encryption key is rotated", func(t *testing.T) {
		old := storedUnder(t)
		c.slipway("encrypt", "rotate-key").ok(t)
		same(t, "the key in etcd", c.state(t).Encryption[0].Name, storedUnder(t))
		lacks(t, c.read(t, "cluster.slipstate"), old)
		c.hasSecret(t)
	})
	s.long("every leaf has expired, and the API is down", func(t *testing.T) {
		c.merge(t, "certificates: {key_type: rsa-2048, lifetime: 25s}")
		contains(t, c.slipway("cert", "rotate").stderr, "expire within 30 days")
		c.hasSecret(t)
		eventually(t, time.Minute, func() result { return c.slipway("cert", "list") }, func(list string) bool {
			return strings.Count(list, "(expired)") == strings.Count(list, "\n")-3
		})
		on(t, 1, "docker restart -t 1 kube-apiserver etcd")
		c.kubectl("get", "nodes", "--request-timeout=3s").fails(t)
		c.slipway("status").fails(t, "have expired")
		c.merge(t, "certificates: null")
		r := c.slipway("cert", "rotate")
		r.ok(t)
		lacks(t, r.stderr, "expire")
		c.certificates(t)
		c.hasSecret(t)
		c.healthy(t)
	})
	s.long("encryption off and on", func(t *testing.T) {
		c.merge(t, "services: {kube-api: {secrets_encryption_config: {enabled: false}}}")
		c.up(t)
		same(t, "how Secrets are stored", "k8s", storedUnder(t))
		c.slipway("encrypt", "rotate-key").fails(t, "not encrypted")
		c.merge(t, "services: {kube-api: {secrets_encryption_config: {enabled: true}}}")
		c.up(t)
		same(t, "how Secrets are stored", c.state(t).Encryption[0].Name, storedUnder(t))
		c.hasSecret(t)
	})
}
