package adopt

import (
	"cmp"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/docker"
	"github.com/slipway-k8s/slipway/internal/kube"
	"github.com/slipway-k8s/slipway/internal/phase/preflight"
	"github.com/slipway-k8s/slipway/internal/plan"
	"github.com/slipway-k8s/slipway/services"
)

// Topics are the kinds of [Blocker] that may be a false alarm.
func Topics() []string {
	return []string{"docker-settings", "docker-pods", "log-collectors", "local-images", "volume-tools", "hidden-data", "rancher"}
}

// volumeTools names the program that a host needs for each kind of volume. RKE's kubelet had its own.
func volumeTools() map[string]string {
	return map[string]string{"NFS": "mount.nfs", "CephFS": "mount.ceph", "RBD": "rbd", "iSCSI": "iscsiadm"}
}

func placesOf(program string) []string {
	return []string{"/sbin/" + program, "/usr/sbin/" + program, "/bin/" + program, "/usr/bin/" + program, "/usr/local/sbin/" + program, "/usr/local/bin/" + program}
}

func hostsFile(registry string) string { return path.Join(docker.CertsDir, registry, "hosts.toml") }

// HostPaths are those to look for on a host with this Docker.
func HostPaths(info docker.Info) []string {
	paths := []string{hostsFile("docker.io")}
	for _, registry := range info.Insecure {
		paths = append(paths, hostsFile(registry))
	}
	for _, program := range volumeTools() {
		paths = append(paths, placesOf(program)...)
	}
	return paths
}

// checkDocker finds the settings that pods had from Docker, and that containerd would lack.
func (e *checker) checkDocker() {
	settings := e.in.Config.Services.Containerd
	hosts := map[[2]string][]string{}
	for _, n := range e.in.Online {
		info, has := e.in.Actual.Hosts[n.Name].Info, e.Hosts[n.Name].Has
		found := func(problem, fix string) {
			hosts[[2]string{problem, fix}] = append(hosts[[2]string{problem, fix}], n.Name)
		}
		if info.DataDir != "/var/lib/docker" && settings.DataDir == e.in.Config.HostPath("/var/lib/slipway/containerd") {
			found("keeps its data in "+info.DataDir, "set services.containerd.data_dir to a folder on that disk")
		}
		if len(info.Mirrors) > 0 && e.in.Config.Mirrored("docker.io/library/any") == nil && !has[hostsFile("docker.io")] && !strings.Contains(settings.ConfigPatch, "mirrors") {
			found("has the mirrors "+strings.Join(info.Mirrors, ", "), "list them as the mirrors of docker.io in private_registries")
		}
		for _, registry := range info.Insecure {
			if e.in.Config.RegistryCAs()[registry] == "" && !has[hostsFile(registry)] && !strings.Contains(settings.ConfigPatch, registry) {
				found("does not verify "+registry, "give the registry's CA in private_registries, or put a hosts.toml for it under "+docker.CertsDir)
			}
		}
		if info.Proxy.Masked() && !preflight.SetsProxy(settings.ExtraEnv) {
			found("has a proxy whose login it hides", "set HTTPS_PROXY in services.containerd.extra_env")
		}
		if info.DefaultRuntime != "runc" && !strings.Contains(settings.ConfigPatch, "default_runtime_name") {
			found("has the default runtime "+info.DefaultRuntime, "add that runtime, and default_runtime_name, in services.containerd.config_patch")
		}
	}
	for _, key := range slices.SortedFunc(maps.Keys(hosts), func(a, b [2]string) int { return strings.Compare(a[0], b[0]) }) {
		e.block("docker-settings", key[1], "on %s, Docker %s", plan.Few(hosts[key]), key[0])
	}
}

func (e *checker) checkPods() {
	found := map[string][]string{}
	for _, pod := range e.Pods {
		if h := e.in.Actual.Hosts[pod.Spec.NodeName]; h != nil && !kube.Ended(pod) {
			for _, trouble := range append(troublesOf(pod, h.Info), kube.DrainNeeds(pod, e.in.Config.UpgradeStrategy.DrainInput)) {
				found[trouble] = append(found[trouble], pod.Namespace+"/"+pod.Name)
			}
		}
	}
	const input = "upgrade_strategy.node_drain_input."
	for _, kind := range []struct{ trouble, topic, problem, fix string }{
		{"docker", "docker-pods", "these pods depend on Docker as their runtime", "give them containerd's socket or a builder of their own; Docker stays on the hosts, but will show no pod"},
		{"logs", "log-collectors", "these pods read logs in Docker's folder", "have them read /var/log/pods, and understand the CRI's format as well as Docker's"},
		{"rancher", "rancher", "a Rancher server manages the cluster, through", "detach the cluster from Rancher, which would put RKE's containers back; if it was only imported there, ignore this"},
		{"force", "", "a drain would not evict these pods, which nothing would make again", "delete them, or set " + input + "force"},
		{"delete_local_data", "", "a drain would not evict these pods, whose emptyDir volumes would be lost", "set " + input + "delete_local_data"},
		{"ignore_daemonsets", "", "a drain would stop at these DaemonSets' pods", "set " + input + "ignore_daemonsets"},
	} {
		if pods := found[kind.trouble]; pods != nil {
			e.block(kind.topic, kind.fix, "%s: %s", kind.problem, plan.Few(slices.Compact(pods)))
		}
	}
	for _, image := range slices.Sorted(maps.Keys(e.OnlyLocal)) {
		e.block("local-images", "push it to a registry; it is copied to the containerd beside each Docker that has it, and no other node can get it",
			"the image %s is only in Docker, on %s", image, plan.Few(e.OnlyLocal[image]))
	}
}

