package node

import (
	"context"
	_ "embed"

	"github.com/slipway-k8s/slipway/docker"
	"github.com/slipway-k8s/slipway/internal/plan"
	"github.com/slipway-k8s/slipway/services"
)

//go:embed scripts/leave-tunnel.sh
var leaveTunnelScript string

// LeaveTunnel is [RemoveHelper] for a host that the run reaches through the tunnel. The host does the rest by itself.
type LeaveTunnel struct{ Host, DockerSocket string }

// Describe implements [plan.Step].
func (s LeaveTunnel) Describe() plan.Description {
	return plan.Description{Host: s.Host, Action: "remove", Subject: "the tunnel and " + docker.HelperName}
}

// Run implements [plan.Step].
func (s LeaveTunnel) Run(ctx context.Context, env *plan.Env, _ plan.Report) error {
	const name = "slipway-leave"
	engine := env.Hosts[s.Host].Docker
	if err := removeRegistryCAs(ctx, engine); err != nil {
		return err
	}
	return engine.Launch(ctx, s.DockerSocket, name, leaveTunnelScript,
		services.TunnelAgent, services.APIProxy, docker.HelperName, name)
}
