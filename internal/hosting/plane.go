// Package hosting describes the objects that run a hosted control plane in its host cluster.
// Its client observes those objects, and runs scripts in their pods.
package hosting

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"io"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/docker"
	"github.com/slipway-k8s/slipway/services"
	"github.com/slipway-k8s/slipway/templates"
)

const (
	nameLabel    = "app.kubernetes.io/name"
	managerLabel = "app.kubernetes.io/managed-by"
	ours         = managerLabel + "=slipway"
	stateSecret  = "slipway-state"

	// These annotations say which cluster a pod belongs to, and what the pod was made from.
	clusterAnnotation    = "slipway-k8s.github.io/cluster"
	versionAnnotation    = "slipway-k8s.github.io/version"
	specAnnotation       = "slipway-k8s.github.io/spec"
	filesAnnotation      = "slipway-k8s.github.io/files"
	containersAnnotation = "slipway-k8s.github.io/containers"
)

// Deployments names the workloads other than etcd, the API server first.
func Deployments() []string {
	return []string{services.APIServer, services.ControllerManager, services.Scheduler}
}

// A Plane is a hosted control plane as it should be.
type Plane struct {
	services.Cluster
	Services  []templates.Object
	Workloads map[string]Workload
	etcd      appsv1.StatefulSet
}

// A Workload is one Deployment, or the StatefulSet.
type Workload struct {
	Components []services.Component
	// Needs are its Secrets and its disruption budget.
	Needs  []templates.Object
	Object templates.Object
	// Spec and Files are hashes of what its pods are made from.
	Spec, Files string
}

// Differences names the flags, images and files in which a pod is out of date, as far as its annotations show.
func (w Workload) Differences(pod Pod) (names []string) {
	if pod.Spec == w.Spec && pod.Files == w.Files {
		return nil
	} else if pod.Spec == w.Spec {
		return []string{"keys"}
	}
	for _, c := range w.Components {
		names = append(names, c.Spec.Differences(pod.Containers[c.Spec.Name])...)
	}
	if names == nil {
		return []string{"the pod's keys or settings"}
	}
	return names
}

// Describe returns the objects of a cluster's control plane.
func Describe(c services.Cluster) (*Plane, error) {
	all, err := c.Hosted()
	if err != nil {
		return nil, err
	}
	component := map[string]services.Component{}
	for _, one := range all {
		component[one.Spec.Name] = one
	}
	p := &Plane{Cluster: c, Workloads: map[string]Workload{}}
	p.Services = []templates.Object{p.apiService(), p.etcdService()}
	members := []services.Component{component[services.Etcd]}
	if schedule, scheduled := component[services.Snapshots]; scheduled {
		members = append(members, schedule)
	}
	p.statefulSet(members)
	p.deployment(component[services.APIServer], component[services.TunnelServer], component[services.APIProxy])
	p.deployment(component[services.ControllerManager])
	p.deployment(component[services.Scheduler])
	return p, nil
}

// Objects lists every object except the state's Secret.
func (p *Plane) Objects() []templates.Object {
	all := slices.Clone(p.Services)
	for _, name := range append(Deployments(), services.Etcd) {
		all = append(append(all, p.Workloads[name].Needs...), p.Workloads[name].Object)
	}
	return all
}

// Persistent reports whether a member is sure to find its data in its next pod.
func (p *Plane) Persistent() bool { return p.Config.Hosted.Etcd.Storage.Type == config.PVC }

func labels(workload string) map[string]string {
	return map[string]string{nameLabel: workload, managerLabel: "slipway"}
}

func (p *Plane) meta(name, workload string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: p.Config.Hosted.Namespace, Name: name, Labels: labels(workload)}
}

func kind(apiVersion, name string) metav1.TypeMeta {
	return metav1.TypeMeta{APIVersion: apiVersion, Kind: name}
}

func object[T any](typed T) templates.Object {
	encoded, _ := json.Marshal(typed) // Kubernetes' types always encode
	var head metav1.PartialObjectMetadata
	_ = json.Unmarshal(encoded, &head)
	return templates.Object{
		Ref:  templates.Ref{APIVersion: head.APIVersion, Kind: head.Kind, Namespace: head.Namespace, Name: head.Name},
		JSON: encoded,
	}
}

func sum[T any](value T) string {
	encoded, _ := json.Marshal(value)
	return docker.Sum(string(encoded))[:12]
}

// The pods' ports go by name, since with NodePort the API server's own is not known until the Service is there.
const apiPort, tunnelPort, tunnelDoorPort = "https", "konnectivity", "tunnel-door"

func (p *Plane) apiService() templates.Object {
	port := func(name string, number int) corev1.ServicePort {
		return corev1.ServicePort{
			Name: name, Protocol: corev1.ProtocolTCP, Port: int32(number), TargetPort: intstr.FromString(name),
		}
	}
	service := corev1.Service{
		TypeMeta: kind("v1", "Service"), ObjectMeta: p.meta(services.APIServer, services.APIServer),
	}
	service.Spec = corev1.ServiceSpec{
		Type: corev1.ServiceType(p.Config.Hosted.ServiceType), Selector: labels(services.APIServer),
		Ports: []corev1.ServicePort{port(apiPort, services.APIPort), port(tunnelPort, p.Config.Konnectivity.Port)},
	}
	return object(service)
}

// etcdService publishes addresses that are not ready, because members must find each other before any is ready.
func (p *Plane) etcdService() templates.Object {
	service := corev1.Service{TypeMeta: kind("v1", "Service"), ObjectMeta: p.meta(services.Etcd, services.Etcd)}
	service.Spec = corev1.ServiceSpec{
		ClusterIP: corev1.ClusterIPNone, PublishNotReadyAddresses: true, Selector: labels(services.Etcd),
		Ports: []corev1.ServicePort{{
			Name: "client", Protocol: corev1.ProtocolTCP, Port: services.EtcdPort,
			TargetPort: intstr.FromInt(services.EtcdPort),
		}},
	}
	return object(service)
}

func (p *Plane) budget(workload string) templates.Object {
	return object(policyv1.PodDisruptionBudget{
		TypeMeta:   kind("policy/v1", "PodDisruptionBudget"),
		ObjectMeta: p.meta(workload, workload),
		Spec: policyv1.PodDisruptionBudgetSpec{
			MaxUnavailable: new(intstr.FromInt(1)), Selector: &metav1.LabelSelector{MatchLabels: labels(workload)},
		},
	})
}

// State returns the Secret with the host cluster's copy of the state.
// The state is compressed, since a Secret holds one MiB.
func (p *Plane) State(encoded string) templates.Object {
	var packed bytes.Buffer
	writer := gzip.NewWriter(&packed)
	_, _ = io.WriteString(writer, encoded) // a Buffer takes every write
	_ = writer.Close()
	meta := p.meta(stateSecret, "state")
	meta.Annotations = map[string]string{clusterAnnotation: p.ID}
	return object(corev1.Secret{
		TypeMeta: kind("v1", "Secret"), ObjectMeta: meta, Data: map[string][]byte{stateKey: packed.Bytes()},
	})
}

const stateKey = "state.json.gz"
