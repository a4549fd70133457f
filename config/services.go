package config

import (
	"path"
	"strings"
)

// Services holds the settings of each component.
type Services struct {
	Etcd           EtcdService    `json:"etcd" doc:"etcd."`
	KubeAPI        KubeAPI        `json:"kube-api" doc:"The API server."`
	KubeController KubeController `json:"kube-controller" doc:"The controller manager."`
	Scheduler      Service        `json:"scheduler" doc:"The scheduler."`
	Kubelet        Kubelet        `json:"kubelet" doc:"The kubelet."`
	KubeProxy      Service        `json:"kubeproxy" doc:"kube-proxy."`
	Containerd     Containerd     `json:"containerd" doc:"The containerd that runs pods."`
}

// A Service is what every component can be given.
type Service struct {
	ExtraArgs      map[string]string   `json:"extra_args" doc:"Flags, without their dashes. One of the same name as a built-in flag replaces it."`
	ExtraArgsArray map[string][]string `json:"extra_args_array" doc:"Flags that are given once for each value."`
	ExtraBinds     []string            `json:"extra_binds" doc:"Docker binds, as HOST:CONTAINER[:OPTIONS]."`
	ExtraEnv       []string            `json:"extra_env" doc:"Environment variables, as NAME=VALUE."`
}

// EtcdService is etcd's settings.
type EtcdService struct {
	Service
}

// KubeAPI is the API server's settings.
type KubeAPI struct {
	ServiceClusterIPRange string     `json:"service_cluster_ip_range" default:"10.43.0.0/16" doc:"The Service network."`
	SecretsEncryption     Encryption `json:"secrets_encryption_config" doc:"Encryption of Secrets in etcd."`
	Service
}

// Encryption is how Secrets are stored in etcd.
type Encryption struct {
	Enabled *bool `json:"enabled" doc:"Unset, a new cluster encrypts and a running one stays as it is."`
}

// KubeController is the controller manager's settings.
type KubeController struct {
	ClusterCIDR           string `json:"cluster_cidr" default:"10.42.0.0/16" doc:"The pod network."`
	ServiceClusterIPRange string `json:"service_cluster_ip_range" doc:"If set, it must equal the API server's."`
	Service
}

// Kubelet is the kubelet's settings.
type Kubelet struct {
	ClusterDomain    string `json:"cluster_domain" default:"cluster.local" doc:"The cluster's DNS domain."`
	ClusterDNSServer string `json:"cluster_dns_server" doc:"Address of the DNS Service. Default: the tenth of the Service network."`
	Config           Object `json:"config" doc:"KubeletConfiguration fields, merged over the built-in ones."`
	Service
}

// Containerd is the settings of the containerd that runs pods.
type Containerd struct {
	DataDir     string   `json:"data_dir" default:"/var/lib/slipway/containerd" doc:"Where images and pods' writable layers are kept."`
	ConfigPatch string   `json:"config_patch" doc:"TOML in containerd's version 2 format, merged over the built-in configuration."`
	ExtraEnv    []string `json:"extra_env" doc:"Environment variables, as NAME=VALUE."`
}

type namedService struct {
	path string
	*Service
}

func (s *Services) each() []namedService {
	return []namedService{
		{"services.etcd", &s.Etcd.Service}, {"services.kube-api", &s.KubeAPI.Service},
		{"services.kube-controller", &s.KubeController.Service}, {"services.scheduler", &s.Scheduler},
		{"services.kubelet", &s.Kubelet.Service}, {"services.kubeproxy", &s.KubeProxy},
	}
}

// EtcdMount is where etcd's container sees the host's /var/lib/etcd.
// It is RKE's path, because users' data-dir and wal-dir flags name it.
const EtcdMount = "/var/lib/rancher/etcd"

// EtcdHostPath returns the host's folder behind a path in etcd's container.
// It is empty if no bind holds the path.
func (c *Config) EtcdHostPath(inside string) string {
	var longest, found string
	inside = path.Clean(inside)
	for _, bind := range append([]string{"/var/lib/etcd:" + EtcdMount}, c.Services.Etcd.ExtraBinds...) {
		source, rest, _ := strings.Cut(bind, ":")
		target, _, _ := strings.Cut(rest, ":")
		target = path.Clean(target)
		if below, ok := strings.CutPrefix(inside+"/", target+"/"); ok && len(target) >= len(longest) {
			longest, found = target, path.Join(source, below)
		}
	}
	return found
}
