// Package templates is not part of the Go API.
// It reads manifests as Kubernetes objects, and names the built-in add-ons. The add-ons themselves are in addons.
package templates

// The add-ons' workloads, all in one namespace.
const (
	Namespace       = "kube-system"
	ConfigMap       = "slipway-config"
	DNSDeployment   = "coredns"
	PolicyDaemonSet = "kube-router"
	// EdgePolicyDaemonSet is never ready as a whole while a site is offline, so its pods are judged node by node.
	EdgePolicyDaemonSet = "kube-router-edge"
	IngressDaemonSet    = "traefik"
	GatewayClass        = "traefik"
	// IngressHostsService has, in its status, the addresses of the hosts that run the ingress controller.
	IngressHostsService = "ingress-hosts"
)

// PolicyGuard is the admission policy that refuses a NetworkPolicy which selects a static pod at a site.
const PolicyGuard = "slipway-static-pods"

// MetalLBNamespace is the namespace of MetalLB's published manifest.
const MetalLBNamespace = "metallb-system"

// OIDCBindingPrefix begins the name of each binding for authentication.oidc.
const OIDCBindingPrefix = "slipway:oidc:"

// StampAnnotation is on each of the add-ons' pods, which restart when it changes.
const StampAnnotation = "slipway-k8s.github.io/stamp"

// An AddOn is a job that a built-in add-on does.
type AddOn string

// These are named as their blocks in cluster.yml.
const (
	Network    AddOn = "network"
	DNS        AddOn = "dns"
	Ingress    AddOn = "ingress"
	Monitoring AddOn = "monitoring"
)

// AddOns lists the jobs of the built-in add-ons.
func AddOns() []AddOn { return []AddOn{Network, DNS, Ingress, Monitoring} }
