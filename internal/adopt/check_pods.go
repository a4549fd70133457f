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
	return []string{
		"docker-settings", "docker-pods", "log-collectors", "local-images", "volume-tools", "hidden-data", "rancher",
		"budgets", "webhooks", WorkloadsTopic,
	}
}

// volumeTools names the program that a host needs for each kind of volume. RKE's kubelet had its own.
func volumeTools() map[string]string {
	return map[string]string{"NFS": "mount.nfs", "CephFS": "mount.ceph", "RBD": "rbd", "iSCSI": "iscsiadm"}
}

func placesOf(program string) []string {
	var places []string
	for _, dir := range []string{"/sbin", "/usr/sbin", "/bin", "/usr/bin", "/usr/local/sbin", "/usr/local/bin"} {
		places = append(places, path.Join(dir, program))
	}
	return places
}

func hostsFile(registry string) string { return path.Join(docker.CertsDir, registry, "hosts.toml") }

// HostPaths lists the files that the checks look for on a host with these Docker settings.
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
	type finding struct{ problem, fix string }
	hosts := map[finding][]string{}
	for _, n := range e.in.Online {
		info, has := e.in.Actual.Hosts[n.Name].Info, e.Hosts[n.Name].Has
		settings := e.in.Config.For(n).Services.Containerd
		found := func(problem, fix string) {
			hosts[finding{problem, fix}] = append(hosts[finding{problem, fix}], n.Name)
		}
		if info.DataDir != "/var/lib/docker" &&
			settings.DataDir == e.in.Config.HostPath("/var/lib/slipway/containerd") {
			found("keeps its data in "+info.DataDir, "set services.containerd.data_dir to a folder on that disk")
		}
		mirrored := e.in.Config.Mirrored("docker.io/library/any") != nil || has[hostsFile("docker.io")]
		if len(info.Mirrors) > 0 && !mirrored && !settings.Mentions("mirrors") {
			found("has the mirrors "+strings.Join(info.Mirrors, ", "),
				"list them as the mirrors of docker.io in private_registries")
		}
		for _, registry := range info.Insecure {
			configured := e.in.Config.RegistryCAs()[registry] != "" || has[hostsFile(registry)]
			if !configured && !settings.Mentions(registry) {
				found("does not verify "+registry,
					"give the registry's CA in private_registries, or put a hosts.toml for it under "+docker.CertsDir)
			}
		}
		if info.Proxy.Masked() && !preflight.SetsProxy(settings.ExtraEnv) {
			found("has a proxy whose login it hides", "set HTTPS_PROXY in services.containerd.extra_env")
		}
		if info.DefaultRuntime != "runc" && !settings.Mentions("default_runtime_name") {
			found("has the default runtime "+info.DefaultRuntime,
				"add that runtime, and default_runtime_name, in services.containerd.config_patch")
		}
	}
	byProblem := func(a, b finding) int { return strings.Compare(a.problem, b.problem) }
	for _, f := range slices.SortedFunc(maps.Keys(hosts), byProblem) {
		e.block("docker-settings", f.fix, "on %s, Docker %s", plan.ShortList(hosts[f]), f.problem)
	}
}

func (e *checker) checkPods() {
	found := map[string][]string{}
	for _, pod := range e.Pods {
		if h := e.in.Actual.Hosts[pod.Spec.NodeName]; h != nil && !kube.Ended(pod) {
			for _, trouble := range troublesOf(pod, h.Info) {
				found[trouble] = append(found[trouble], pod.Namespace+"/"+pod.Name)
			}
		}
	}
	for _, kind := range []struct{ trouble, topic, problem, fix string }{
		{
			"docker", "docker-pods", "these pods depend on Docker as their runtime",
			"give the pods containerd's socket, or their own image builder; Docker stays on the hosts, " +
				"but will not run pods",
		},
		{
			"logs", "log-collectors", "these pods read logs in Docker's folder",
			"configure the pods to read /var/log/pods, and to parse both the CRI's log format and Docker's",
		},
		{"rancher", "rancher", "a Rancher server manages the cluster, through", e.rancherFix()},
	} {
		if pods := found[kind.trouble]; pods != nil {
			e.block(kind.topic, kind.fix, "%s: %s", kind.problem, plan.ShortList(slices.Compact(pods)))
		}
	}
	for _, image := range slices.Sorted(maps.Keys(e.OnlyLocal)) {
		e.block("local-images", "push the image to a registry; "+
			"Slipway copies it to containerd only on the hosts that have it, and other nodes cannot pull it",
			"the image %s is only in Docker, on %s", image, plan.ShortList(e.OnlyLocal[image]))
	}
}

