package config

import (
	"net/netip"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/validation"
)

// Hosted is a control plane that runs as workloads in another cluster, the host cluster.
type Hosted struct {
	Kubeconfig       string     `json:"kubeconfig" doc:"Kubeconfig of the host cluster. Default: the kubeconfig that kubectl uses."`
	Context          string     `json:"context" doc:"Context in that kubeconfig. Default: the current context."`
	Namespace        string     `json:"namespace" doc:"Namespace in the host cluster, for this cluster only. Slipway creates it if it is missing. Required."`
	Replicas         int        `json:"replicas" default:"2" doc:"Number of replicas of the API server, the controller manager and the scheduler."`
	ImagePullSecrets []string   `json:"image_pull_secrets" doc:"Names of image pull Secrets in that namespace."`
	ServiceType      string     `json:"service_type" default:"LoadBalancer" doc:"Type of the API server's Service: LoadBalancer or NodePort."`
	AdvertiseAddress string     `json:"advertise_address" doc:"The IP address at which workers and pods reach that Service. Default: the address of the load balancer, or of a node of the host cluster."`
	Etcd             HostedEtcd `json:"etcd" doc:"The etcd StatefulSet."`
}

// HostedEtcd is the members of a hosted etcd.
type HostedEtcd struct {
	Replicas     int               `json:"replicas" default:"3" doc:"Number of etcd members."`
	NodeSelector map[string]string `json:"node_selector" doc:"Labels that a node of the host cluster must have to run a member."`
	Storage      Storage           `json:"storage" doc:"Where each member keeps its data and snapshots. It cannot be changed later."`
}

// Storage is a member's volume.
type Storage struct {
	Type  string `json:"type" default:"pvc" doc:"pvc, hostPath or emptyDir."`
	Class string `json:"class" doc:"For pvc, the storage class. Default: the host cluster's default class."`
	Size  string `json:"size" default:"8Gi" doc:"For pvc, the size of each volume."`
	Path  string `json:"path" default:"/var/lib/slipway-hosted" doc:"For hostPath, the folder under which each member gets NAMESPACE/POD."`
}

// The types of [Storage].
const (
	PVC      = "pvc"
	HostPath = "hostPath"
	EmptyDir = "emptyDir"
)

// NodePort is the service_type that needs no load balancer.
const NodePort = "NodePort"

// HostedHealthPort is where a hosted API server's pod answers its kubelet's probes.
const HostedHealthPort = 8081

func (s Storage) String() string {
	switch s.Type {
	case PVC:
		return strings.TrimSpace(PVC + " " + s.Size + " " + s.Class)
	case HostPath:
		return HostPath + " " + s.Path
	case EmptyDir:
		return EmptyDir
	}
	return ""
}

func isReachableIP(text string) bool {
	ip, err := netip.ParseAddr(text)
	return err == nil && ip.IsGlobalUnicast() && ip.Zone() == ""
}

func (c *Config) validateHosted(r *report) {
	h := c.Hosted
	if h == nil {
		return
	}
	if len(validation.IsDNS1123Label(h.Namespace)) > 0 {
		r.errorf("hosted.namespace", "%q is not a valid namespace name: each cluster needs one of its own", h.Namespace)
	}
	oneOf(r, "hosted.service_type", h.ServiceType, "LoadBalancer", NodePort)
	if h.AdvertiseAddress != "" && !isReachableIP(h.AdvertiseAddress) {
		r.errorf("hosted.advertise_address",
			"%q is not an IP address that other hosts can reach; a name goes in api_endpoint", h.AdvertiseAddress)
	}
	for key, n := range map[string]int{"hosted.replicas": h.Replicas, "hosted.etcd.replicas": h.Etcd.Replicas} {
		if n < 1 || n > 9 {
			r.errorf(key, "%d is out of range: use 1 to 9", n)
		}
	}
	for i, name := range h.ImagePullSecrets {
		if !isDomain(name) {
			r.errorf(item("hosted.image_pull_secrets", i), "%q is not a valid Secret name", name)
		}
	}
	for i, n := range c.Nodes {
		if n.Is(Etcd) || n.Is(ControlPlane) {
			r.errorf(item("nodes", i)+".role", "the control plane is hosted, so a node can only be a worker")
		}
	}
	h.Etcd.validate(r)
	c.validateHostedServices(r)
}

func (e HostedEtcd) validate(r *report) {
	const at = "hosted.etcd."
	if e.Replicas > 0 && e.Replicas%2 == 0 {
		r.advisef(at+"replicas", "%d members survive no more failures than %d would: use an odd number", e.Replicas,
			e.Replicas-1)
	}
	for key, value := range e.NodeSelector {
		validateLabel(r, at+"node_selector."+key, key, value)
	}
	oneOf(r, at+"storage.type", e.Storage.Type, PVC, HostPath, EmptyDir)
	if size, err := resource.ParseQuantity(e.Storage.Size); err != nil || size.Sign() <= 0 {
		r.errorf(at+"storage.size", "%q is not a size, such as 8Gi", e.Storage.Size)
	}
	validateOwnFolder(r, at+"storage.path", e.Storage.Path)
	if e.Storage.Type == EmptyDir {
		r.advisef(at+"storage.type",
			"with emptyDir, a member's data is lost when its pod is deleted, "+
				"and the cluster is lost if that happens to most members: use emptyDir only for tests")
	} else if e.Storage.Type == HostPath && e.NodeSelector["kubernetes.io/hostname"] == "" {
		r.advisef(at+"storage.type",
			"with hostPath, a member whose pod moves to another node leaves its data behind: "+
				"prefer pvc, with local volumes")
	}
}

// validateHostedServices refuses the settings that need a host under the component.
func (c *Config) validateHostedServices(r *report) {
	const at = "services.etcd."
	e := c.Services.Etcd
	for _, s := range c.Services.each() {
		if len(s.ExtraBinds) > 0 && s.Service != &c.Services.Kubelet.Service && s.Service != &c.Services.KubeProxy {
			r.errorf(s.path+".extra_binds",
				"the component is hosted, so it cannot mount folders of a host: remove extra_binds")
		}
	}
	unsupported := map[string]bool{
		"external_urls":       e.External(),
		"extra_args.data-dir": e.ExtraArgs["data-dir"] != "",
		"extra_args.wal-dir":  e.ExtraArgs["wal-dir"] != "",
	}
	for key, set := range unsupported {
		if set {
			r.errorf(at+key, "etcd is hosted, and hosted.etcd.storage sets where its data is: remove this key")
		}
	}
	if e.UID != 0 || e.GID != 0 {
		r.warnf(at+"uid", "has no effect on a hosted etcd")
	}
	const auditPath = "services.kube-api.audit_log.configuration.path"
	if r.lines[auditPath] != 0 && c.Services.KubeAPI.AuditLog.Configuration.Path != "-" {
		r.warnf(auditPath, "has no effect: a hosted API server's audit log is in its pod's log")
	}
}

// KeepsEtcdVolumes reports whether etcd's data is in volumes that outlast its pods and the cluster's hosts.
func (c *Config) KeepsEtcdVolumes() bool {
	return c.Hosted != nil && c.Hosted.Etcd.Storage.Type != EmptyDir
}

// APIServersAreNodes is false if the API servers are pods of a host cluster.
func (c *Config) APIServersAreNodes() bool { return c.Hosted == nil }
