//go:build lab

package e2e

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"
	"k8s.io/client-go/tools/clientcmd"
)

func dialInLab(ctx context.Context, network, address string) (net.Conn, error) {
	return inLab(func() (net.Conn, error) { return (&net.Dialer{}).DialContext(ctx, network, address) })
}

// inLab opens a socket on the lab's workstation. The thread that enters its namespace ends with the goroutine.
func inLab[T any](open func() (T, error)) (socket T, err error) {
	done := make(chan struct{})
	go func() {
		defer close(done)
		runtime.LockOSThread()
		namespace := must(os.Open("/run/netns/slipway-" + os.Getenv("LAB_NAME")))
		defer namespace.Close()
		if err = unix.Setns(int(namespace.Fd()), unix.CLONE_NEWNET); err == nil {
			socket, err = open()
		}
	}()
	<-done
	return socket, err
}

func (c *cluster) client() *http.Client {
	rest := must(clientcmd.BuildConfigFromFlags("", filepath.Join(c.dir, "kube_config_cluster.yml")))
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(rest.CAData)
	return &http.Client{Timeout: 2 * time.Second, Transport: &http.Transport{
		DialContext: dialInLab, DisableKeepAlives: true,
		TLSClientConfig: &tls.Config{RootCAs: roots, Certificates: []tls.Certificate{must(tls.X509KeyPair(rest.CertData, rest.KeyData))}},
	}}
}

// withoutOutage writes every 100 ms while work runs, moving to the next API server after a connection
// error, a 429 or a 5xx. Each write must succeed within 5 seconds, and none may be refused or lost.
func (c *cluster) withoutOutage(t *testing.T, servers []int, work func()) {
	t.Helper()
	prefix := fmt.Sprint("write-", time.Now().UnixNano(), "-")
	stop, stopped := make(chan struct{}), make(chan struct{})
	var written, retries, server int
	var longest time.Duration
	var slowestAt time.Time
	write := func() bool {
		body := fmt.Sprintf(`{"metadata": {"name": "%s%d"}}`, prefix, written)
		url := fmt.Sprintf("https://10.77.0.%d:6443/api/v1/namespaces/default/configmaps", 10+servers[server%len(servers)])
		response, err := c.client().Post(url, "application/json", strings.NewReader(body))
		if err != nil {
			return false
		}
		defer response.Body.Close()
		code := response.StatusCode
		// A conflict is this very write, whose first answer was lost.
		if code != http.StatusCreated && code != http.StatusConflict && code != http.StatusTooManyRequests && code < 500 {
			t.Errorf("a write was answered with %d", code)
		}
		return code != http.StatusTooManyRequests && code < 500
	}
	go func() {
		defer close(stopped)
		tick := time.NewTicker(100 * time.Millisecond)
		defer tick.Stop()
		for {
			select {
			case <-stop:
				return
			case <-tick.C:
			}
			began := time.Now()
			for !write() && time.Since(began) < 30*time.Second {
				retries, server = retries+1, server+1
			}
			if written++; time.Since(began) > longest {
				longest, slowestAt = time.Since(began), began
			}
		}
	}()
	func() {
		defer func() { close(stop); <-stopped }()
		work()
	}()
	t.Logf("%d writes, %d retries, longest gap %s from %s", written, retries, longest.Round(time.Millisecond), slowestAt.UTC().Format("15:04:05.000"))
	if stored := strings.Count(c.kubectl("get", "configmaps", "-o", "name").ok(t), prefix); stored != written || written == 0 || longest > 5*time.Second {
		t.Errorf("%d of %d writes are stored, and the slowest took %s", stored, written, longest)
	}
}

// members requires etcd's members and the API's nodes to be exactly these.
func (c *cluster) members(t *testing.T, etcd, nodes string) {
	t.Helper()
	c.healthy(t)
	var status struct {
		Etcd []struct{ Name string }
	}
	if err := json.Unmarshal([]byte(c.slipway("status", "-o", "json").ok(t)), &status); err != nil {
		t.Fatal(err)
	}
	listed := on(t, int(etcd[1]-'0'), `docker exec etcd etcdctl member list | awk -F', ' '$6 == "false" { print substr($3, 6) } $6 != "false" { print "learner" }' | sort | xargs`)
	same(t, "etcd's members", etcd, listed)
	same(t, "the nodes", nodes, c.kubectl("get", "nodes", "-o", "jsonpath={.items[*].metadata.name}").ok(t))
	if len(status.Etcd) != len(strings.Fields(etcd)) {
		t.Errorf("status shows %v", status.Etcd)
	}
	c.settled(t)
}

// shape gives host I the Ith roles; "-" leaves it out.
func (c *cluster) shape(t *testing.T, roles string) {
	t.Helper()
	var nodes []string
	for i, letters := range strings.Fields(roles) {
		if letters != "-" {
			names := strings.NewReplacer("e", "etcd,", "c", "controlplane,", "w", "worker,").Replace(letters)
			nodes = append(nodes, fmt.Sprintf("{address: 10.77.0.%d, hostname_override: h%d, user: admin, role: [%s], labels: {roles: %s}}", 11+i, i+1, names, letters))
		}
	}
	c.set(t, "/nodes", "["+strings.Join(nodes, ", ")+"]")
}

// interrupt runs a command, or else up, and does something as soon as it logs that a step starts. $pid is its process.
func (c *cluster) interrupt(t *testing.T, step, action string, command ...string) result {
	t.Helper()
	r := c.run("", "bash", "-c", `: >log; slipway --debug ${2:-up} 2>>log & pid=$!
		until grep -F -- "$0" log | grep -q '\.\.\.$'; do kill -0 $pid 2>/dev/null || { cat log; exit 99; }; sleep 0.02; done
		eval "$1"; wait $pid; code=$?; cat log >&2; exit $code`, step, action, strings.Join(command, " "))
	if r.code == 99 || r.code == 0 {
		t.Fatalf("up was not interrupted at %q:\n%s", step, r)
	}
	return r
}

func (c *cluster) killAt(t *testing.T, step string, after time.Duration, command ...string) {
	t.Helper()
	c.interrupt(t, step, fmt.Sprintf("sleep %.2f; kill -9 $pid", after.Seconds()), command...)
}
