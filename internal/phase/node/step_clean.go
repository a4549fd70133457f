package node

import (
	"context"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/docker"
	"github.com/slipway-k8s/slipway/internal/firewall"
	"github.com/slipway-k8s/slipway/internal/phase/inotify"
	"github.com/slipway-k8s/slipway/internal/phase/member"
	"github.com/slipway-k8s/slipway/internal/plan"
	"github.com/slipway-k8s/slipway/services"
)

var (
	//go:embed scripts/clean-pods.sh
	cleanPodsScript string
	//go:embed scripts/clean-network.sh
	cleanNetworkScript string
	//go:embed scripts/clean-files.sh
	cleanFilesScript string
)

// Clean takes the cluster off a host. The marker is deleted last, so a rerun finishes an interrupted cleanup.
type Clean struct {
	Host       string
	Containers []string
	Marker     *services.Marker // nil if only containers ever got there
	Unread     bool             // the marker could not be read, which is so only in a preview
	// ThroughTunnel leaves what the run's connection needs to [LeaveTunnel].
	ThroughTunnel bool
	// PeerURL is set if the host leaves an etcd that continues without it.
	// The host's data is deleted only after the member is seen to be removed.
	PeerURL string
}

// Describe implements [plan.Step].
func (s Clean) Describe() plan.Description {
	if s.Marker == nil && !s.Unread {
		return plan.Description{Host: s.Host, Action: "remove", Subject: "Slipway's containers"}
	}
	return plan.Description{
		Host: s.Host, Action: "remove", Subject: "containers, pods, network, keys and data", Destroys: true,
	}
}

// Run implements [plan.Step].
func (s Clean) Run(ctx context.Context, env *plan.Env, report plan.Report) error {
	if s.PeerURL != "" {
		if err := member.AwaitRemoved(ctx, env.Etcd, s.PeerURL); err != nil {
			return err
		}
	}
	engine := env.Hosts[s.Host].Docker
	var g errgroup.Group
	for _, name := range s.Containers {
		carriesRun := name == docker.HelperName || s.ThroughTunnel && services.CarriesTunnel(name)
		if !carriesRun {
			g.Go(func() error { return engine.Remove(ctx, name) })
		}
	}
	if err := g.Wait(); err != nil || s.Marker == nil {
		return err
	}
	f := s.Marker.Folders
	calico := s.Marker.Plugin == config.Canal || s.Marker.Plugin == config.Calico
	report(0, 0, "pods")
	_, err := engine.Script(ctx, cleanPodsScript, services.RunDir, services.ShimCgroup, f.Kubelet, f.Containerd, "0")
	if err != nil {
		return fmt.Errorf("stop the pods: %w", err)
	}
	if s.Marker.Adopted {
		if err := ReleaseSandboxes(ctx, engine, f, nil); err != nil {
			return err
		}
	}
	_, err = engine.Script(ctx, cleanNetworkScript, strconv.FormatBool(calico), strings.Join(s.Marker.Routed, " "),
		strconv.FormatBool(s.Marker.Adopted), strconv.FormatBool(s.ThroughTunnel))
	if err != nil {
		return fmt.Errorf("clean the network: %w", err)
	}
	report(0, 0, "firewall")
	if err := firewall.CleanCluster(ctx, engine, calico); err != nil {
		return fmt.Errorf("clean the firewall: %w", err)
	}
	report(0, 0, "files")
	keep := append([]string{path.Dir(inotify.SysctlFile)}, s.Marker.Existed...)
	_, err = engine.Script(ctx, cleanFilesScript,
		services.HomeDir, services.RunDir, docker.Ledger, services.PluginList, services.MarkerPath,
		f.Kubelet, f.Containerd, f.Etcd, f.EtcdWAL, f.Config,
		strings.Join(keep, "\n"), services.InitialSnapshot(s.Marker.ClusterID))
	if err != nil {
		return fmt.Errorf("delete files: %w", err)
	}
	return nil
}

// RemoveHelper removes Slipway's last container on a host, and so releases any lock there.
type RemoveHelper struct{ Host string }

// Describe implements [plan.Step].
func (s RemoveHelper) Describe() plan.Description {
	return plan.Description{Host: s.Host, Action: "remove", Subject: docker.HelperName}
}

//go:embed scripts/remove-registry-cas.sh
var removeRegistryCAsScript string