func troublesOf(pod corev1.Pod, info docker.Info) (troubles []string) {
	if pod.Namespace == "cattle-system" && (strings.HasPrefix(pod.Name, "cattle-cluster-agent-") || strings.HasPrefix(pod.Name, "cattle-node-agent-")) {
		return []string{"rancher"}
	}
	if class := pod.Spec.RuntimeClassName; class != nil && *class == "docker" {
		troubles = append(troubles, "docker")
	}
	for _, volume := range pod.Spec.Volumes {
		switch place := path.Clean(cmp.Or(volume.HostPath, &corev1.HostPathVolumeSource{}).Path) + "/"; {
		case slices.Contains([]string{"docker.sock", "dockershim.sock", "cri-dockerd.sock"}, path.Base(place)):
			troubles = append(troubles, "docker")
		case strings.HasPrefix(place, "/var/lib/docker/"), strings.HasPrefix(place, info.DataDir+"/"), strings.HasPrefix(place, "/var/lib/rancher/rke/log/"):
			troubles = append(troubles, "logs")
		}
	}
	return troubles
}

func (e *checker) checkVolumes() {
	users := map[string]string{}
	note := func(user string, nfs, cephFS, rbd, iscsi bool) {
		for kind, used := range map[string]bool{"NFS": nfs, "CephFS": cephFS, "RBD": rbd, "iSCSI": iscsi} {
			if used {
				users[kind] = user
			}
		}
	}
	for _, v := range e.Volumes {
		note("the volume "+v.Name, v.Spec.NFS != nil, v.Spec.CephFS != nil, v.Spec.RBD != nil, v.Spec.ISCSI != nil)
	}
	runsPods := map[string]bool{}
	for _, pod := range e.Pods {
		for _, v := range pod.Spec.Volumes {
			note("the pod "+pod.Namespace+"/"+pod.Name, v.NFS != nil, v.CephFS != nil, v.RBD != nil, v.ISCSI != nil)
			runsPods[pod.Spec.NodeName] = runsPods[pod.Spec.NodeName] || v.PersistentVolumeClaim != nil || v.NFS != nil || v.CephFS != nil || v.RBD != nil || v.ISCSI != nil
		}
	}
	for _, kind := range slices.Sorted(maps.Keys(users)) {
		var lacking []string
		for _, n := range e.in.Online {
			has := e.Hosts[n.Name].Has
			if (n.Is(config.Worker) || runsPods[n.Name]) && !slices.ContainsFunc(placesOf(volumeTools()[kind]), func(place string) bool { return has[place] }) {
				lacking = append(lacking, n.Name)
			}
		}
		if lacking != nil {
			e.block("volume-tools", "install it there: the kubelet will use the host's", "%s uses %s, and there is no %s on %s", users[kind], kind, volumeTools()[kind], plan.Few(lacking))
		}
	}
}

// checkHiddenData finds the volumes that RKE's kubelet has mounted from its own container, where it has no bind for their path.
func (e *checker) checkHiddenData() {
	claims := map[string]corev1.PersistentVolumeSpec{}
	for _, v := range e.Volumes {
		if claim := v.Spec.ClaimRef; claim != nil {
			claims[claim.Namespace+"/"+claim.Name] = v.Spec
		}
	}
	hidden := map[string]bool{}
	for _, pod := range e.Pods {
		for _, v := range pod.Spec.Volumes {
			claimed := claims[pod.Namespace+"/"+cmp.Or(v.PersistentVolumeClaim, &corev1.PersistentVolumeClaimVolumeSource{}).ClaimName]
			var place string
			if source := cmp.Or(v.HostPath, claimed.HostPath); source != nil && usesSubPath(pod, v.Name) {
				place = path.Clean(source.Path)
			} else if claimed.Local != nil && !strings.HasPrefix(claimed.Local.Path, "/dev/") {
				place = path.Clean(claimed.Local.Path)
			}
			if h := e.Hosts[pod.Spec.NodeName]; h != nil && place != "" && h.HostPath(services.Kubelet, place) != place {
				hidden[fmt.Sprintf("%s on %s (%s/%s)", place, pod.Spec.NodeName, pod.Namespace, pod.Name)] = true
			}
		}
	}
	if len(hidden) > 0 {
		e.block("hidden-data", "stop those pods and copy it to the same path on the host, with `docker cp kubelet:PATH`; or it is deleted with RKE's kubelet",
			"these volumes' data is not at their path on the host, but where RKE's kubelet container has that path: %s", strings.Join(slices.Sorted(maps.Keys(hidden)), ", "))
	}
}

func usesSubPath(pod corev1.Pod, volume string) bool {
	return slices.ContainsFunc(slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers), func(c corev1.Container) bool {
		return slices.ContainsFunc(c.VolumeMounts, func(m corev1.VolumeMount) bool { return m.Name == volume && m.SubPath+m.SubPathExpr != "" })
	})
}
