//go:build lab && bench

package e2e

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/slipway-k8s/slipway/internal/kube"
	"github.com/slipway-k8s/slipway/templates"
)

// A bareHost has its containers created and stopped, their files in place, and their data empty.
// It is driven through its Docker socket, with no SSH and no command.
type bareHost struct {
	number int
	root   string
}

func strip(t *testing.T, host int) bareHost {
	on(t, host, "docker update --restart no $(docker ps -q); sync")
	lab(t, "kill", fmt.Sprint(host))
	lab(t, "start", fmt.Sprint(host))
	on(t, host, `test -z "$(docker ps -q)"; docker update --restart always $(docker ps -aq); docker start slipway-helper
		rm -r /var/lib/kubelet/pods /var/lib/kubelet/*_state /var/lib/slipway/containerd/* /etc/cni/net.d/10-slipway.conflist /var/log/pods
		rm -rf /var/lib/etcd/member /var/lib/cni; sync`)
	pid, _, _ := strings.Cut(string(must(os.ReadFile(fmt.Sprintf("/var/lib/slipway-%s/h%d/pid", os.Getenv("LAB_NAME"), host)))), " ")
	return bareHost{host, "/proc/" + pid + "/root"}
}

func (h bareHost) start(names ...string) error {
	engine := &http.Client{Transport: &http.Transport{DisableKeepAlives: true, DialContext: func(context.Context, string, string) (net.Conn, error) {
		return net.Dial("unix", h.root+"/run/docker.sock")
	}}}
	var g errgroup.Group
	for _, name := range names {
		g.Go(func() error {
			response, err := engine.Post("http://docker/containers/"+name+"/start", "", nil)
			return wantStatus(response, err, http.StatusNoContent)
		})
	}
	return g.Wait()
}

func wantStatus(response *http.Response, err error, want int) error {
	if err == nil && response.Body.Close() == nil && response.StatusCode != want {
		return errors.New(response.Request.URL.String() + ": " + response.Status)
	}
	return err
}

func soon(try func() error) (err error) {
	for began := time.Now(); time.Since(began) < 3*time.Minute; <-time.After(100 * time.Millisecond) {
		if err = try(); err == nil {
			break
		}
	}
	return err
}

func (h bareHost) await(client *http.Client, portAndPath string) error {
	return soon(func() error {
		response, err := client.Get(fmt.Sprintf("https://10.77.0.%d:%s", 10+h.number, portAndPath))
		return wantStatus(response, err, http.StatusOK)
	})
}

func (h bareHost) etcdClient() *http.Client {
	ssl, roots := h.root+"/etc/kubernetes/ssl/", x509.NewCertPool()
	roots.AppendCertsFromPEM(must(os.ReadFile(ssl + "kube-etcd-ca.pem")))
	return &http.Client{Timeout: time.Second, Transport: &http.Transport{DialContext: dialInLab, TLSClientConfig: &tls.Config{
		RootCAs: roots, Certificates: []tls.Certificate{must(tls.LoadX509KeyPair(ssl+"kube-etcd.pem", ssl+"kube-etcd-key.pem"))},
	}}}
}

func (c *cluster) api() *kube.Client {
	credentials := c.client().Transport.(*http.Transport).TLSClientConfig
	return must(kube.New(credentials, []kube.Dial{func(ctx context.Context) (net.Conn, error) { return dialInLab(ctx, "tcp", "10.77.0.11:6443") }}))
}

// applied reads back the objects that Slipway has applied.
func (c *cluster) applied(t *testing.T) (objects []templates.Object) {
	var list unstructured.UnstructuredList
	const kinds = "serviceaccounts,clusterroles,clusterrolebindings,roles,rolebindings,configmaps,services,daemonsets,deployments,poddisruptionbudgets"
	if err := list.UnmarshalJSON([]byte(c.kubectl("get", kinds, "-A", "-o", "json").ok(t))); err != nil {
		t.Fatal(err)
	}
	for _, o := range list.Items {
		if o.GetAnnotations()["slipway-k8s.github.io/applied"] != "" {
			o.Object["metadata"] = map[string]any{"name": o.GetName(), "namespace": o.GetNamespace(), "labels": o.GetLabels()}
			delete(o.Object, "status")
			objects = append(objects, must(templates.Parse(must(json.Marshal(o.Object))))...)
		}
	}
	return objects
}

// race times some work, and then the wait until the nodes are Ready and DNS is available, by the same test as `up` has.
func (c *cluster) race(t *testing.T, nodes []string, work func(*errgroup.Group, *kube.Client)) time.Duration {
	api := c.api()
	calm()
	began := time.Now()
	var g errgroup.Group
	work(&g, api)
	err := g.Wait()
	if err == nil {
		err = soon(func() error {
			snapshot, err := api.Readiness(t.Context())
			if waiting := snapshot.Waiting(nodes, true); err == nil && len(waiting) > 0 {
				return errors.New(waiting[0])
			}
			return err
		})
	}
	if err != nil {
		t.Fatal(err)
	}
	return time.Since(began)
}

// clusterFloor empties a running cluster of ecw hosts, and starts each container as soon as what it needs is there.
func (c *cluster) clusterFloor(t *testing.T, numbers ...int) time.Duration {
	objects, admin := c.applied(t), c.client()
	var hosts []bareHost
	var nodes []string
	for _, number := range numbers {
		hosts, nodes = append(hosts, strip(t, number)), append(nodes, fmt.Sprint("h", number))
	}
	return c.race(t, nodes, func(g *errgroup.Group, api *kube.Client) {
		for _, h := range hosts {
			g.Go(func() error {
				err := errors.Join(h.start("etcd", "containerd"), h.await(h.etcdClient(), "2379/health"), h.start("kube-apiserver"), h.await(admin, "6443/readyz"))
				for _, o := range objects {
					if h == hosts[0] && err == nil {
						g.Go(func() error { return api.Apply(t.Context(), o) })
					}
				}
				return errors.Join(err, h.start("kube-controller-manager", "kube-scheduler", "kubelet", "kube-proxy", "etcd-rolling-snapshots"))
			})
		}
	})
}

// workerFloor does the same for one worker, which the API has forgotten.
func (c *cluster) workerFloor(t *testing.T, number int) time.Duration {
	h, node := strip(t, number), fmt.Sprint("h", number)
	c.kubectl("delete", "node", node).ok(t)
	c.kubectl("delete", "pods", "-A", "--field-selector", "spec.nodeName="+node, "--force").ok(t)
	return c.race(t, []string{node}, func(g *errgroup.Group, _ *kube.Client) {
		g.Go(func() error { return errors.Join(h.start("api-proxy", "containerd"), h.start("kubelet", "kube-proxy")) })
	})
}