func (e *checker) rancherFix() string {
	if e.RKE.LaunchedByRancher() {
		return "Rancher launched this cluster, cannot detach it, and would start RKE's containers again, " +
			"so adopting it is not supported: shut its hosts down, and restore one of its snapshots onto new hosts " +
			"with `slipway etcd snapshot-restore`. docs/adopting.md has the steps"
	}
	return "if Rancher lists the cluster as imported, it can be adopted, and stays in Rancher: ignore this blocker"
}

func troublesOf(pod corev1.Pod, info docker.Info) (troubles []string) {
	isAgent := strings.HasPrefix(pod.Name, "cattle-cluster-agent-") || strings.HasPrefix(pod.Name, "cattle-node-agent-")
	if pod.Namespace == "cattle-system" && isAgent {
		return []string{"rancher"}
	}
	if class := pod.Spec.RuntimeClassName; class != nil && *class == "docker" {
		troubles = append(troubles, "docker")
	}
	for _, volume := range pod.Spec.Volumes {
		switch place := path.Clean(cmp.Or(volume.HostPath, &corev1.HostPathVolumeSource{}).Path) + "/"; {
		case slices.Contains([]string{"docker.sock", "dockershim.sock", "cri-dockerd.sock"}, path.Base(place)):
			troubles = append(troubles, "docker")
		case strings.HasPrefix(place, "/var/lib/docker/"), strings.HasPrefix(place, info.DataDir+"/"),
			strings.HasPrefix(place, "/var/lib/rancher/rke/log/"):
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
	mountsVolumes := map[string]bool{}
	for _, pod := range e.Pods {
		for _, v := range pod.Spec.Volumes {
			note("the pod "+pod.Namespace+"/"+pod.Name, v.NFS != nil, v.CephFS != nil, v.RBD != nil, v.ISCSI != nil)
			if mayNeedTool(v) {
				mountsVolumes[pod.Spec.NodeName] = true
			}
		}
	}
	for _, kind := range slices.Sorted(maps.Keys(users)) {
		var lacking []string
		for _, n := range e.in.Online {
			has := e.Hosts[n.Name].Has
			hasTool := slices.ContainsFunc(placesOf(volumeTools()[kind]), func(place string) bool { return has[place] })
			if !hasTool && (n.Is(config.Worker) || mountsVolumes[n.Name]) {
				lacking = append(lacking, n.Name)
			}
		}
		if lacking != nil {
			e.block("volume-tools", "install the program on those hosts: the new kubelet uses the host's programs",
				"%s uses %s, and there is no %s on %s", users[kind], kind, volumeTools()[kind], plan.ShortList(lacking))
		}
	}
}

// mayNeedTool is true of a volume that the kubelet may mount with one of the [volumeTools].
func mayNeedTool(v corev1.Volume) bool {
	ceph := v.CephFS != nil || v.RBD != nil
	remote := ceph || v.NFS != nil || v.ISCSI != nil
	return remote || v.PersistentVolumeClaim != nil
}

// checkHiddenData finds volumes whose data is inside RKE's kubelet container, because no bind covers their path.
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
			var claimed corev1.PersistentVolumeSpec
			if claim := v.PersistentVolumeClaim; claim != nil {
				claimed = claims[pod.Namespace+"/"+claim.ClaimName]
			}
			var place string
			if source := cmp.Or(v.HostPath, claimed.HostPath); source != nil && usesSubPath(pod, v.Name) {
				place = path.Clean(source.Path)
			} else if claimed.Local != nil && !strings.HasPrefix(claimed.Local.Path, "/dev/") {
				place = path.Clean(claimed.Local.Path)
			}
			h := e.Hosts[pod.Spec.NodeName]
			if h != nil && place != "" && h.HostPath(services.Kubelet, place) != place {
				hidden[fmt.Sprintf("%s on %s (%s/%s)", place, pod.Spec.NodeName, pod.Namespace, pod.Name)] = true
			}
		}
	}
	if len(hidden) > 0 {
		e.block("hidden-data", "stop those pods and copy the data to the same path on the host, "+
			"with `docker cp kubelet:PATH`; otherwise the data is deleted with RKE's kubelet container",
			"these volumes' data is not at their path on the host, but where RKE's kubelet container has that "+
				"path: %s", strings.Join(slices.Sorted(maps.Keys(hidden)), ", "))
	}
}

func usesSubPath(pod corev1.Pod, volume string) bool {
	containers := slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers)
	return slices.ContainsFunc(containers, func(c corev1.Container) bool {
		return slices.ContainsFunc(c.VolumeMounts, func(m corev1.VolumeMount) bool {
			return m.Name == volume && m.SubPath+m.SubPathExpr != ""
		})
	})
}
