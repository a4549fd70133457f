package step

import (
	"context"
	_ "embed"
	"encoding/json"
	"fmt"
	"path"
	"regexp"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/slipway-k8s/slipway/docker"
	"github.com/slipway-k8s/slipway/internal/firewall"
	"github.com/slipway-k8s/slipway/internal/rke"
	"github.com/slipway-k8s/slipway/services"
)

//go:embed release-sandboxes.sh
var releaseSandboxesScript string

// endDockerPods removes the pods that run in Docker, whose kubelet has stopped. Their containers go last, since they name the rest.
func endDockerPods(ctx context.Context, engine *docker.Engine, f services.Folders) error {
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
		func() error { return releaseSandboxes(ctx, engine, f, ids) },
		func() error { return each(engine.Remove, workers) },
		func() error { return each(engine.Remove, sandboxes) },
	} {
		if err := part(); err != nil {
			return fmt.Errorf("remove the pods from Docker: %w", err)
		}
	}
	// These led to Docker's logs, and containerd would write through them.
	_, err = engine.Script(ctx, `for log in /var/log/pods/*/*/*.log /var/log/containers/*.log; do [ -e "$log" ] || rm -f "$log"; done`)
	return err
}

// markUnready comes before the pods that a drain has left are ended.
func (env *Env) markUnready(ctx context.Context, host string) {
	if err := env.API.MarkUnready(ctx, host); err != nil {
		env.Log.Warnf("%s: its pods stay in their Services while they restart: %v", host, err)
	}
}

// endOwnPods is the mirror image, for the pods under Slipway's containerd. Their volumes stay mounted, for the next kubelet.
func (env *Env) endOwnPods(ctx context.Context, host string, f services.Folders) error {
	engine := env.Hosts[host].Docker
	if _, err := engine.SetAside(ctx, services.Kubelet); err != nil {
		return err
	}
	env.markUnready(ctx, host)
	ids, err := engine.Script(ctx, `ls "$1"/containerd/io.containerd.runtime.v2.task/k8s.io 2>/dev/null || true`, services.RunDir)
	if err == nil {
		err = engine.Retire(ctx, services.Containerd)
	}
	if err == nil {
		_, err = engine.Script(ctx, cleanPodsScript, services.RunDir, services.ShimCgroup, "", f.Containerd, "10")
	}
	if err != nil {
		return fmt.Errorf("end the pods: %w", err)
	}
	return releaseSandboxes(ctx, engine, f, strings.Fields(ids))
}

// releaseSandboxes undoes what the CNI plugins did for the pods of a host on which none runs any more.
func releaseSandboxes(ctx context.Context, engine *docker.Engine, f services.Folders, ids []string) error {
	text, err := engine.Script(ctx, `for file in "$1"/*; do case $file in *.conf | *.conflist | *.json) cat "$file"; break ;; esac; done`, path.Dir(services.CNIConfig))
	if err != nil {
		return fmt.Errorf("read the CNI configuration: %w", err)
	}
	var network struct{ Name string }
	_ = json.Unmarshal([]byte(text), &network) // with none, the ids are all there is to go by
	args := []string{network.Name, path.Join(prefixOf(f), "/var/lib/cni")}
	for _, m := range regexp.MustCompile(`"dataDir"\s*:\s*"(/[^"]+)"`).FindAllStringSubmatch(text, -1) {
		args = append(args, m[1])
	}
	if _, err := engine.ScriptWithInput(ctx, releaseSandboxesScript, strings.Join(ids, "\n"), args...); err != nil {
		return fmt.Errorf("free the pods' addresses: %w", err)
	}
	return cleanFirewall(ctx, engine, func(_, saved string) string { return firewall.UndoSandboxes(saved, network.Name, ids) })
}

func prefixOf(f services.Folders) string { return path.Dir(path.Dir(f.Config)) }

// dropOtherProxyRules deletes the last kube-proxy's rules, if this one has chosen iptables' other back end. They would go on sending traffic to pods that are gone.
func dropOtherProxyRules(ctx context.Context, engine *docker.Engine) error {
	version, _ := engine.Exec(ctx, services.KubeProxy, []string{"iptables", "--version"}, "") // one that cannot say uses neither
	return cleanFirewall(ctx, engine, func(program, saved string) string {
		if strings.Contains(version, "(nf_tables)") && strings.HasSuffix(program, "-legacy") || strings.Contains(version, "(legacy)") && strings.HasSuffix(program, "-nft") {
			return firewall.UndoServices(saved)
		}
		return ""
	})
}
