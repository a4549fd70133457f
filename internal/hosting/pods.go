package hosting

import (
	"encoding/json"
	"path"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/docker"
	"github.com/slipway-k8s/slipway/services"
	"github.com/slipway-k8s/slipway/templates"
)

const nobody = 65532

func restricted() *corev1.SecurityContext {
	return &corev1.SecurityContext{
		AllowPrivilegeEscalation: new(false), ReadOnlyRootFilesystem: new(true),
		Capabilities: &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}},
	}
}

func requests(cpu, memory string) corev1.ResourceRequirements {
	return corev1.ResourceRequirements{Requests: corev1.ResourceList{
		corev1.ResourceCPU: resource.MustParse(cpu), corev1.ResourceMemory: resource.MustParse(memory),
	}}
}

func probe(scheme corev1.URIScheme, port int, path string, period, failures int32) *corev1.Probe {
	return &corev1.Probe{
		ProbeHandler: corev1.ProbeHandler{HTTPGet: &corev1.HTTPGetAction{
			Scheme: scheme, Port: intstr.FromInt(port), Path: path,
		}},
		PeriodSeconds: period, TimeoutSeconds: 5, FailureThreshold: failures,
	}
}

// literal keeps the kubelet from expanding $(NAME) in the user's text.
func literal(text string) string {
	return strings.ReplaceAll(strings.ReplaceAll(text, "$", "$$"), "$"+services.PodName, services.PodName)
}

// containerOf runs a component, with its files in a volume of its name.
func containerOf(c services.Component) corev1.Container {
	podName := &corev1.EnvVarSource{FieldRef: &corev1.ObjectFieldSelector{APIVersion: "v1", FieldPath: "metadata.name"}}
	container := corev1.Container{
		Name: c.Spec.Name, Image: c.Spec.Image, SecurityContext: restricted(), Resources: requests("10m", "32Mi"),
		Env:          []corev1.EnvVar{{Name: "POD_NAME", ValueFrom: podName}},
		VolumeMounts: []corev1.VolumeMount{{Name: c.Spec.Name, MountPath: services.ConfigDir, ReadOnly: true}},
	}
	for _, word := range c.Spec.Command {
		container.Command = append(container.Command, literal(word))
	}
	for _, variable := range c.Spec.Env {
		name, value, _ := strings.Cut(variable, "=")
		container.Env = append(container.Env, corev1.EnvVar{Name: name, Value: literal(value)})
	}
	return container
}

// secretOf returns a Secret that holds files, and the volume that mounts the files at their paths.
func (p *Plane) secretOf(name, component string, files []docker.File) (templates.Object, corev1.Volume) {
	data, source := map[string][]byte{}, &corev1.SecretVolumeSource{SecretName: name, DefaultMode: new(int32(0o440))}
	for _, f := range files {
		data[path.Base(f.Path)] = []byte(f.Content)
		source.Items = append(source.Items, corev1.KeyToPath{
			Key: path.Base(f.Path), Path: strings.TrimPrefix(f.Path, services.ConfigDir+"/"),
		})
	}
	return object(corev1.Secret{TypeMeta: kind("v1", "Secret"), ObjectMeta: p.meta(name, component), Data: data}),
		corev1.Volume{Name: component, VolumeSource: corev1.VolumeSource{Secret: source}}
}

func emptyDir(name string) corev1.Volume {
	return corev1.Volume{Name: name, VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}}
}

// pod returns a spec with no permissions in the host cluster. The pod prefers a node without pods of the same workload.
func (p *Plane) pod(workload string) corev1.PodSpec {
	peers := corev1.PodAffinityTerm{
		TopologyKey: corev1.LabelHostname, LabelSelector: &metav1.LabelSelector{MatchLabels: labels(workload)},
	}
	spread := []corev1.WeightedPodAffinityTerm{{Weight: 100, PodAffinityTerm: peers}}
	spec := corev1.PodSpec{
		AutomountServiceAccountToken: new(false), EnableServiceLinks: new(false),
		NodeSelector: map[string]string{"kubernetes.io/os": "linux"},
		SecurityContext: &corev1.PodSecurityContext{
			RunAsNonRoot: new(true), RunAsUser: new(int64(nobody)), RunAsGroup: new(int64(nobody)),
			FSGroup:        new(int64(nobody)),
			SeccompProfile: &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault},
		},
		Affinity: &corev1.Affinity{PodAntiAffinity: &corev1.PodAntiAffinity{
			PreferredDuringSchedulingIgnoredDuringExecution: spread,
		}},
	}
	for _, name := range p.Config.Hosted.ImagePullSecrets {
		spec.ImagePullSecrets = append(spec.ImagePullSecrets, corev1.LocalObjectReference{Name: name})
	}
	return spec
}

