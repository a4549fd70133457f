package address

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strconv"
	"time"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/internal/phase"
	"github.com/slipway-k8s/slipway/internal/phase/persist"
	"github.com/slipway-k8s/slipway/internal/plan"
	"github.com/slipway-k8s/slipway/internal/poll"
	"github.com/slipway-k8s/slipway/internal/probe"
	"github.com/slipway-k8s/slipway/internal/state"
	"github.com/slipway-k8s/slipway/services"
)

// UseForAPI puts load_balancer.api_address in the kubeconfig, once the address works.
// Until then the kubeconfig points to a host, so that an admin can find out why it does not.
func UseForAPI(b *plan.Builder, in phase.Input) error {
	wanted, servers := in.Config.LoadBalancer.APIAddress, in.Online.With(config.ControlPlane)
	if wanted == in.State.APIAddress || in.APIServersHeldBack() || len(servers) == 0 {
		return nil
	}
	// The proxies behind the address are pods.
	if in.Config.Network.Plugin == config.None && !in.Actual.API.DNSAvailable() {
		b.Warn("the kubeconfig gets load_balancer.api_address in the first `slipway up` after your pod network works")
		return nil
	}
	b.Add("Wait for the API's address",
		AwaitAPI{Host: servers[0].Name, Address: wanted, Timeout: in.Config.AddonTimeout.Value()})
	persist.Record(b, in, "the API's address works", func(s *state.State) { s.APIAddress = wanted })
	proven := *in.Desired
	proven.APIAddress = wanted
	in.Desired, in.Actual.Kubeconfig = &proven, ""
	return persist.Kubeconfig(b, in)
}

// AwaitAPI waits until a host finds one of the cluster's API servers at an address.
type AwaitAPI struct {
	Host, Address string
	Timeout       time.Duration
}

// Describe implements [plan.Step].
func (s AwaitAPI) Describe() plan.Description {
	return plan.Description{Host: s.Host, Action: "await", Subject: "the API at " + s.Address, Interruptible: true}
}

// Run implements [plan.Step].
func (s AwaitAPI) Run(ctx context.Context, env *plan.Env, _ plan.Report) error {
	err := poll.Until(ctx, s.Timeout, func(ctx context.Context) error {
		return poll.NotYet(ReachAPI(ctx, env, s.Host, s.Address))
	})
	if err != nil {
		return fmt.Errorf("%w\nsee `kubectl -n kube-system describe service api-address`, "+
			"and `kubectl -n metallb-system get pods`", err)
	}
	return nil
}

// ReachAPI asks once, from a host, whether an address leads to one of the cluster's API servers.
func ReachAPI(ctx context.Context, env *plan.Env, host, address string) error {
	target := net.JoinHostPort(address, strconv.Itoa(services.APIPort))
	served, err := probe.Answering(ctx, target, []probe.Dial{env.Hosts[host].Dial})
	if err == nil && !env.PKI.HasLeaf(served) {
		return errors.New("something else than this cluster's API answers there")
	}
	return err
}
