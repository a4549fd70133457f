package hosting

import (
	_ "embed"
	"maps"
	"math"
	"path"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/docker"
	"github.com/slipway-k8s/slipway/services"
	"github.com/slipway-k8s/slipway/templates"
)

//go:embed scripts/member.sh
var memberScript string

const (
	// helper is the idle container beside each member, through which scripts reach its volume.
	helper = "helper"
	// toolsDir lasts as long as the pod. It has a shell for etcd's image, and what a run tells member.sh.
	toolsDir = services.PodToolsDir
	filesSum = services.ConfigDir + "/sum"
)

// statefulSet describes etcd's StatefulSet. It uses OnDelete, because only a run knows when etcd can lose a pod.
// The components are etcd, and then the schedule of snapshots if there is one.
func (p *Plane) statefulSet(components []services.Component) {
	settings, spec := p.Config.Hosted.Etcd, p.pod(services.Etcd)
	var files []docker.File
	for _, c := range components {
		files = append(files, c.Files...)
	}
	w := Workload{Components: components, Files: sum(files)}
	// This Secret keeps its name, so that a member takes new keys in the pod that has its data.
	secret, volume := p.secretOf(services.Etcd, services.Etcd,
		append(files, docker.File{Path: filesSum, Content: w.Files}))
	w.Needs = []templates.Object{p.budget(services.Etcd), secret}
	spec.Volumes, spec.ShareProcessNamespace = []corev1.Volume{volume, emptyDir("tools")}, new(true)
	spec.InitContainers, spec.Containers = p.memberContainers(components[0])
	if len(components) > 1 {
		addSchedule(&spec, components[1])
	}
	maps.Copy(spec.NodeSelector, settings.NodeSelector)
	p.etcd = appsv1.StatefulSet{
		TypeMeta:   kind("apps/v1", "StatefulSet"),
		ObjectMeta: p.meta(services.Etcd, services.Etcd),
		Spec: appsv1.StatefulSetSpec{
			ServiceName:         services.Etcd,
			Selector:            &metav1.LabelSelector{MatchLabels: labels(services.Etcd)},
			PodManagementPolicy: appsv1.ParallelPodManagement,
			UpdateStrategy:      appsv1.StatefulSetUpdateStrategy{Type: appsv1.OnDeleteStatefulSetStrategyType},
		},
	}
	switch storage := settings.Storage; storage.Type {
	case config.EmptyDir:
		spec.Volumes = append(spec.Volumes, emptyDir("data"))
	case config.HostPath:
		source := &corev1.HostPathVolumeSource{
			Path: path.Join(storage.Path, p.Config.Hosted.Namespace), Type: new(corev1.HostPathDirectoryOrCreate),
		}
		spec.Volumes = append(spec.Volumes, corev1.Volume{
			Name: "data", VolumeSource: corev1.VolumeSource{HostPath: source},
		})
		// The kubelet creates a hostPath folder for root, and does not apply fsGroup to it.
		spec.SecurityContext.RunAsNonRoot, spec.SecurityContext.RunAsUser = nil, new(int64(0))
	default:
		claim := corev1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{Name: "data"}}
		claim.Spec.AccessModes = []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce}
		claim.Spec.Resources.Requests = corev1.ResourceList{corev1.ResourceStorage: resource.MustParse(storage.Size)}
		if storage.Class != "" {
			claim.Spec.StorageClassName = &storage.Class
		}
		p.etcd.Spec.VolumeClaimTemplates = []corev1.PersistentVolumeClaim{claim}
	}
	p.etcd.Spec.Template = p.template(&w, spec)
	w.Object = p.Members(settings.Replicas)
	p.Workloads[services.Etcd] = w
}

// Members returns the StatefulSet with n pods.
func (p *Plane) Members(n int) templates.Object {
	set := p.etcd
	set.Spec.Replicas = new(int32(n))
	return object(set)
}

func (p *Plane) memberContainers(c services.Component) (first, running []corev1.Container) {
	member, tools := containerOf(c), corev1.VolumeMount{Name: "tools", MountPath: toolsDir}
	member.VolumeMounts = append(member.VolumeMounts, tools,
		corev1.VolumeMount{Name: "data", MountPath: config.EtcdMount, SubPathExpr: services.PodName + "/data"})
	env := []corev1.EnvVar{
		{Name: "TOOLS", Value: toolsDir}, {Name: "DATA", Value: config.EtcdMount}, {Name: "CLUSTER_ID", Value: p.ID},
	}
	helperContainer := corev1.Container{
		Name: helper, Image: p.Config.Images(p.Version).Helper, Command: docker.HelperSpec("").Command,
		SecurityContext: restricted(), Resources: requests("1m", "8Mi"),
		Env: append(env, member.Env[0]), VolumeMounts: append(slices.Clone(member.VolumeMounts),
			corev1.VolumeMount{
				Name: "data", MountPath: services.SnapshotDir, SubPathExpr: services.PodName + "/snapshots",
			},
			corev1.VolumeMount{
				Name: "data", MountPath: services.ScheduleDir, SubPathExpr: services.PodName + "/schedule",
			}),
	}
	member.Command = append([]string{toolsDir + "/busybox", "sh", "-c", literal(memberScript), "sh"}, member.Command...)
	member.Env, member.Resources = append(member.Env, env...), requests("50m", "128Mi")
	const alive = "/health?serializable=true&exclude=NOSPACE"
	// A member without data may wait any length of time for a run to start it.
	member.StartupProbe = probe(corev1.URISchemeHTTP, services.EtcdMetricsPort, alive, 2, math.MaxInt32)
	member.ReadinessProbe = probe(corev1.URISchemeHTTP, services.EtcdMetricsPort, "/health?exclude=NOSPACE", 2, 3)
	member.LivenessProbe = probe(corev1.URISchemeHTTP, services.EtcdMetricsPort, alive, 30, 10)
	return []corev1.Container{{
		Name: "tools", Image: helperContainer.Image, Command: []string{"/bin/cp", "/bin/busybox", toolsDir},
		SecurityContext: restricted(), Resources: helperContainer.Resources,
		VolumeMounts: []corev1.VolumeMount{tools},
	}}, []corev1.Container{member, helperContainer}
}