func (p *Plane) template(w *Workload, spec corev1.PodSpec) corev1.PodTemplateSpec {
	w.Spec = sum(spec)
	made := map[string]map[string]string{}
	for _, c := range w.Components {
		made[c.Spec.Name] = c.Spec.AsCreated().Labels
	}
	encoded, _ := json.Marshal(made) // strings always encode
	return corev1.PodTemplateSpec{Spec: spec, ObjectMeta: metav1.ObjectMeta{
		Labels: labels(w.Components[0].Spec.Name),
		Annotations: map[string]string{
			clusterAnnotation: p.ID, specAnnotation: w.Spec, filesAnnotation: w.Files,
			containersAnnotation: string(encoded),
		},
	}}
}

// deployment runs components in one pod.
// Each Secret is named after its content, so an old pod keeps the files that its flags are for.
func (p *Plane) deployment(components ...services.Component) {
	name := components[0].Spec.Name
	w, spec := Workload{Components: components, Needs: []templates.Object{p.budget(name)}}, p.pod(name)
	for _, c := range components {
		secret, volume := p.secretOf(c.Spec.Name+"-"+sum(c.Files), c.Spec.Name, c.Files)
		w.Needs, w.Files = append(w.Needs, secret), sum(w.Files+secret.Name)
		spec.Containers, spec.Volumes = append(spec.Containers, containerOf(c)), append(spec.Volumes, volume)
	}
	main := &spec.Containers[0]
	scheme, port := corev1.URISchemeHTTPS, components[0].Ports[0]
	ready, live := "/healthz", "/healthz"
	main.Resources = requests("50m", "64Mi")
	deployment := appsv1.Deployment{TypeMeta: kind("apps/v1", "Deployment"), ObjectMeta: p.meta(name, name)}
	deployment.Spec = appsv1.DeploymentSpec{
		Replicas: new(int32(p.Config.Hosted.Replicas)), Selector: &metav1.LabelSelector{MatchLabels: labels(name)},
		RevisionHistoryLimit: new(int32(0)),
		Strategy: appsv1.DeploymentStrategy{RollingUpdate: &appsv1.RollingUpdateDeployment{
			MaxUnavailable: new(intstr.FromInt(0)), MaxSurge: new(intstr.FromInt(1)),
		}},
	}
	if name == services.APIServer {
		scheme, port, ready, live = corev1.URISchemeHTTP, config.HostedHealthPort, "/readyz", "/livez?exclude=etcd"
		p.joinTunnel(&spec)
		deployment.Spec.MinReadySeconds = 5 // time for the Konnectivity agents to find the new pod
	}
	main.StartupProbe = probe(scheme, port, live, 1, 600)
	main.ReadinessProbe = probe(scheme, port, ready, 2, 3)
	main.LivenessProbe = probe(scheme, port, live, 10, 8)
	deployment.Spec.Template = p.template(&w, spec)
	deployment.Spec.Template.Annotations[versionAnnotation] = p.Version.String()
	w.Object = object(deployment)
	p.Workloads[name] = w
}

// joinTunnel connects the API server's container and the proxy's to Konnectivity's container.
func (p *Plane) joinTunnel(spec *corev1.PodSpec) {
	api, tunnel, proxy := &spec.Containers[0], &spec.Containers[1], &spec.Containers[2]
	socket := corev1.VolumeMount{Name: "socket", MountPath: services.TunnelDir}
	spec.Volumes = append(spec.Volumes, emptyDir(socket.Name))
	api.VolumeMounts = append(api.VolumeMounts, socket)
	tunnel.VolumeMounts = append(tunnel.VolumeMounts, socket)
	proxy.VolumeMounts = append(proxy.VolumeMounts, socket)
	proxy.Ports = []corev1.ContainerPort{{
		Name: tunnelDoorPort, Protocol: corev1.ProtocolTCP, ContainerPort: int32(services.TunnelDoorPort(p.Config)),
	}}
	api.Ports = []corev1.ContainerPort{{
		Name: apiPort, Protocol: corev1.ProtocolTCP, ContainerPort: int32(p.Endpoint.APIPort),
	}}
	tunnel.Ports = []corev1.ContainerPort{{
		Name: tunnelPort, Protocol: corev1.ProtocolTCP, ContainerPort: int32(p.Config.Konnectivity.Port),
	}}
	// The API server keeps serving for a while after it is told to stop.
	tunnel.Lifecycle = &corev1.Lifecycle{PreStop: &corev1.LifecycleHandler{Sleep: &corev1.SleepAction{Seconds: 6}}}
	tunnel.LivenessProbe = probe(corev1.URISchemeHTTP, p.Config.Konnectivity.LocalPort, "/healthz", 10, 8)
	// The kube-apiserver binary has this file capability, and cannot start without it.
	api.SecurityContext.Capabilities.Add = []corev1.Capability{"NET_BIND_SERVICE"}
	api.Resources = requests("100m", "384Mi")
}
