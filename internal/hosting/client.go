package hosting

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/docker"
	"github.com/slipway-k8s/slipway/internal/fence"
	"github.com/slipway-k8s/slipway/internal/kube"
	"github.com/slipway-k8s/slipway/internal/poll"
	"github.com/slipway-k8s/slipway/services"
	"github.com/slipway-k8s/slipway/templates"
)

// A Client works in one namespace of a host cluster.
type Client struct {
	*kube.Client
	settings config.Hosted
	// exec runs a command in a pod. Tests replace it with a stand-in.
	exec func(context.Context, kube.PodRef, corev1.PodExecOptions, io.Reader, io.Writer) error
}

// Open reads the host cluster's kubeconfig. It does not connect yet.
func Open(settings config.Hosted, guard *fence.Fence) (*Client, error) {
	if rest, inHome := strings.CutPrefix(settings.Kubeconfig, "~/"); inHome {
		home, _ := os.UserHomeDir() // without a home folder, the file is reported as missing
		settings.Kubeconfig = filepath.Join(home, rest)
	}
	api, err := kube.Open(settings.Kubeconfig, settings.Context, guard)
	if err != nil {
		return nil, fmt.Errorf("%w\ncorrect hosted.kubeconfig or hosted.context", err)
	}
	return &Client{Client: api, settings: settings, exec: api.Exec}, nil
}

func (c *Client) ref(apiVersion, kind, name string) templates.Ref {
	return templates.Ref{APIVersion: apiVersion, Kind: kind, Namespace: c.settings.Namespace, Name: name}
}

func (c *Client) pod(name string) kube.PodRef {
	return kube.PodRef{Namespace: c.settings.Namespace, Name: name}
}

// LockNamespace creates the namespace if it is missing, and takes the lock there.
func (c *Client) LockNamespace(ctx context.Context, holder string) (*kube.Lock, error) {
	namespace := object(corev1.Namespace{
		TypeMeta: kind("v1", "Namespace"), ObjectMeta: metav1.ObjectMeta{Name: c.settings.Namespace},
	})
	// A user who may not read the Namespace object may still have permissions in the namespace.
	if found, err := kube.Read[corev1.Namespace](ctx, c.Client, namespace.Ref); found == nil && err == nil {
		if err := c.Apply(ctx, namespace); err != nil {
			return nil, fmt.Errorf("create the namespace %s: %w", namespace.Name, err)
		}
	}
	return c.Lock(ctx, namespace.Name, holder)
}

// A Status is what was observed in the namespace. It is zero for a cluster that is not hosted.
type Status struct {
	Namespace string
	ClusterID string // empty if the namespace holds no cluster
	State     []byte // nil if it has no copy
	Endpoint  services.Endpoint
	Pods      []Pod
	// Secrets are the components' Secrets.
	Secrets []templates.Ref
	// Schedules has each member's snapshot schedule, by pod, once the schedules have been read.
	Schedules map[string]Schedule
	// Objects says how each object of a [Plane] differs from the live object, by Key, once they have been compared.
	Objects map[string]kube.Seen
}

// A Pod is one of the control plane's pods.
type Pod struct {
	Name, Workload string
	Spec, Files    string // as in [Workload]
	Version        string // of Kubernetes; empty for etcd
	// Containers describes the pod's containers in the same form as a host's containers.
	Containers map[string]docker.Container
	Trouble    string // empty if it is ready
	// For an etcd pod: Helper is set if scripts can run in the pod, and Empty if the pod is known to have no data.
	Helper, Empty bool
}

func describePod(pod corev1.Pod) Pod {
	notes := pod.Annotations
	p := Pod{
		Name: pod.Name, Workload: pod.Labels[nameLabel], Spec: notes[specAnnotation], Files: notes[filesAnnotation],
		Version: notes[versionAnnotation], Helper: runs(pod, helper),
	}
	var made map[string]map[string]string
	_ = json.Unmarshal([]byte(notes[containersAnnotation]), &made) // if this fails, every part counts as changed
	p.Containers = map[string]docker.Container{}
	for name, labels := range made {
		p.Containers[name] = docker.Container{Name: name, Labels: labels}
	}
	if !kube.Serves(pod) {
		p.Trouble = cmp.Or(kube.PodTrouble(pod), "pod "+pod.Name+" is terminating")
	}
	return p
}

func runs(pod corev1.Pod, container string) bool {
	running := func(c corev1.ContainerStatus) bool { return c.Name == container && c.State.Running != nil }
	return pod.DeletionTimestamp == nil && slices.ContainsFunc(pod.Status.ContainerStatuses, running)
}

// Pod returns the pod with the given name, or the zero Pod.
func (s Status) Pod(name string) Pod {
	if i := slices.IndexFunc(s.Pods, func(p Pod) bool { return p.Name == name }); i >= 0 {
		return s.Pods[i]
	}
	return Pod{}
}

