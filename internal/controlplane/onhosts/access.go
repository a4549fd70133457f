package onhosts

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strconv"
	"sync/atomic"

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

// access reaches etcd and the API servers on the hosts' own loopback, through SSH.
type access struct {
	env       *plan.Env
	lastReady atomic.Int64 // the index of the host whose API server was last seen to be ready
}

func (a *access) Shell(host string) docker.Shell { return a.env.Hosts[host].Docker.Shell }

func (*access) Observe(context.Context, *state.State) (hosting.Status, error) {
	return hosting.Status{}, nil
}

func (*access) Inspect(_ context.Context, _ *desired.Cluster, seen hosting.Status, _ bool) (hosting.Status, error) {
	return seen, nil
}

func (*access) Lock(context.Context, string) (controlplane.Lock, error) { return nil, nil }

func (*access) Problems(hosting.Status) []string { return nil }

func (*access) Holders(*desired.Cluster, hosting.Status, string) ([]controlplane.Holder, error) {
	return nil, nil
}

func (a *access) PlanRemoval(context.Context, actual.Cluster, bool) ([]plan.Stage, error) {
	return nil, nil
}

func (a *access) Routes(keys *state.State, reached []config.Node, seen actual.Cluster) controlplane.Routes {
	routes := controlplane.Routes{Etcd: map[string]etcd.Dial{}}
	for _, n := range reached {
		host, containers := a.env.Hosts[n.Name], seen.Hosts[n.Name].Containers
		if n.Is(config.ControlPlane) || containers[services.APIServer].Running {
			routes.API = append(routes.API, func(ctx context.Context) (net.Conn, error) { return host.Dial(ctx, services.LocalAPI) })
		}
		if !n.Is(config.Etcd) && !containers[services.Etcd].Running {
			continue
		}
		routes.Etcd[n.Name] = func(ctx context.Context) (net.Conn, error) {
			conn, err := host.Dial(ctx, services.LocalEtcd)
			// A member that has not been adopted yet does not listen on the loopback.
			if err != nil && keys.Adoption.Reversible() {
				return host.Dial(ctx, net.JoinHostPort(n.InternalAddress, strconv.Itoa(services.EtcdPort)))
			}
			return conn, err
		}
	}
	return routes
}

func (a *access) Tunnel(nodes []config.Node, _ func() pki.Bundle) []kube.Dial {
	var dials []kube.Dial
	for _, n := range nodes {
		if host := a.env.Hosts[n.Name]; host != nil {
			dials = append(dials, func(ctx context.Context) (net.Conn, error) {
				return host.Docker.DialSocket(ctx, services.TunnelSocket)
			})
		}
	}
	return dials
}

func (a *access) DialReadyAPI(ctx context.Context, reached []config.Node) (net.Conn, error) {
	errs := []error{errors.New("no API server is ready")}
	first := int(a.lastReady.Load())
	for i := range reached {
		name := reached[(first+i)%len(reached)].Name
		err := probe.Component(ctx, a.env, name, services.Component{Probe: services.APIProbe()})
		if err == nil {
			a.lastReady.Store(int64(first + i))
			return a.env.Hosts[name].Dial(ctx, services.LocalAPI)
		}
		errs = append(errs, fmt.Errorf("%s: %w", name, err))
	}
	return nil, errors.Join(errs...)
}
