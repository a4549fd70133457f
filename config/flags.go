package config

import (
	"maps"
	"slices"
	"strings"
)

// A removal lists flags that a Kubernetes minor version removed. A name that ends in * is a prefix.
type removal struct {
	minor           int
	services, flags string
	fix             string
}

// beforeOldest stands for any minor before the oldest supported one.
const beforeOldest = oldestMinor

func removals() []removal {
	const (
		all    = "kube-api kube-controller scheduler kubelet kubeproxy"
		remove = "remove it"
	)
	return []removal{
		{
			beforeOldest, all,
			"logtostderr alsologtostderr log-dir log-file log-file-max-size stderrthreshold add-dir-header " +
				"skip-headers", "remove it; logs go to Docker",
		},
		{beforeOldest, "kube-api",
			"insecure-port insecure-bind-address address port kubelet-https basic-auth-file enable-swagger-ui " +
				"master-service-namespace target-ram-mb repair-malformed-updates", remove},
		{beforeOldest, "kube-api", "service-account-api-audiences", "use api-audiences"},
		{beforeOldest, "kube-api", "experimental-encryption-provider-config", "use secrets_encryption_config"},
		{beforeOldest, "kube-controller scheduler", "address port", "use bind-address and secure-port"},
		{
			beforeOldest, "kube-controller", "pod-eviction-timeout",
			"use default-unreachable-toleration-seconds of kube-api",
		},
		{beforeOldest, "kube-controller", "experimental-cluster-signing-duration", "use cluster-signing-duration"},
		{
			beforeOldest, "kube-controller",
			"enable-taint-manager horizontal-pod-autoscaler-use-rest-clients deleting-pods-qps", remove,
		},
		{beforeOldest, "scheduler", "policy-config-file policy-configmap algorithm-provider", "use config"},
		{beforeOldest, "kubelet",
			"container-runtime network-plugin network-plugin-mtu cni-bin-dir cni-conf-dir docker-endpoint " +
				"image-pull-progress-deadline allow-privileged dynamic-config-dir non-masquerade-cidr cadvisor-port",
			remove},
		{31, "kubelet", "keep-terminated-pod-volumes iptables-masquerade-bit iptables-drop-bit", remove},
		{31, "kubeproxy", "proxy-port-range", remove},
		{31, "kube-controller", "horizontal-pod-autoscaler-upscale-delay horizontal-pod-autoscaler-downscale-delay " +
			"volume-host-cidr-denylist volume-host-allow-local-loopback", remove},
		{33, "kube-api", "cloud-provider cloud-config", "use cloud_provider"},
		{34, "kubelet", "cloud-config register-schedulable", remove},
		{34, "etcd", "enable-v2 experimental-enable-v2v3 proxy*", remove},
		{35, "kubelet", "pod-infra-container-image", "use system_images.pod_infra_container"},
		{37, "kubelet",
			"containerd containerd-namespace global-housekeeping-interval enable-load-reader log-cadvisor-usage " +
				"application-metrics-count-limit boot-id-file machine-id-file container-hints event-storage-* " +
				"storage-driver-*", remove},
		{37, "kube-controller", "concurrent-service-syncs", remove},
		{37, "etcd", "discovery discovery-proxy", remove},
		{37, "etcd", "experimental-*", "use etcd's feature-gates, or the flag without that prefix"},
	}
}

func (m removal) has(flag string) bool {
	return slices.ContainsFunc(strings.Fields(m.flags), func(name string) bool {
		prefix, wild := strings.CutSuffix(name, "*")
		return name == flag || wild && strings.HasPrefix(flag, prefix)
	})
}

// eachRemoved calls found for each flag in cluster.yml that no longer exists in a minor version.
func (c *Config) eachRemoved(minor int, found func(path string, m removal)) {
	for _, s := range c.everyService() {
		service := lastKey(s.path)
		for _, m := range removals() {
			// If the user sets the etcd image, its version is unknown.
			ownEtcd := service == "etcd" && c.SystemImages.Etcd != ""
			if m.minor > minor || !slices.Contains(strings.Fields(m.services), service) || ownEtcd {
				continue
			}
			for _, flag := range slices.Sorted(maps.Keys(s.ExtraArgs)) {
				if m.has(flag) {
					found(s.path+".extra_args."+flag, m)
				}
			}
			for _, flag := range slices.Sorted(maps.Keys(s.ExtraArgsArray)) {
				if m.has(flag) {
					found(s.path+".extra_args_array."+flag, m)
				}
			}
		}
	}
}

func (c *Config) reportRemoved(r *report, v Version) {
	c.eachRemoved(v.Minor, func(path string, m removal) {
		r.errorf(path, "this flag has been removed, and does not exist with Kubernetes 1.%d: %s", v.Minor, m.fix)
	})
}

func (c *Config) validateFlags(r *report) {
	if v, err := ParseVersion(c.KubernetesVersion); err == nil {
		c.reportRemoved(r, v)
		return
	}
	// The version is the running cluster's, which only the state knows.
	c.eachRemoved(newestMinor, func(path string, m removal) {
		if m.minor == beforeOldest {
			r.errorf(path, "this flag has been removed, and exists in no supported Kubernetes: %s", m.fix)
		} else {
			r.warnf(path, "this flag is removed from Kubernetes 1.%d on, so a new cluster cannot have it: %s", m.minor,
				m.fix)
		}
	})
}

// CheckFlags returns an [InvalidError] if extra_args has flags that a version has removed.
// Reading the file has done so already if it names its version.
func (c *Config) CheckFlags(v Version) error {
	r := &report{files: c.files, lines: c.lines}
	c.reportRemoved(r, v)
	if len(r.errors) > 0 {
		return r.invalid()
	}
	return nil
}