// PodsOf returns the pods of one workload.
func (s Status) PodsOf(workload string) []Pod {
	return slices.DeleteFunc(slices.Clone(s.Pods), func(p Pod) bool { return p.Workload != workload })
}

// AwaitsAddress is true of a hosted control plane whose Service has no address yet.
func (s Status) AwaitsAddress() bool { return s.Namespace != "" && s.Endpoint.Address == "" }

// PodsWithShell names the pods whose snapshots can be reached.
func (s Status) PodsWithShell() (names []string) {
	for _, p := range s.Pods {
		if p.Helper {
			names = append(names, p.Name)
		}
	}
	return names
}

// PodsOf lists the pods of a workload.
func (c *Client) PodsOf(ctx context.Context, workload string) ([]corev1.Pod, error) {
	return c.Pods(ctx, c.settings.Namespace, metav1.ListOptions{LabelSelector: ours + "," + nameLabel + "=" + workload})
}

// Observe reads the namespace, and changes nothing. It keeps the previous endpoint, was, while that is still valid.
func (c *Client) Observe(ctx context.Context, was services.Endpoint) (s Status, err error) {
	defer func() {
		if err != nil {
			err = fmt.Errorf("read the namespace %s of the host cluster: %w", c.settings.Namespace, err)
		}
	}()
	s.Namespace = c.settings.Namespace
	stored, err := kube.Read[corev1.Secret](ctx, c.Client, c.ref("v1", "Secret", stateSecret))
	if stored != nil && err == nil {
		s.ClusterID, s.State = stored.Annotations[clusterAnnotation], decompress(stored.Data[stateKey])
	}
	if err != nil {
		return s, err
	}
	pods, err := c.Pods(ctx, c.settings.Namespace, metav1.ListOptions{LabelSelector: ours})
	if err != nil {
		return s, err
	}
	for _, pod := range slices.DeleteFunc(pods, kube.Ended) {
		p := describePod(pod)
		if p.Helper && p.Trouble != "" {
			has, err := c.HasData(ctx, p.Name)
			p.Empty = !has && err == nil
		}
		s.Pods, s.ClusterID = append(s.Pods, p), cmp.Or(s.ClusterID, pod.Annotations[clusterAnnotation])
	}
	if s.Secrets, err = c.List(ctx, c.ref("v1", "Secret", ""), ours+","+nameLabel+"!=state"); err != nil {
		return s, err
	}
	if s.Endpoint, err = c.Endpoint(ctx, was); errors.Is(err, ErrNoAddress) || errors.Is(err, ErrOnlyName) {
		err = nil
	}
	return s, err
}

// decompress decompresses as much of the state as it can. The state's decoder reports any damage.
func decompress(packed []byte) []byte {
	reader, err := gzip.NewReader(bytes.NewReader(packed))
	if err != nil {
		return []byte{}
	}
	text, _ := io.ReadAll(reader)
	return text
}

// Claims lists the members' PersistentVolumeClaims.
func (c *Client) Claims(ctx context.Context) ([]templates.Ref, error) {
	return c.List(ctx, c.ref("v1", "PersistentVolumeClaim", ""), ours)
}

// OtherObjects lists the objects that are neither workloads nor volumes. With withState, the state's Secret comes last.
func (c *Client) OtherObjects(ctx context.Context, withState bool) (all []templates.Ref, err error) {
	for _, kind := range []templates.Ref{
		c.ref("v1", "Service", ""), c.ref("policy/v1", "PodDisruptionBudget", ""), c.ref("v1", "Secret", ""),
	} {
		found, err := c.List(ctx, kind, ours+","+nameLabel+"!=state")
		if err != nil {
			return nil, err
		}
		all = append(all, found...)
	}
	if withState {
		all = append(all, c.ref("v1", "Secret", stateSecret))
	}
	return all, nil
}

// Stop deletes a workload, and waits until its pods have ended.
func (c *Client) Stop(ctx context.Context, workload string) error {
	ref := c.ref("apps/v1", "Deployment", workload)
	if workload == services.Etcd {
		ref.Kind = "StatefulSet"
	}
	if live, err := kube.Read[metav1.PartialObjectMetadata](ctx, c.Client, ref); err != nil {
		return err
	} else if live != nil && live.Labels[managerLabel] == "slipway" {
		if err := c.Remove(ctx, ref, false); err != nil {
			return err
		}
	}
	return poll.Until(ctx, podTimeout, func(ctx context.Context) error {
		pods, err := c.PodsOf(ctx, workload)
		if len(pods) > 0 {
			return poll.NotYet(fmt.Errorf("the pod %s is still terminating", pods[0].Name))
		}
		return err
	})
}
