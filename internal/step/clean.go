package step

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/docker"
	"github.com/slipway-k8s/slipway/internal/firewall"
	"github.com/slipway-k8s/slipway/services"
)

var (
	//go:embed clean-pods.sh
	cleanPodsScript string
	//go:embed clean-network.sh
	cleanNetworkScript string
	//go:embed clean-files.sh
	cleanFilesScript string
)

// Clean takes the cluster off a host. The marker goes last, so a rerun finishes one that was cut off.
type Clean struct {
	Host       string
	Containers []string
	Marker     *services.Marker // nil if only containers ever got there
	Unread     bool             // the marker could not be read, which is so only in a preview
	// PeerURL, if set, is the host's in an etcd that goes on without it, which must be seen before its data goes.
	PeerURL string
}

// Describe implements [Step].
func (s Clean) Describe() Description {
	if s.Marker == nil && !s.Unread {
		return Description{Host: s.Host, Action: "remove", Subject: "Slipway's containers"}
	}
	return Description{Host: s.Host, Action: "remove", Subject: "containers, pods, network, keys and data", Destroys: true}
}

// Run implements [Step].
func (s Clean) Run(ctx context.Context, env *Env, report Report) error {
	if s.PeerURL != "" {
		if err := env.checkLeft(ctx, s.PeerURL); err != nil {
			return err
		}
	}
	engine := env.Hosts[s.Host].Docker
	var g errgroup.Group
	for _, name := range s.Containers {
		if name != docker.HelperName {
			g.Go(func() error { return engine.Remove(ctx, name) })
		}
	}
	if err := g.Wait(); err != nil || s.Marker == nil {
		return err
	}
	f, calico := s.Marker.Folders, s.Marker.Plugin == config.Canal || s.Marker.Plugin == config.Calico
	report(0, 0, "pods")
	if _, err := engine.Script(ctx, cleanPodsScript, services.RunDir, services.ShimCgroup, f.Kubelet, f.Containerd, "0"); err != nil {
		return fmt.Errorf("end the pods: %w", err)
	}
	if s.Marker.Adopted {
		if err := releaseSandboxes(ctx, engine, f, nil); err != nil {
			return err
		}
	}
	if _, err := engine.Script(ctx, cleanNetworkScript, strconv.FormatBool(calico), strings.Join(s.Marker.Routed, " "), strconv.FormatBool(s.Marker.Adopted)); err != nil {
		return fmt.Errorf("clean the network: %w", err)
	}
	report(0, 0, "firewall")
	if err := cleanFirewall(ctx, engine, func(_, saved string) string { return firewall.Undo(saved, calico) }); err != nil {
		return fmt.Errorf("clean the firewall: %w", err)
	}
	report(0, 0, "files")
	_, err := engine.Script(ctx, cleanFilesScript, services.HomeDir, services.RunDir, docker.Ledger, services.PluginList,
		services.MarkerPath, f.Kubelet, f.Containerd, f.Etcd, f.EtcdWAL, f.Config, strings.Join(s.Marker.Existed, "\n"),
		services.InitialSnapshot(s.Marker.ClusterID))
	if err != nil {
		return fmt.Errorf("delete files: %w", err)
	}
	return nil
}

// cleanFirewall looks at both of iptables' back ends, since the containers choose theirs by themselves.
func cleanFirewall(ctx context.Context, engine *docker.Engine, undoOf func(program, saved string) string) error {
	const save = `for family in iptables ip6tables; do
	found=
	for program in $family-nft $family-legacy $family; do
		[ $program != $family ] || [ -z "$found" ] || continue
		command -v $program-save >/dev/null || continue
		found=yes
		echo "@$program"
		$program-save 2>/dev/null || true
	done
done`
	saved, err := engine.Script(ctx, save)
	if err != nil {
		return err
	}
	for _, dump := range slices.Collect(strings.SplitSeq("\n"+saved, "\n@"))[1:] {
		program, rules, _ := strings.Cut(dump, "\n")
		if undo := undoOf(program, rules); undo != "" {
			if _, err := engine.ScriptWithInput(ctx, `"$1-restore" --noflush --wait`, undo, program); err != nil {
				return err
			}
		}
	}
	// Sets that no rule uses do nothing, so a host with no ipset can keep them until it reboots.
	_, err = engine.Script(ctx, `ipset list -n 2>/dev/null | grep -E '^(inet6:)?KUBE-(SRC|DST)-' | xargs -r -n 1 ipset destroy || true`)
	return err
}

// RemoveHelper removes the last container of ours, and any lock with it.
type RemoveHelper struct{ Host string }

// Describe implements [Step].
func (s RemoveHelper) Describe() Description {
	return Description{Host: s.Host, Action: "remove", Subject: docker.HelperName}
}

// Run implements [Step].
func (s RemoveHelper) Run(ctx context.Context, env *Env, _ Report) error {
	engine := env.Hosts[s.Host].Docker
	// The registries' CAs come before the helper, and so go with it.
	_, err := engine.Script(ctx, `for file in "$1"/*/"$2"; do
	[ ! -e "$file" ] || { rm "$file"; rmdir "${file%/*}" "$1" 2>/dev/null || true; }
done`, docker.CertsDir, path.Base(docker.CAPath("")))
	return errors.Join(err, engine.Remove(ctx, docker.HelperName))
}
