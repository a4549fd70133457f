package adopt

import (
	"context"
	"fmt"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/slipway-k8s/slipway/docker"
	"github.com/slipway-k8s/slipway/internal/firewall"
	"github.com/slipway-k8s/slipway/internal/phase/node"
	"github.com/slipway-k8s/slipway/internal/plan"
	"github.com/slipway-k8s/slipway/internal/rke"
	"github.com/slipway-k8s/slipway/services"
)

// removeDockerPods removes the pods that run in Docker, after their kubelet has stopped.
// The containers are removed last, because their ids identify the pods' network rules.
func removeDockerPods(ctx context.Context, engine *docker.Engine, f services.Folders) error {
	all, err := engine.Containers(ctx)
	if err != nil {
		return err
	}
	var workers, sandboxes, ids []string
	for name, c := range all {
		if pod, sandbox := rke.IsPod(c); sandbox {
			sandboxes, ids = append(sandboxes, name), append(ids, c.ID)
		} else if pod {
			workers = append(workers, name)
		}
	}
	each := func(do func(context.Context, string) error, names []string) error {
		var g errgroup.Group
		g.SetLimit(16)
		for _, name := range names {
			g.Go(func() error { return do(ctx, name) })
		}
		return g.Wait()
	}
	for _, part := range []func() error{
		func() error { return each(engine.Stop, workers) },
		func() error { return each(engine.Stop, sandboxes) },
		func() error { return node.ReleaseSandboxes(ctx, engine, f, ids) },
		func() error { return each(engine.Remove, workers) },
		func() error { return each(engine.Remove, sandboxes) },
	} {
		if err := part(); err != nil {
			return fmt.Errorf("remove the pods from Docker: %w", err)
		}
	}
	// These links pointed to Docker's logs, and containerd would write through them.
	const removeDeadLinks = `for log in /var/log/pods/*/*/*.log /var/log/containers/*.log; do ` +
		`[ -e "$log" ] || rm -f "$log"; done`
	_, err = engine.Script(ctx, removeDeadLinks)
	return err
}

// markUnready takes the pods that a drain has left out of their Services, before those pods are stopped.
func markUnready(ctx context.Context, env *plan.Env, host string) {
	if err := env.API.MarkUnready(ctx, host); err != nil {
		env.Log.Warnf("%s: its pods stay in their Services while they restart: %v", host, err)
	}
}

// removeContainerdPods is [removeDockerPods] for the pods in Slipway's containerd.
// Their volumes stay mounted for the next kubelet.
func removeContainerdPods(ctx context.Context, env *plan.Env, host string, f services.Folders) error {
	engine := env.Hosts[host].Docker
	if _, err := engine.SetAside(ctx, services.Kubelet); err != nil {
		return err
	}
	markUnready(ctx, env, host)
	ids, err := engine.Script(ctx, `ls "$1"/containerd/io.containerd.runtime.v2.task/k8s.io 2>/dev/null || true`,
		services.RunDir)
	if err == nil {
		err = engine.StopAndRemove(ctx, services.Containerd)
	}
	if err == nil {
		err = node.EndPods(ctx, engine, f)
	}
	if err != nil {
		return fmt.Errorf("stop the pods in containerd: %w", err)
	}
	return node.ReleaseSandboxes(ctx, engine, f, strings.Fields(ids))
}

// deleteOtherProxyRules deletes the previous kube-proxy's rules, if the new kube-proxy uses the other iptables back
// end. Those rules would keep sending traffic to pods that are gone.
func deleteOtherProxyRules(ctx context.Context, engine *docker.Engine) error {
	// If the command fails, the back end is unknown, and no rule is deleted.
	version, _ := engine.Exec(ctx, services.KubeProxy, []string{"iptables", "--version"}, "")
	return firewall.Clean(ctx, engine, func(program, saved string) string {
		if isOtherBackEnd(version, program) {
			return firewall.UndoServices(saved)
		}
		return ""
	})
}

// isOtherBackEnd reports whether an iptables program uses another back end than `iptables --version` has printed.
func isOtherBackEnd(version, program string) bool {
	if strings.HasSuffix(program, "-legacy") {
		return strings.Contains(version, "(nf_tables)")
	}
	return strings.HasSuffix(program, "-nft") && strings.Contains(version, "(legacy)")
}
