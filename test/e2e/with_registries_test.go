//go:build lab

package e2e

import (
	"crypto/tls"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/go-containerregistry/pkg/registry"
)

// serve answers on the lab's workstation until the test ends.
func serve(t *testing.T, handler http.Handler, secure *tls.Config) *httptest.Server {
	server := &httptest.Server{
		Listener: must(inLab(func() (net.Listener, error) { return net.Listen("tcp", "10.77.0.1:0") })),
		Config:   &http.Server{Handler: handler, ErrorLog: log.New(io.Discard, "", 0)}, TLS: secure,
	}
	if secure != nil {
		server.StartTLS()
	} else {
		server.Start()
	}
	t.Cleanup(func() { server.CloseClientConnections(); _ = server.Listener.Close() })
	return server
}

// An ownRegistry has a CA that no host knows, and the login me:sesame. It notes the images that hosts ask for.
type ownRegistry struct {
	*httptest.Server
	address, ca string
	pulled      sync.Map
	layers      sync.Map // how often a host has downloaded a layer of a repository: an *atomic.Int32
	// The next requests for a manifest, as many as faults, get the status faultStatus.
	faults, faultStatus atomic.Int32
}

func (c *cluster) ownRegistry(t *testing.T) *ownRegistry {
	c.run("", "sh", "-ec", "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=own -addext subjectAltName=IP:10.77.0.1 -keyout own.key -out own.crt").ok(t)
	r, inner := &ownRegistry{ca: c.read(t, "own.crt")}, registry.New(registry.Logger(log.New(io.Discard, "", 0)))
	r.Server = serve(t, http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		if user, password, _ := request.BasicAuth(); user != "me" || password != "sesame" {
			w.Header().Set("WWW-Authenticate", `Basic realm="own"`)
			http.Error(w, "unauthorized", http.StatusUnauthorized)
			return
		}
		name, tag, isImage := strings.Cut(strings.TrimPrefix(request.URL.Path, "/v2"), "/manifests/")
		if isImage && r.faults.Add(-1) >= 0 {
			w.WriteHeader(int(r.faultStatus.Load()))
			return
		}
		if isImage && !strings.HasPrefix(tag, "sha256:") && !strings.HasPrefix(request.RemoteAddr, "10.77.0.1:") {
			r.pulled.Store(request.Host+name+":"+tag, true)
		}
		inner.ServeHTTP(w, request)
		r.noteLayer(request, w.Header())
	}), &tls.Config{Certificates: []tls.Certificate{must(tls.X509KeyPair([]byte(r.ca), []byte(c.read(t, "own.key"))))}})
	r.address = r.Listener.Addr().String()
	return r
}

// noteLayer leaves out the small blobs, which describe an image, and are also read to look the image up.
func (r *ownRegistry) noteLayer(request *http.Request, answer http.Header) {
	host, _, _ := strings.Cut(request.RemoteAddr, ":")
	size, _ := strconv.Atoi(answer.Get("Content-Length"))
	if request.Method == http.MethodGet && host != "10.77.0.1" && size > 100_000 {
		count, _ := r.layers.LoadOrStore(host+request.URL.Path, new(atomic.Int32))
		count.(*atomic.Int32).Add(1)
	}
}

func (r *ownRegistry) wantEachLayerOnceAHost(t *testing.T) {
	t.Helper()
	layers := 0
	for layer, count := range r.layers.Range {
		// Docker has BusyBox for the helper, and containerd for the test's pod.
		if n := count.(*atomic.Int32).Load(); n > 1 && !strings.Contains(layer.(string), "/busybox/") {
			t.Errorf("%s was downloaded %d times", layer, n)
		}
		layers++
	}
	if images := strings.Count(r.pulls(), "\n"); layers < images {
		t.Errorf("only %d layers were downloaded, for over %d images", layers, images)
	}
}

func (r *ownRegistry) pulls() string {
	var names []string
	for name := range r.pulled.Range {
		names = append(names, name.(string))
	}
	slices.Sort(names)
	return strings.Join(names, "\n")
}

func withAddOns(t *testing.T) {
	if _, err := exec.LookPath("micromamba"); err != nil {
		t.Skip("the lab takes Traefik and Helm from conda-forge, and micromamba is not installed")
	}
	t.Setenv("LAB_ADDONS", "1")
}

