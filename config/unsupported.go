package config

import (
	"slices"
	"strings"

	"gopkg.in/yaml.v3"
)

// An unsupportedKey is a group of keys that RKE had and Slipway does not support.
type unsupportedKey struct {
	parents, names string // each a list with spaces between; "." is the top
	verdict        verdict
	message        string
	below          string // the keys that RKE had under these, as paths; empty if they are not checked
}

type verdict int

const (
	ignored  verdict = iota // a warning when in use
	refused                 // an error when in use: its loss would weaken security or lose data, or it cannot work
	obsolete                // RKE 1.6 had dropped it too, so it is always a warning
	fatal                   // obsolete, and an error when in use
	implied                 // Slipway always does what the key asks for
	image                   // one of RKE's images; they share one warning
)

const (
	noWindows     = "Windows nodes are not supported: remove them, and their settings"
	noInTreeCloud = "in-tree cloud providers were removed from Kubernetes: " +
		"set name to external, put the cloud's configuration " +
		"in customCloudProvider, and install its cloud controller manager"
	noACI   = "Cisco ACI is not supported: set none and run ACI yourself, or use the plugin flannel for a new cluster"
	noWeave = "Weave is not supported, and not maintained: " +
		"use the plugin flannel for a new cluster; in a cluster that runs Weave, set none, which leaves it running"
)

func unsupportedKeys() []unsupportedKey {
	const (
		services = "services.etcd services.kube-api services.kube-controller services.scheduler services.kubelet " +
			"services.kubeproxy"
		azure = "cloud tenantId subscriptionId resourceGroup location vnetName vnetResourceGroup subnetName " +
			"securityGroupName " +
			"securityGroupResourceGroup routeTableName primaryAvailabilitySetName vmType primaryScaleSetName " +
			"aadClientId aadClientSecret " +
			"aadClientCertPath aadClientCertPassword cloudProviderBackoff cloudProviderBackoffRetries " +
			"cloudProviderBackoffExponent " +
			"cloudProviderBackoffDuration cloudProviderBackoffJitter cloudProviderRateLimit " +
			"cloudProviderRateLimitQPS " +
			"cloudProviderRateLimitBucket useInstanceMetadata useManagedIdentityExtension userAssignedIdentityID " +
			"maximumLoadBalancerRuleCount loadBalancerSku excludeMasterFromStandardLB tags"
	)
	return []unsupportedKey{
		{".", "enable_cri_dockerd cri_dockerd_stream_server_address cri_dockerd_stream_server_port", ignored,
			"is obsolete: pods run under containerd, which services.containerd sets up", ""},
		{
			".", "addon_job_timeout", ignored,
			"is obsolete: add-ons are applied from the workstation, with no job; see addon_timeout", "",
		},
		{".", "auth", obsolete, "is obsolete: use authentication", ""},
		{
			".", "restore", refused, "is not supported: remove it, and run `slipway etcd snapshot-restore`",
			"restore snapshot_name",
		},
		{
			".", "rotate_certificates", refused, "would rotate at every run: remove it, and run `slipway cert rotate`",
			"cacertificates services",
		},
		{
			".", "rotate_encryption_key", refused,
			"would rotate at every run: remove it, and run `slipway encrypt rotate-key`", "",
		},
		{".", "rancher_kubernetes_engine_config rancherKubernetesEngineConfig", refused,
			"is Rancher's export, and none of its settings would be used: move the keys in it to the top level", ""},
		{".", "win_prefix_path", refused, noWindows, ""},
		{services, "win_extra_args win_extra_args_array win_extra_binds win_extra_env", refused, noWindows, ""},
		{services, "image", ignored, "is obsolete, and RKE ignored it too: use system_images", ""},
		{"nodes", "nodeName", ignored, "is obsolete: only Rancher used it; a node's name is hostname_override", ""},
		{"nodes.taints", "timeAdded", ignored, "has no effect: Kubernetes sets it; remove it", ""},
		{
			"bastion_host", "ignore_proxy_env_vars", implied,
			"is always on: hosts and the API are never reached through an HTTP proxy", "",
		},
		{"private_registries", "ecr_credential_plugin", refused,
			"is not supported: use docker_credentials with ECR's credential helper, " +
				"and services.kubelet.credential_providers for pods",
			"aws_access_key_id aws_secret_access_key aws_session_token"},
		{"authentication", "options", obsolete, "is obsolete: remove it", ""},
		{"authorization", "options", ignored, "is obsolete, and RKE ignored it too: remove it", ""},
		{"services.kube-api", "pod_security_policy", fatal,
			"is obsolete: PodSecurityPolicy was removed in Kubernetes 1.25; " +
				"remove it, and use pod_security_configuration", ""},
		{
			"services.kubelet", "generate_serving_certificate", implied,
			"is always on: every kubelet has a certificate from the cluster's CA", "",
		},
		{"network", "enable_br_netfilter", implied, "is always on", ""},
		{
			"network", "calico_network_provider", ignored,
			"has no effect: Calico encapsulates all traffic between hosts, which works in clouds too", "cloudprovider",
		},
		{"network", "weave_network_provider", refused, noWeave, "password"},
		{"network", "aci_network_provider", refused, noACI, ""},
		{
			"ingress", "default_backend default_http_backend_priority_class_name", ignored,
			"is obsolete: Traefik answers 404 by itself", "",
		},
		{
			"cloud_provider", "awsCloudProvider openstackCloudProvider vsphereCloudProvider harvesterCloudProvider",
			refused, noInTreeCloud, "",
		},
		{"cloud_provider", "azureCloudProvider", refused, noInTreeCloud, azure},
		{
			"cloud_provider", "useInstanceMetadataHostname", refused,
			"is not supported: give each node its instance's name in hostname_override", "",
		},
		{"system_images",
			"kubernetes alpine nginx_proxy cert_downloader kubernetes_services_sidecar windows_pod_infra_container " +
				"kubedns dnsmasq kubedns_sidecar kubedns_autoscaler coredns_autoscaler nodelocal flannel_cni " +
				"calico_ctl calico_flexvol canal_node canal_cni canal_controllers canal_flannel canal_flexvol " +
				"weave_node weave_cni ingress ingress_backend ingress_webhook aci_cni_deploy_container " +
				"aci_host_container " +
				"aci_opflex_container aci_mcast_container aci_ovs_container aci_controller_container " +
				"aci_gbp_server_container aci_opflex_server_container",
			image, "is for one of RKE's images, which Slipway does not run", ""},
		{
			"system_images", "wave_node kubedns_image dnsmasq_image kubedns_sidecar_image kubedns_autoscaler_image",
			obsolete, "is obsolete: remove it", "",
		},
	}
}

