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
	ExtraArgs      map[string]string   `json:"extra_args" doc:"Flags, without the leading dashes. A flag replaces the built-in flag of the same name."`
	ExtraArgsArray map[string][]string `json:"extra_args_array" doc:"Flags that are given once for each value."`
	ExtraBinds     []string            `json:"extra_binds" doc:"Docker binds, as HOST:CONTAINER[:OPTIONS]."`
	ExtraEnv       []string            `json:"extra_env" doc:"Environment variables, as NAME=VALUE."`
}

// EtcdService is etcd's settings.
type EtcdService struct {
	UID          int      `json:"uid" doc:"The user ID that etcd runs as, and that owns its data."`
	GID          int      `json:"gid" doc:"The group ID that etcd runs as."`
	ExternalURLs []string `json:"external_urls" doc:"The https URLs of an external etcd that you run yourself. No node may then have the role etcd."`
	Path         string   `json:"path" doc:"The key prefix in the external etcd."`
	CACert       string   `json:"ca_cert" doc:"The external etcd's CA certificate, in PEM."`
	Cert         string   `json:"cert" doc:"A client certificate for the external etcd, in PEM."`
	Key          Secret   `json:"key" doc:"The client certificate's key, in PEM."`
	KeyEnv       string   `json:"key_env"`
	KeyFile      string   `json:"key_file"`
	Snapshot     *bool    `json:"snapshot" doc:"false turns scheduled snapshots off, as backup_config.enabled does."`
	Creation     Duration `json:"creation" doc:"The older way to write backup_config.interval."`
	Retention    Duration `json:"retention" doc:"The older way to set backup_config.retention: keep the snapshots of this length of time."`
	Backup       Backup   `json:"backup_config" doc:"Scheduled snapshots, and where every snapshot goes."`
	Service
}

// External reports whether the cluster's etcd is run by someone else.
func (e EtcdService) External() bool { return len(e.ExternalURLs) > 0 }

// KubeAPI is the API server's settings.
type KubeAPI struct {
	ServiceClusterIPRange string         `json:"service_cluster_ip_range" default:"10.43.0.0/16" doc:"The Service network; for dual stack, two ranges with a comma between."`
	ServiceNodePortRange  string         `json:"service_node_port_range" default:"30000-32767" doc:"Ports for NodePort Services."`
	AlwaysPullImages      bool           `json:"always_pull_images" doc:"Make every pod pull its images, so that no pod can use an image that another pod's credentials pulled."`
	PodSecurity           string         `json:"pod_security_configuration" default:"privileged" doc:"privileged, baseline or restricted: the Pod Security level of namespaces that do not set a level. kube-system and ingress-nginx are exempt."`
	Admission             Object         `json:"admission_configuration" doc:"An AdmissionConfiguration."`
	EventRateLimit        EventRateLimit `json:"event_rate_limit" doc:"A limit on how fast Events are created."`
	AuditLog              AuditLog       `json:"audit_log" doc:"The audit log."`
	SecretsEncryption     Encryption     `json:"secrets_encryption_config" doc:"Encryption of Secrets in etcd."`
	Service
}

// EventRateLimit limits how fast Events are created.
type EventRateLimit struct {
	Enabled       bool   `json:"enabled" doc:"Turn the limit on."`
	Configuration Object `json:"configuration" doc:"The plugin's Configuration. Default: 5000 a second for the server, in bursts of 20000."`
}

// AuditLog is the API server's audit log.
type AuditLog struct {
	Enabled       *bool       `json:"enabled" default:"true" doc:"Write the audit log."`
	Configuration AuditConfig `json:"configuration" doc:"What is logged, and where."`
}

// AuditConfig is what the audit log holds, and where.
type AuditConfig struct {
	MaxAge    *int   `json:"max_age" default:"30" doc:"Days to keep old files. 0 is no limit."`
	MaxBackup *int   `json:"max_backup" default:"10" doc:"Old files to keep. 0 is no limit."`
	MaxSize   int    `json:"max_size" default:"100" doc:"Megabytes at which a file is rotated."`
	Path      string `json:"path" default:"/var/log/kube-audit/audit-log.json" doc:"The file on the host, or - for the container's log."`
	Format    string `json:"format" default:"json" doc:"json or legacy."`
	Policy    Object `json:"policy" doc:"An audit Policy. Default: every request's metadata."`
}

// Encryption is how Secrets are stored in etcd.
type Encryption struct {
	Enabled    *bool        `json:"enabled" doc:"Encrypt Secrets. If unset, a new cluster encrypts them, and a running cluster keeps its setting. A change rewrites every Secret."`
	Custom     SecretObject `json:"custom_config" doc:"An EncryptionConfiguration to use instead of a generated key."`
	CustomEnv  string       `json:"custom_config_env"`
	CustomFile string       `json:"custom_config_file"`
}

// KubeController is the controller manager's settings.
type KubeController struct {
	ClusterCIDR           string `json:"cluster_cidr" default:"10.42.0.0/16" doc:"The pod network; for dual stack, two ranges with a comma between."`
	ServiceClusterIPRange string `json:"service_cluster_ip_range" doc:"If set, it must equal services.kube-api.service_cluster_ip_range."`
	Service
}

// Kubelet is the kubelet's settings.
type Kubelet struct {
	ClusterDomain         string               `json:"cluster_domain" default:"cluster.local" doc:"The cluster's DNS domain."`
	ClusterDNSServer      string               `json:"cluster_dns_server" doc:"Address of the DNS Service. Default: the tenth address of the Service network."`
	FailSwapOn            bool                 `json:"fail_swap_on" doc:"Refuse to run on a host with swap."`
	PauseImage            string               `json:"infra_container_image" doc:"The pause image. Overrides system_images.pod_infra_container."`
	Config                Object               `json:"config" doc:"KubeletConfiguration fields, merged over the built-in ones."`
	CredentialProviders   []CredentialProvider `json:"credential_providers" doc:"Programs on the hosts that give short-lived registry logins."`
	CredentialProviderDir string               `json:"credential_provider_dir" default:"/usr/local/bin" doc:"The folder on the hosts that has the credential providers."`
	Service
}

// Containerd is the settings of the containerd that runs pods.
type Containerd struct {
	DataDir     string   `json:"data_dir" doc:"Where images and pods' writable layers are kept. Default: /var/lib/slipway/containerd, under prefix_path."`
	ConfigPatch string   `json:"config_patch" doc:"TOML in containerd's version 2 format, merged over the built-in configuration."`
	ExtraEnv    []string `json:"extra_env" doc:"Environment variables, as NAME=VALUE."`

	laterPatches []string // of a pool and of a node
}

// Patches lists the patches in the order in which they are merged. After [Config.For], there can be several.
func (c Containerd) Patches() []string { return append([]string{c.ConfigPatch}, c.laterPatches...) }

// Mentions reports whether some patch has a word.
func (c Containerd) Mentions(word string) bool {
	return strings.Contains(strings.Join(c.Patches(), "\n"), word)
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
	builtIn := c.HostPath("/var/lib/etcd") + ":" + EtcdMount
	for _, bind := range append([]string{builtIn}, c.Services.Etcd.ExtraBinds...) {
		source, rest, _ := strings.Cut(bind, ":")
		target, _, _ := strings.Cut(rest, ":")
		target = path.Clean(target)
		if below, ok := strings.CutPrefix(inside+"/", target+"/"); ok && rest != "" && len(target) >= len(longest) {
			longest, found = target, path.Join(source, below)
		}
	}
	return found
}