func TestARegistryThatFailsOrLimits(t *testing.T) {
	long(t)
	c := newCluster(t, "ecw")
	own := c.ownRegistry(t)
	c.set(t, "/private_registries/-", fmt.Sprintf("{url: %q, user: me, password: sesame, ca_cert: %q}", own.address, own.ca))
	c.set(t, "/system_images/etcd", own.address+"/none:1")
	// Only an attempt after the faults can learn that the image is missing.
	own.faultStatus.Store(http.StatusServiceUnavailable)
	own.faults.Store(4)
	c.refuses(t, "none:1", "does not have it")
	own.faultStatus.Store(http.StatusTooManyRequests)
	own.faults.Store(1000)
	r := c.slipway("up")
	r.fails(t, "after 5 attempts", "rate limit is reached", "private_registries", "--images")
	t.Log(r)
}

// Its image is one that only the manifest names.
const visitor = `
apiVersion: v1
kind: Pod
metadata: {name: visitor}
spec: {terminationGracePeriodSeconds: 0, containers: [{name: main, image: "registry.lab/library/busybox:latest", imagePullPolicy: IfNotPresent, command: [sleep, "9999"]}]}
`

// Its file sorts late, since it needs the add-ons compiled, and leaves two hosts without their images.
func TestOwnRegistryAndAirGap(t *testing.T) {
	withAddOns(t)
	c, s := newCluster(t, "ecw", "w"), steps{t}
	own, bare := c.ownRegistry(t), on(t, 2, footprint+"; ls -R /etc/docker")
	t.Setenv("OWN_PASSWORD", "sesame")
	entry := fmt.Sprintf("{url: %q, user: me, password_env: OWN_PASSWORD, ca_cert: %q", own.address, own.ca)
	s.do("with a password and its own CA, exactly the listed images are pulled, once a host", func(t *testing.T) {
		c.set(t, "/addons", fmt.Sprintf("%q", visitor))
		c.set(t, "/private_registries/-", entry+"}")
		c.merge(t, "network: {options: {flannel_backend_port: 4789, flannel_backend_vni: 4096}}")
		c.slipway("images", "push", own.address).ok(t)
		c.write(t, "cluster.yml", strings.ReplaceAll(c.read(t, "cluster.yml"), "registry.lab", own.address))
		c.set(t, "/private_registries", "["+entry+", is_default: true}]")
		// Docker downloads no layer that an earlier test has left on the host.
		on(t, 1, removeImages)
		on(t, 2, removeImages)
		c.up(t)
		c.awaitPods(t, "visitor")
		same(t, "the images", c.slipway("images", "list").ok(t), own.pulls())
		own.wantEachLayerOnceAHost(t)
		c.settled(t)
		lacks(t, c.kubectl("get", "configmap", "-n", "kube-system", "slipway-config", "-o", "yaml").ok(t), "sesame")
	})
	s.do("pods reach each other over VXLAN with another port and VNI", func(t *testing.T) {
		contains(t, on(t, 2, "ip -d link show flannel.4096"), "vxlan id 4096", "dstport 4789")
		for _, node := range []string{"h1", "h2"} {
			subnet := c.kubectl("get", "node", node, "-o", "jsonpath={.spec.podCIDR}").ok(t)
			c.kubectl("exec", "visitor", "--", "ping", "-c", "1", "-w", "20", strings.TrimSuffix(subnet, "0/24")+"1").ok(t)
		}
	})
	s.do("a missing image stops the run before any restart", func(t *testing.T) {
		defer c.merge(t, fmt.Sprintf("{system_images: {traefik: %s/none:1}, services: {scheduler: {extra_env: [A=1]}}}", own.address))()
		c.refuses(t, "none:1", "does not have it")
	})
	s.do("with the registry stopped, from an archive alone", func(t *testing.T) {
		c.run("", "sh", "-ec", "mkdir charts; helm create charts/far").ok(t)
		c.run("", "sh", "-ec", `rm -r charts/far/templates/*; echo "{apiVersion: v1, kind: ConfigMap, metadata: {name: far}}" >charts/far/templates/a.yaml
			helm package charts/far; helm push far-0.1.0.tgz oci://$0/charts --ca-file own.crt --username me --password sesame`, own.address).ok(t)
		c.merge(t, fmt.Sprintf("helm_charts: [{name: far, chart: oci://%s/charts/far}]", own.address))
		c.slipway("images", "save", "--arch", "arm64", "-o", "images.tar").fails(t, "no build for arm64")
		c.slipway("images", "save", "-o", "images.tar").ok(t)
		c.slipway("remove", "--force").ok(t)
		same(t, "the host", bare, on(t, 2, footprint+"; ls -R /etc/docker"))
		own.Close()
		on(t, 1, removeImages)
		on(t, 2, removeImages)

		c.up(t, "--images", "images.tar")
		c.awaitPods(t, "visitor")
		c.kubectl("get", "configmap", "far").ok(t)
		lacks(t, on(t, 2, "docker images"), "kube-apiserver")
		contains(t, on(t, 2, `docker exec containerd ctr images ls -q 'labels."io.cri-containerd.pinned"==pinned'`), "traefik", "library/busybox:latest")
		contains(t, c.up(t, "--images", "images.tar").stdout, "Nothing to do")
	})
	s.do("check passes with every add-on, and no registry", func(t *testing.T) { c.check(t, allPass) })
	s.long("a kubelet that is short of disk collects other images, and not those", func(t *testing.T) {
		c.kubectl("delete", "pod", "visitor").ok(t)
		on(t, 2, `docker save $(docker inspect -f {{.Config.Image}} api-proxy) | docker exec -i containerd ctr images import -
			sed -i 's/"memory.available": "100Mi"/"imagefs.available": "99%"/; s/"imageGCHigh/"imageMinimumGCAge": "1ms", &/' /etc/kubernetes/kubelet.yaml`)
		list := func() result { return tryOn(2, "docker exec containerd ctr images ls -q") }
		contains(t, list().ok(t), "haproxy")
		on(t, 2, "docker restart kubelet")
		eventually(t, 2*time.Minute, list, func(images string) bool { return !strings.Contains(images, "haproxy") })
		// Each round ends by turning to pods, once it has collected all that it may.
		since := time.Now().Unix() + 1
		eventually(t, time.Minute, func() result {
			return tryOn(2, fmt.Sprintf("docker logs --since %d kubelet 2>&1 | grep 'must evict pod'", since))
		}, anything)
		contains(t, list().ok(t), "library/busybox:latest")
	})
}

