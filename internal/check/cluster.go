package check

import (
	"context"
	"net"
	"net/netip"
	"slices"

	"github.com/sirupsen/logrus"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/internal/kube"
	"github.com/slipway-k8s/slipway/templates"
)

// A Cluster is the cluster to check, and the clients that reach it.
type Cluster struct {
	Config *config.Config
	// Image has BusyBox.
	Image string
	// KeptAddOns are the add-ons that the cluster had when it was adopted, and still has.
	KeptAddOns []templates.AddOn
	// HostProblems has the hosts that cannot be reached, or whose kubelet or containerd is stopped.
	HostProblems map[string]Problem
	// Offline names the edge nodes that do not answer, which is no fault.
	Offline    []string
	Parallel   int
	Log        logrus.FieldLogger
	API        API
	Namespaces Namespaces
	Hosts      Hosts
}

func (c Cluster) keeps(addOn templates.AddOn) bool { return slices.Contains(c.KeptAddOns, addOn) }

// API is what the checks need of [kube.Client].
type API interface {
	Apply(ctx context.Context, o templates.Object) error
	Remove(ctx context.Context, r templates.Ref, orphan bool) error
	Readiness(ctx context.Context, next ...templates.Object) (kube.Readiness, error)
	Pods(ctx context.Context, namespace string, options metav1.ListOptions) ([]corev1.Pod, error)
	WithWarnings(ctx context.Context, err error, pods []corev1.Pod) error
	Log(ctx context.Context, p kube.PodRef) (string, error)
	Run(ctx context.Context, p kube.PodRef, command []string) (string, error)
	ClusterIP(ctx context.Context, namespace, name string) (string, error)
	APIEndpoints(ctx context.Context) ([]netip.AddrPort, error)
	Compare(ctx context.Context, o templates.Object) (kube.Seen, error)
	BalancerAddresses(ctx context.Context) ([]string, error)
	DefaultStorageClass(ctx context.Context) (*storagev1.StorageClass, error)
	Volumes(ctx context.Context) ([]corev1.PersistentVolume, error)
}

// Namespaces is what a run needs of [kube.Client] to keep its namespace, and to delete it.
type Namespaces interface {
	Namespaces(ctx context.Context, selector string) ([]corev1.Namespace, error)
	AnnotateNamespace(ctx context.Context, name, key, value string) (active bool, err error)
	DeleteNamespace(ctx context.Context, name, resourceVersion string) error
}

// Hosts is what the checks ask of the hosts, mostly to find the cause of a failure.
type Hosts interface {
	// ProvideImage gives a host's containerd an image that its Docker has.
	ProvideImage(ctx context.Context, host, image string) error
	// Dial opens a TCP connection from a host.
	Dial(ctx context.Context, host, address string) (net.Conn, error)
	// Hears reports whether a neighbour of a host answers for an address.
	Hears(ctx context.Context, host, address string) (bool, error)
	// Devices returns, for each address, the device of the host that leads there.
	Devices(ctx context.Context, host string, addresses ...string) ([]Device, error)
	// LargestPacket is the size of the largest ping, up to mtu, that an IPv4 address answers. It is 0 if none is.
	LargestPacket(ctx context.Context, host, address string, mtu int) (int, error)
}

// A Device is a network interface of a host.
type Device struct {
	Name string
	MTU  int
}
