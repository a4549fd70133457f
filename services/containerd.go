package services

import (
	"errors"
	"fmt"
	"net/netip"
	"path"
	"slices"
	"strconv"

	"github.com/pelletier/go-toml/v2"
	"k8s.io/apimachinery/pkg/util/version"

	"github.com/slipway-k8s/slipway/docker"
)

const hostPath = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

// A table is a TOML table. It has no Go type, because the user's patch may set any key of any containerd.
type table = map[string]any

// edgeBridge is a pod network that leads to no other node's pods.
const edgeBridge = `{"cniVersion": "1.0.0", "name": "slipway", "plugins": [
  {"type": "bridge", "bridge": "cni0", "isDefaultGateway": true, "hairpinMode": true,
   "ipam": {"type": "host-local", "dataDir": "` + RunDir + `/leases", "ranges": [[{"subnet": %q}]]}},
  {"type": "portmap", "capabilities": {"portMappings": true}}
]}
`

func (h host) containerd() *builder {
	settings := h.Config.Services.Containerd
	b := h.begin(Containerd, h.images.Containerd, "services.containerd")
	dir := programDir(Containerd, h.images.Containerd)
	b.Spec.Privileged, b.Spec.HostIPCAndUTS, b.onHost = true, true, true
	b.Spec.Binds = []string{HomeDir + ":" + HomeDir}
	// With these, `docker exec containerd ctr …` shows the pods' containers.
	b.Spec.Env = []string{
		"PATH=" + dir + ":" + hostPath, "CONTAINERD_ADDRESS=" + containerdSocket, "CONTAINERD_NAMESPACE=k8s.io",
	}
	b.addEnv(append(h.proxyEnv(), settings.ExtraEnv...))
	b.mirrors()
	if pods := h.facts.EdgePods; pods.IsValid() {
		b.addEnv([]string{"EDGE_PODS=" + pods.String()})
		b.liveFile(CNIConfig, fmt.Sprintf(edgeBridge, pods))
	}
	content, err := patchTOML(h.containerdConfig(), settings.Patches()...)
	b.err = errors.Join(b.err, err)
	ipv6 := slices.ContainsFunc(h.Config.PodCIDRs(), func(p netip.Prefix) bool { return p.Addr().Is6() })
	b.Spec.Command = []string{
		"/bin/sh", b.script("enter-host.sh"), dir, "containerd containerd-shim-runc-v2 ctr runc",
		b.script("containerd.sh"), ShimCgroup, strconv.FormatBool(ipv6),
		"--config=" + b.file(path.Join(configDir, "containerd.toml"), content),
	}
	// containerd runs on when its CRI plugin fails to load, so ask about that plugin.
	// A probe that starts before the container has moved to the host's mounts never sees the socket, and ctr would wait
	// for it until the timeout.
	const ifListening = `[ -S "$CONTAINERD_ADDRESS" ] || { echo "it has no socket" >&2; exit 1; }; exec "$0" "$@"`
	b.Probe = Probe{Expect: " ok", Command: []string{
		"/bin/sh", "-c", ifListening, dir + "/ctr", "--connect-timeout=2s", "plugins", "ls",
		"type==io.containerd.grpc.v1,id==cri",
	}}
	return b
}

// containerdConfig is in format 2, which 1.x reads and 2.x migrates. Paths are spelled out, since builds differ in
// their defaults.
func (h host) containerdConfig() table {
	logins := h.containerdLogins()
	registry := table{}
	// containerd refuses config_path together with the older way to name mirrors and CAs.
	if !h.Config.Services.Containerd.PatchesRegistries() {
		registry["config_path"] = docker.CertsDir
	}
	if len(logins) > 0 {
		registry["configs"] = logins
	}
	cri := table{
		// Under any other spelling, containerd 2 would not protect the image from garbage collection.
		"sandbox_image": docker.FullName(h.images.Pause),
		"registry":      registry,
		"cni":           table{"bin_dir": cniBinDir, "conf_dir": path.Dir(CNIConfig)},
		"containerd": table{"default_runtime_name": "runc", "runtimes": table{"runc": table{
			"runtime_type": "io.containerd.runc.v2",
			"options": table{
				"SystemdCgroup": h.facts.CgroupDriver == "systemd", "ShimCgroup": ShimCgroup, "Root": RunDir + "/runc",
			},
		}}},
	}
	if h.facts.SELinux {
		cri["enable_selinux"] = true
	}
	// Docker lets any user in a pod listen on a low port, and ping. containerd 1 does not unless it is told to.
	if h.DockerDefaults {
		cri["enable_unprivileged_ports"], cri["enable_unprivileged_icmp"] = true, true
	}
	// containerd 2 has both on, and refuses them below Linux 4.11.
	if kernel, err := version.ParseGeneric(h.facts.Kernel); err == nil && kernel.LessThan(version.MajorMinor(4, 11)) {
		cri["enable_unprivileged_ports"], cri["enable_unprivileged_icmp"] = false, false
	}
	return table{
		"version": 2,
		"root":    FoldersOf(h.Config).Containerd,
		"state":   path.Dir(containerdSocket),
		"grpc":    table{"address": containerdSocket},
		// It would put Docker's /opt/containerd/bin ahead of our own programs.
		"disabled_plugins": []string{"io.containerd.internal.v1.opt"},
		"plugins": table{
			"io.containerd.grpc.v1.cri": cri,
			// containerd 2 otherwise pulls through a service that unpacks for overlayfs alone. 1.7 ignores this table.
			"io.containerd.cri.v1.images": table{"use_local_image_pull": true},
		},
	}
}

// patchTOML merges table by table. containerd's own imports would replace a plugin's whole section.
func patchTOML(base table, patches ...string) (string, error) {
	for _, patch := range patches {
		var over table
		if err := toml.Unmarshal([]byte(patch), &over); err != nil {
			return "", fmt.Errorf("read config_patch: %w", err)
		}
		mergeTables(base, over)
	}
	encoded, err := toml.Marshal(base)
	if err != nil {
		return "", fmt.Errorf("write containerd's configuration: %w", err)
	}
	return string(encoded), nil
}

func mergeTables(base, over table) {
	for key, value := range over {
		below, isTable := base[key].(table)
		if above, both := value.(table); isTable && both {
			mergeTables(below, above)
		} else {
			base[key] = value
		}
	}
}
