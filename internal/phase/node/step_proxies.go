package node

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/slipway-k8s/slipway/internal/phase"
	"github.com/slipway-k8s/slipway/internal/plan"
	"github.com/slipway-k8s/slipway/internal/poll"
	"github.com/slipway-k8s/slipway/internal/probe"
	"github.com/slipway-k8s/slipway/services"
	"github.com/slipway-k8s/slipway/templates"
)

// AwaitProxies waits until kube-proxy follows the API again. After it has lost an API server, it waits for up to a
// minute before it watches again, and meanwhile sends a Service's traffic to the pods that a drain has evicted.
//
// The step changes an annotation of the API's own EndpointSlice, and waits until each kube-proxy counts a change.
// It only warns of one that does not, since this run may be the one that repairs it.
type AwaitProxies struct {
	// Ports has the port of kube-proxy's metrics, by host.
	Ports map[string]int
}

// AwaitProxiesOn returns the step for those of some nodes that run kube-proxy.
func AwaitProxiesOn(in phase.Input, nodes phase.Nodes) AwaitProxies {
	s := AwaitProxies{Ports: map[string]int{}}
	for _, n := range nodes.Edge(false) {
		if proxy, runs := in.Desired.Component(n.Name, services.KubeProxy); runs {
			s.Ports[n.Name] = services.MetricsPort(proxy)
		}
	}
	return s
}

// Describe implements [plan.Step].
func (AwaitProxies) Describe() plan.Description {
	return plan.Description{
		Action: "await", Subject: "kube-proxy's new connections to the API", Interruptible: true,
	}
}

// Run implements [plan.Step].
func (s AwaitProxies) Run(ctx context.Context, env *plan.Env, report plan.Report) error {
	read := func(ctx context.Context, host string) (string, error) {
		return readMetrics(ctx, env.Hosts[host].Dial, s.Ports[host])
	}
	touch := func(ctx context.Context) error {
		slice := templates.Ref{APIVersion: "discovery.k8s.io/v1", Kind: "EndpointSlice", Name: "kubernetes"}
		const patch = `{"metadata": {"annotations": {"slipway-k8s.github.io/touched": "%d"}}}`
		return env.API.Merge(ctx, slice, fmt.Sprintf(patch, time.Now().UnixNano()))
	}
	err := awaitChange(ctx, slices.Collect(maps.Keys(s.Ports)), read, touch, 90*time.Second, report)
	if err != nil && ctx.Err() == nil {
		env.Log.Warnf("Services may send traffic to evicted pods for a moment: %v", err)
	}
	return context.Cause(ctx)
}

type metricsReader func(ctx context.Context, host string) (string, error)

func awaitChange(
	ctx context.Context, hosts []string, read metricsReader, touch func(context.Context) error,
	limit time.Duration, report plan.Report,
) error {
	waiting := endpointChanges(ctx, hosts, read)
	if len(waiting) == 0 {
		return nil
	}
	if err := touch(ctx); err != nil {
		return err
	}
	return poll.Until(ctx, limit, func(ctx context.Context) error {
		now := endpointChanges(ctx, slices.Collect(maps.Keys(waiting)), read)
		maps.DeleteFunc(waiting, func(host, before string) bool { return now[host] != "" && now[host] != before })
		if len(waiting) == 0 {
			return nil
		}
		names := plan.ShortList(slices.Sorted(maps.Keys(waiting)))
		report(0, 0, names)
		return poll.NotYet(errors.New("kube-proxy does not follow the API on " + names))
	})
}

var changesMetric = regexp.MustCompile(`(?m)^kubeproxy_sync_proxy_rules_endpoint_changes_total (\S+)$`)

// endpointChanges returns how many changes each host's kube-proxy has seen. It leaves out a host that does not say:
// its kube-proxy is stopped, or serves its metrics elsewhere.
func endpointChanges(ctx context.Context, hosts []string, read metricsReader) map[string]string {
	counts := map[string]string{}
	var mu sync.Mutex
	var g errgroup.Group
	g.SetLimit(50)
	for _, host := range hosts {
		g.Go(func() error {
			metrics, err := read(ctx, host)
			mu.Lock()
			defer mu.Unlock()
			if m := changesMetric.FindStringSubmatch(metrics); m != nil && err == nil {
				counts[host] = m[1]
			}
			return nil
		})
	}
	_ = g.Wait() // no call fails
	return counts
}

func readMetrics(ctx context.Context, dial probe.Dial, port int) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, probe.Timeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://127.0.0.1:"+strconv.Itoa(port)+"/metrics", nil)
	if err != nil {
		return "", err
	}
	transport := &http.Transport{
		DialContext:       func(ctx context.Context, _, address string) (net.Conn, error) { return dial(ctx, address) },
		DisableKeepAlives: true,
	}
	response, err := transport.RoundTrip(request)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	metrics, err := io.ReadAll(io.LimitReader(response.Body, 4<<20))
	return string(metrics), err
}