// Run implements [plan.Step].
func (s RemoveHelper) Run(ctx context.Context, env *plan.Env, _ plan.Report) error {
	engine := env.Hosts[s.Host].Docker
	return errors.Join(removeRegistryCAs(ctx, engine), engine.Remove(ctx, docker.HelperName))
}

// removeRegistryCAs goes with the helper's removal, since the CAs are written before the helper starts.
func removeRegistryCAs(ctx context.Context, engine *docker.Engine) error {
	_, err := engine.Script(ctx, removeRegistryCAsScript, docker.CertsDir, path.Base(docker.CAPath("")))
	return err
}

// DeleteEtcdData deletes the data of a host that has left etcd.
type DeleteEtcdData struct {
	Host    string
	PeerURL string
	Folders services.Folders
	Marker  docker.File // without the folders
	Existed []string    // folders that existed before the cluster, and so are kept
}

// Describe implements [plan.Step].
func (s DeleteEtcdData) Describe() plan.Description {
	return plan.Description{
		Host: s.Host, Action: "delete", Subject: "etcd's data", Reason: "the node has left etcd", Destroys: true,
	}
}

// Run implements [plan.Step].
func (s DeleteEtcdData) Run(ctx context.Context, env *plan.Env, _ plan.Report) error {
	if err := member.AwaitRemoved(ctx, env.Etcd, s.PeerURL); err != nil {
		return err
	}
	engine := env.Hosts[s.Host].Docker
	if err := s.deleteData(ctx, engine); err != nil {
		return err
	}
	return engine.Put(ctx, []docker.File{s.Marker})
}

// A scriptRunner runs shell scripts on a host.
type scriptRunner interface {
	Script(ctx context.Context, script string, args ...string) (string, error)
}

// deleteData deletes only etcd's own files, and then the folders that Slipway made, if they are empty.
func (s DeleteEtcdData) deleteData(ctx context.Context, host scriptRunner) error {
	const script = `rm -rf "$1"/member "$1"/member.before-*; [ -z "$2" ] || rm -f "$2"/*.wal "$2"/*.tmp`
	if _, err := host.Script(ctx, script, s.Folders.Etcd, s.Folders.EtcdWAL); err != nil {
		return err
	}
	existed := func(dir string) bool { return slices.Contains(s.Existed, dir) }
	made := slices.DeleteFunc([]string{s.Folders.EtcdWAL, s.Folders.Etcd}, existed)
	_, err := host.Script(ctx, `rmdir "$@" 2>/dev/null || true`, made...)
	return err
}

//go:embed scripts/release-sandboxes.sh
var releaseSandboxesScript string

// ReleaseSandboxes undoes what the CNI plugins did for the pods of a host on which no pod runs any more.
func ReleaseSandboxes(ctx context.Context, engine *docker.Engine, f services.Folders, ids []string) error {
	const readFirst = `for file in "$1"/*; do ` +
		`case $file in *.conf | *.conflist | *.json) cat "$file"; break ;; esac; done`
	text, err := engine.Script(ctx, readFirst, path.Dir(services.CNIConfig))
	if err != nil {
		return fmt.Errorf("read the CNI configuration: %w", err)
	}
	var network struct{ Name string }
	_ = json.Unmarshal([]byte(text), &network) // without a network name, only the ids identify the rules
	args := []string{network.Name, path.Join(f.Prefix(), "/var/lib/cni")}
	for _, m := range regexp.MustCompile(`"dataDir"\s*:\s*"(/[^"]+)"`).FindAllStringSubmatch(text, -1) {
		args = append(args, m[1])
	}
	if _, err := engine.ScriptWithInput(ctx, releaseSandboxesScript, strings.Join(ids, "\n"), args...); err != nil {
		return fmt.Errorf("free the pods' addresses: %w", err)
	}
	return firewall.Clean(ctx, engine, func(_, saved string) string {
		return firewall.UndoSandboxes(saved, network.Name, ids)
	})
}

// EndPods ends the pods under Slipway's containerd, after ten seconds of grace. Their volumes stay mounted.
func EndPods(ctx context.Context, engine *docker.Engine, f services.Folders) error {
	_, err := engine.Script(ctx, cleanPodsScript, services.RunDir, services.ShimCgroup, "", f.Containerd, "10")
	return err
}