func (f unsupportedKey) namesUnder(parent string) []string {
	if parent == "" {
		parent = "."
	}
	if !slices.Contains(strings.Fields(f.parents), parent) {
		return nil
	}
	return strings.Fields(f.names)
}

// reportUnsupported reports a key that is not a field of [Config].
func (r *report) reportUnsupported(e entry, parent string) {
	path := child(parent, e.key)
	if r.unsupportedKeys == nil {
		r.unsupportedKeys = map[string]unsupportedKey{}
		for _, f := range unsupportedKeys() {
			for parent := range strings.FieldsSeq(f.parents) {
				for name := range strings.FieldsSeq(f.names) {
					r.unsupportedKeys[child(strings.TrimPrefix(parent, "."), name)] = f
				}
			}
		}
	}
	f, known := r.unsupportedKeys[child(generic(parent), e.key)]
	// A key with a dot in it would be mistaken for a path.
	if !known || strings.Contains(e.key, ".") {
		r.unknown(e, parent, nil)
		return
	}
	if f.below != "" {
		r.checkBelow(e.value, path, "", strings.Fields(f.below))
	}
	switch used := inUse(e.value); {
	case f.verdict == implied:
	case used && f.verdict == image:
		r.rkeImages = append(r.rkeImages, e.key)
		if e.key == "kubernetes" {
			r.hyperkube = e.value.Value
		}
	case used && (f.verdict == refused || f.verdict == fatal):
		r.errorf(path, "%s", f.message)
	case used || f.verdict == obsolete || f.verdict == fatal:
		r.warnf(path, "%s", f.message)
	}
}

func (r *report) checkBelow(n *yaml.Node, path, within string, known []string) {
	if n.Kind != yaml.MappingNode {
		return
	}
	var siblings []string
	for _, name := range known {
		if rest, ok := strings.CutPrefix(name, within); ok && !strings.Contains(rest, ".") {
			siblings = append(siblings, rest)
		}
	}
	if siblings == nil {
		return
	}
	for _, e := range r.entries(n, path) {
		r.lines[child(path, e.key)] = e.line
		if slices.Contains(siblings, e.key) {
			r.checkBelow(e.value, child(path, e.key), within+e.key+".", known)
		} else {
			r.unknown(e, path, siblings)
		}
	}
}

// inUse is false of what `rke config` writes for an unset key, and of a block that says `enabled: false`.
func inUse(n *yaml.Node) bool {
	n = resolve(n)
	if isEmpty(n) {
		return false
	}
	if n.Kind == yaml.ScalarNode {
		value, isBool := parseBool(n.Value)
		return n.Value != "0" && (value || !isBool)
	}
	used := false
	for i, inner := range n.Content {
		if n.Kind == yaml.MappingNode && i%2 == 0 {
			if inner.Value == "enabled" && !isEmpty(n.Content[i+1]) && !inUse(n.Content[i+1]) {
				return false
			}
			continue
		}
		used = used || inUse(inner)
	}
	return used
}
