package check

import (
	"context"
	_ "embed"
	"encoding/json"
	"fmt"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/slipway-k8s/slipway/templates"
)

//go:embed scripts/serve.sh
var serveScript string

const (
	// Each pod serves the same files on both ports. The policy denies the second port.
	webPort, guardedPort = 8080, 8081
	// largeBytes fills packets of any MTU.
	largeBytes = 256 << 10

	serviceName = "web"
	servicePort = 80
	// podLabel has the pod's name.
	podLabel = "slipway-k8s.github.io/pod"
	nobody   = 65534

	scratchDir = "/scratch"
)

// An object is a Kubernetes object whose kind is set.
type object interface {
	metav1.Object
	runtime.Object
}

func apply(ctx context.Context, api API, o object) error {
	version, kind := o.GetObjectKind().GroupVersionKind().ToAPIVersionAndKind()
	ref := templates.Ref{APIVersion: version, Kind: kind, Namespace: o.GetNamespace(), Name: o.GetName()}
	encoded, err := json.Marshal(o)
	if err == nil {
		err = api.Apply(ctx, templates.Object{Ref: ref, JSON: encoded})
	}
	if err != nil {
		return fmt.Errorf("create %s: %w", ref, err)
	}
	return nil
}

func coreKind(kind string) metav1.TypeMeta { return metav1.TypeMeta{APIVersion: "v1", Kind: kind} }

func networkingKind(kind string) metav1.TypeMeta {
	return metav1.TypeMeta{APIVersion: networkingv1.SchemeGroupVersion.String(), Kind: kind}
}

func namespaceObject(name string) *corev1.Namespace {
	labels := map[string]string{ownerLabel: name, "pod-security.kubernetes.io/enforce": "restricted"}
	return &corev1.Namespace{TypeMeta: coreKind("Namespace"), ObjectMeta: metav1.ObjectMeta{Name: name, Labels: labels}}
}

// scriptPod runs a script once, with an emptyDir at scratchDir. It meets the Pod Security level restricted.
func scriptPod(r *run, name, script string, args ...string) *corev1.Pod {
	container := corev1.Container{
		Name: "main", Image: r.Image, ImagePullPolicy: corev1.PullIfNotPresent,
		Command:                  append([]string{"/bin/sh", "-c", script, "sh"}, args...),
		TerminationMessagePolicy: corev1.TerminationMessageFallbackToLogsOnError,
		SecurityContext: &corev1.SecurityContext{
			AllowPrivilegeEscalation: new(false), ReadOnlyRootFilesystem: new(true),
			Capabilities: &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}},
		},
	}
	p := &corev1.Pod{
		TypeMeta:   coreKind("Pod"),
		ObjectMeta: metav1.ObjectMeta{Namespace: r.namespace, Name: name, Labels: map[string]string{podLabel: name}},
		Spec: corev1.PodSpec{
			Containers: []corev1.Container{container}, RestartPolicy: corev1.RestartPolicyNever,
			ActiveDeadlineSeconds: new(int64(r.lifetime().Seconds())),
			// So that a node that goes down does not hold up the deletion of the namespace.
			TerminationGracePeriodSeconds: new(int64(0)),
			AutomountServiceAccountToken:  new(false), EnableServiceLinks: new(false),
			SecurityContext: &corev1.PodSecurityContext{
				RunAsNonRoot: new(true), RunAsUser: new(int64(nobody)), RunAsGroup: new(int64(nobody)),
				FSGroup:        new(int64(nobody)),
				SeccompProfile: &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault},
			},
		},
	}
	mount(p, "scratch", scratchDir, corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}})
	return p
}

func mount(p *corev1.Pod, name, path string, source corev1.VolumeSource) {
	p.Spec.Volumes = append(p.Spec.Volumes, corev1.Volume{Name: name, VolumeSource: source})
	container := &p.Spec.Containers[0]
	container.VolumeMounts = append(container.VolumeMounts, corev1.VolumeMount{Name: name, MountPath: path})
}

func tolerateAll() []corev1.Toleration {
	return []corev1.Toleration{{Operator: corev1.TolerationOpExists}}
}

// serverPod names its node itself, so that the scheduler evicts no other pod to make room for it.
func serverPod(r *run, p *pod) *corev1.Pod {
	server := scriptPod(r, p.name, serveScript, scratchDir, p.greeting, strconv.Itoa(largeBytes),
		strconv.Itoa(int(r.lifetime().Seconds())), strconv.Itoa(webPort), strconv.Itoa(guardedPort))
	server.Spec.NodeName, server.Spec.Tolerations = p.node.Name, tolerateAll()
	return server
}

func serviceObject(namespace, backend string) *corev1.Service {
	return &corev1.Service{
		TypeMeta: coreKind("Service"), ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: serviceName},
		Spec: corev1.ServiceSpec{
			Selector: map[string]string{podLabel: backend},
			Ports:    []corev1.ServicePort{{Port: servicePort, TargetPort: intstr.FromInt(webPort)}},
		},
	}
}

// ingressHost is a name that no real Ingress can have.
func ingressHost(namespace string) string { return namespace + ".invalid" }

// ingressObject has the class that users' Ingresses get by default.
func ingressObject(namespace string) *networkingv1.Ingress {
	service := &networkingv1.IngressServiceBackend{
		Name: serviceName, Port: networkingv1.ServiceBackendPort{Number: servicePort},
	}
	path := networkingv1.HTTPIngressPath{
		Path: "/", PathType: new(networkingv1.PathTypePrefix), Backend: networkingv1.IngressBackend{Service: service},
	}
	rule := networkingv1.IngressRule{Host: ingressHost(namespace)}
	rule.HTTP = &networkingv1.HTTPIngressRuleValue{Paths: []networkingv1.HTTPIngressPath{path}}
	return &networkingv1.Ingress{
		TypeMeta: networkingKind("Ingress"), ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: serviceName},
		Spec: networkingv1.IngressSpec{IngressClassName: new("nginx"), Rules: []networkingv1.IngressRule{rule}},
	}
}

// policyObject lets connections in only on webPort.
func policyObject(namespace string) *networkingv1.NetworkPolicy {
	allowed := networkingv1.NetworkPolicyPort{Protocol: new(corev1.ProtocolTCP), Port: new(intstr.FromInt(webPort))}
	return &networkingv1.NetworkPolicy{
		TypeMeta:   networkingKind("NetworkPolicy"),
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: "one-port"},
		Spec: networkingv1.NetworkPolicySpec{
			PolicyTypes: []networkingv1.PolicyType{networkingv1.PolicyTypeIngress},
			Ingress:     []networkingv1.NetworkPolicyIngressRule{{Ports: []networkingv1.NetworkPolicyPort{allowed}}},
		},
	}
}
