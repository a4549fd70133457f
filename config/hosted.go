package config

import (
	"net/netip"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/validation"
)

// Hosted is a control plane that runs as workloads in another cluster, the host cluster.
type Hosted struct {
	Kubeconfig       string     `json:"kubeconfig" doc:"The host cluster's. Default: kubectl's."`
	Context          string     `json:"context" doc:"A context in it. Default: the current one."`
	Namespace        string     `json:"namespace" doc:"Required. It holds one cluster, and is made if it is missing."`
	Replicas         int        `json:"replicas" default:"2" doc:"Of the API server, the controller manager and the scheduler."`
	ImagePullSecrets []string   `json:"image_pull_secrets" doc:"Secrets in that namespace."`
	ServiceType      string     `json:"service_type" default:"LoadBalancer" doc:"LoadBalancer or NodePort."`
	AdvertiseAddress string     `json:"advertise_address" doc:"The IP address at which workers and pods reach that Service. Default: the load balancer's, or a host node's."`
	Etcd             HostedEtcd `json:"etcd" doc:"The StatefulSet."`
}

// HostedEtcd is the members of a hosted etcd.
type HostedEtcd struct {
	Replicas     int               `json:"replicas" default:"3" doc:"How many members."`
	NodeSelector map[string]string `json:"node_selector" doc:"Labels that their nodes must have."`
	Storage      Storage           `json:"storage" doc:"Where each keeps its data and the snapshots. It cannot change."`
}

// Storage is a member's volume.
type Storage struct {
	Type  string `json:"type" default:"pvc" doc:"pvc, hostPath or emptyDir."`
	Class string `json:"class" doc:"For pvc, the storage class. Default: the host cluster's."`
	Size  string `json:"size" default:"8Gi" doc:"For pvc, the size."`
	Path  string `json:"path" default:"/var/lib/slipway-hosted" doc:"For hostPath, the folder that gets NAMESPACE/POD."`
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
	return map[string]string{PVC: strings.TrimSpace(PVC + " " + s.Size + " " + s.Class), HostPath: HostPath + " " + s.Path, EmptyDir: EmptyDir}[s.Type]
}

func (c *Config) validateHosted(r *report) {
	h := c.Hosted
	if h == nil {
		return
	}
	if len(validation.IsDNS1123Label(h.Namespace)) > 0 {
		r.errorf("hosted.namespace", "%q is not a namespace's name: give this cluster one of its own", h.Namespace)
	}
	oneOf(r, "hosted.service_type", h.ServiceType, "LoadBalancer", NodePort)
	if ip, err := netip.ParseAddr(h.AdvertiseAddress); h.AdvertiseAddress != "" && (err != nil || !ip.IsGlobalUnicast() || ip.Zone() != "") {
		r.errorf("hosted.advertise_address", "%q is not an IP address that others can reach; a name goes in api_endpoint", h.AdvertiseAddress)
	}
	for key, n := range map[string]int{"hosted.replicas": h.Replicas, "hosted.etcd.replicas": h.Etcd.Replicas} {
		if n < 1 || n > 9 {
			r.errorf(key, "%d is not from 1 to 9", n)
		}
	}
	for i, name := range h.ImagePullSecrets {
		if !isDomain(name) {
			r.errorf(item("hosted.image_pull_secrets", i), "%q is not a Secret's name", name)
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
		r.advisef(at+"replicas", "%d members survive no more failures than %d would: use an odd number", e.Replicas, e.Replicas-1)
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
		r.advisef(at+"storage.type", "with emptyDir, a member's data goes with its pod, and the cluster with most of its members: use it only for trying things out")
	} else if e.Storage.Type == HostPath && e.NodeSelector["kubernetes.io/hostname"] == "" {
		r.advisef(at+"storage.type", "with hostPath, a member whose pod moves to another node leaves its data behind: prefer pvc, with local volumes")
	}
}

// validateHostedServices refuses the settings that need a host under the component.
func (c *Config) validateHostedServices(r *report) {
	const at = "services.etcd."
	e := c.Services.Etcd
	for _, s := range c.Services.each() {
		if len(s.ExtraBinds) > 0 && s.Service != &c.Services.Kubelet.Service && s.Service != &c.Services.KubeProxy {
			r.errorf(s.path+".extra_binds", "the component is hosted, so it has no host's folders: remove it")
		}
	}
	for key, set := range map[string]bool{"external_urls": e.External(), "extra_args.data-dir": e.ExtraArgs["data-dir"] != "", "extra_args.wal-dir": e.ExtraArgs["wal-dir"] != ""} {
		if set {
			r.errorf(at+key, "etcd is hosted, and keeps its data as hosted.etcd.storage says: remove it")
		}
	}
	if e.UID != 0 || e.GID != 0 {
		r.warnf(at+"uid", "has no effect on a hosted etcd")
	}
	if r.lines["services.kube-api.audit_log.configuration.path"] != 0 && c.Services.KubeAPI.AuditLog.Configuration.Path != "-" {
		r.warnf("services.kube-api.audit_log.configuration.path", "has no effect: a hosted API server's audit log is in its pod's log")
	}
}

// KeepsEtcdVolumes reports whether etcd's data is in volumes that outlast its pods and the cluster's hosts.
func (c *Config) KeepsEtcdVolumes() bool {
	return c.Hosted != nil && c.Hosted.Etcd.Storage.Type != EmptyDir
}