func TestMirrorsHelpersAndProxies(t *testing.T) {
	c, s := newCluster(t, "ecw"), steps{t}
	original := c.read(t, "cluster.yml")
	s.do("a mirror with a login, for Docker and containerd", func(t *testing.T) {
		c.write(t, "cluster.yml", strings.ReplaceAll(original, "registry.lab", "origin.lab"))
		c.set(t, "/private_registries", `[{url: origin.lab, is_default: true, user: not, password: for-mirrors, mirrors: ["10.77.0.1:1", "registry.lab:5001"]}, {url: "registry.lab:5001", user: lab, password: lab-password}]`)
		c.up(t)
		c.settled(t)
		c.slipway("remove", "--force").ok(t)
	})
	s.do("a credential helper here, a provider there, and a proxy between", func(t *testing.T) {
		var tunnels atomic.Int64
		proxy := serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.Host != "registry.lab:5001" {
				http.Error(w, "not the lab's", http.StatusForbidden)
				return
			}
			tunnels.Add(1)
			far := must(dialInLab(r.Context(), "tcp", "10.77.0.1:5001"))
			defer far.Close()
			near, _, _ := http.NewResponseController(w).Hijack()
			defer near.Close()
			fmt.Fprint(near, "HTTP/1.1 200 OK\r\n\r\n")
			go func() { _, _ = io.Copy(far, near); _ = far.Close() }()
			_, _ = io.Copy(near, far)
		}), nil)
		c.write(t, "config.json", `{"credHelpers": {"registry.lab:5001": "lab"}}`)
		c.write(t, "docker-credential-lab", "#!/bin/sh\necho '{\"Username\": \"lab\", \"Secret\": \"lab-password\"}'\n")
		c.run("", "chmod", "+x", "docker-credential-lab").ok(t)
		t.Setenv("DOCKER_CONFIG", c.dir)
		t.Setenv("PATH", c.dir+":"+os.Getenv("PATH"))
		on(t, 1, `cat >/usr/local/bin/lab-provider <<'END'
#!/bin/sh
echo '{"apiVersion": "credentialprovider.kubelet.k8s.io/v1", "kind": "CredentialProviderResponse", "cacheKeyType": "Registry",
	"auth": {"registry.lab:5001": {"username": "lab", "password": "lab-password"}}}'
END
chmod +x /usr/local/bin/lab-provider`)
		c.write(t, "cluster.yml", strings.ReplaceAll(original, "registry.lab", "registry.lab:5001"))
		c.set(t, "/private_registries/0/docker_credentials", "true")
		c.merge(t, fmt.Sprintf(`services: {kubelet: {credential_providers: [{name: lab-provider, match_images: ["registry.lab:5001"]}]}, containerd: {extra_env: [HTTPS_PROXY=%s]}}`, proxy.URL))
		c.up(t)
		c.settled(t)
		if lacks(t, on(t, 1, "cat /etc/kubernetes/containerd.toml; ls /var/lib/kubelet"), "lab-password", "config.json"); tunnels.Load() == 0 {
			t.Error("containerd did not use the proxy")
		}
	})
}
