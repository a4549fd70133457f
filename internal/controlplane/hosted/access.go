package hosted

import (
	"cmp"
	"context"
	"crypto/x509"
	"fmt"
	"net"
	"net/netip"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/docker"
	"github.com/slipway-k8s/slipway/internal/actual"
	"github.com/slipway-k8s/slipway/internal/controlplane"
	"github.com/slipway-k8s/slipway/internal/desired"
	"github.com/slipway-k8s/slipway/internal/etcd"
	"github.com/slipway-k8s/slipway/internal/hosting"
	"github.com/slipway-k8s/slipway/internal/kube"
	"github.com/slipway-k8s/slipway/internal/plan"
	"github.com/slipway-k8s/slipway/internal/probe"
	"github.com/slipway-k8s/slipway/internal/state"
	"github.com/slipway-k8s/slipway/pki"
	"github.com/slipway-k8s/slipway/services"
)

// access reaches etcd and the API servers through the host cluster's API.
type access struct {
	kind   Kind
	env    *plan.Env
	client *hosting.Client // set by the first Observe
}

// hostCluster is the client of a run whose control plane is hosted. Only such a run has this package's steps.
func hostCluster(env *plan.Env) *hosting.Client { return env.ControlPlane.(*access).client }

func (a *access) Shell(pod string) docker.Shell { return a.client.Shell(pod) }

func (a *access) Observe(ctx context.Context, last *state.State) (_ hosting.Status, err error) {
	if a.client == nil {
		settings := *a.kind.Config.Hosted
		settings.Kubeconfig, err = a.kind.Config.Locate(settings.Kubeconfig)
		if err != nil {
			return hosting.Status{}, fmt.Errorf("hosted.kubeconfig: %w", err)
		}
		a.client, err = hosting.Open(settings, a.env.Fence)
		if err != nil {
			return hosting.Status{}, err
		}
	}
	return a.client.Observe(ctx, cmp.Or(last, &state.State{}).Hosted.Endpoint)
}

func (a *access) Inspect(
	ctx context.Context, d *desired.Cluster, seen hosting.Status, compare bool,
) (hosting.Status, error) {
	pods := seen.PodsWithShell()
	var g errgroup.Group
	g.Go(func() error {
		seen.Schedules = a.readSchedules(ctx, pods)
		return nil
	})
	if compare {
		g.Go(func() (err error) {
			seen.Objects, err = a.compare(ctx, d)
			return err
		})
	}
	err := g.Wait()
	return seen, err
}

func (a *access) readSchedules(ctx context.Context, pods []string) map[string]hosting.Schedule {
	schedules := map[string]hosting.Schedule{}
	if a.kind.Config.Services.Etcd.Schedule() == 0 {
		return schedules
	}
	for _, pod := range pods {
		schedule, err := a.client.Schedule(ctx, pod)
		if err != nil {
			schedule.Unread, schedule.Failure = true, "cannot check the scheduled snapshots: "+err.Error()
		}
		schedules[pod] = schedule
	}
	return schedules
}

func (a *access) compare(ctx context.Context, d *desired.Cluster) (map[string]kube.Seen, error) {
	plane, err := hosting.Describe(d.Cluster)
	if err != nil {
		return nil, err
	}
	return kube.CompareAll(ctx, a.client.Client, append(plane.Objects(), plane.State(d.State.Encode())))
}

func (a *access) Lock(ctx context.Context, holder string) (controlplane.Lock, error) {
	lock, err := a.client.LockNamespace(ctx, holder)
	if err != nil {
		return nil, err
	}
	return lock, nil
}

func (a *access) Routes(keys *state.State, _ []config.Node, _ actual.Cluster) controlplane.Routes {
	routes := controlplane.Routes{API: []kube.Dial{a.client.DialAPI}, Etcd: map[string]etcd.Dial{}}
	// If etcd has one member, a run may add a temporary second member.
	for i := range max(keys.Hosted.Members, a.kind.Config.Hosted.Etcd.Replicas, 2) {
		pod := services.MemberPod(i)
		routes.Etcd[pod] = func(ctx context.Context) (net.Conn, error) {
			return a.client.Dial(ctx, pod, services.EtcdPort)
		}
	}
	return routes
}

func (a *access) Tunnel(_ []config.Node, keys func() pki.Bundle) []kube.Dial {
	if a.client == nil {
		return nil
	}
	var dials []kube.Dial
	for i := range a.kind.Config.Hosted.Replicas {
		dials = append(dials, func(ctx context.Context) (net.Conn, error) { return a.client.DialTunnel(ctx, i, keys()) })
	}
	return dials
}

func (a *access) DialReadyAPI(ctx context.Context, _ []config.Node) (net.Conn, error) {
	return a.client.DialAPI(ctx)
}

func (a *access) Problems(seen hosting.Status) []string {
	var problems []string
	for _, name := range hosting.Deployments() {
		ready := len(slices.DeleteFunc(seen.PodsOf(name), func(pod hosting.Pod) bool { return pod.Trouble != "" }))
		if wanted := a.kind.Config.Hosted.Replicas; ready < wanted {
			problems = append(problems, fmt.Sprintf("%d of %d pods of %s are ready", ready, wanted, name))
		}
	}
	return problems
}

func (a *access) Holders(d *desired.Cluster, seen hosting.Status, name string) ([]controlplane.Holder, error) {
	plane, err := hosting.Describe(d.Cluster)
	if err != nil {
		return nil, err
	}
	var holders []controlplane.Holder
	for _, pod := range seen.Pods {
		w := plane.Workloads[pod.Workload]
		files, address := services.FilesOf(w.Components, &config.Config{PrefixPath: "/"}, name)
		if files == nil {
			continue
		}
		holder := controlplane.Holder{Name: pod.Name, Differs: pod.Files != w.Files}
		if at, err := netip.ParseAddrPort(address); err == nil {
			if name == pki.APIServer {
				at = netip.AddrPortFrom(at.Addr(), uint16(d.Endpoint.APIPort))
			}
			holder.Address, holder.Served = at.String(), a.served(pod.Name, at)
		}
		holders = append(holders, holder)
	}
	return holders, nil
}

func (a *access) served(pod string, at netip.AddrPort) func(context.Context) (*x509.Certificate, error) {
	return func(ctx context.Context) (*x509.Certificate, error) {
		conn, err := a.client.Dial(ctx, pod, int(at.Port()))
		if err != nil {
			return nil, err
		}
		return probe.PresentedCertificate(ctx, conn, at.String())
	}
}
