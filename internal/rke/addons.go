package rke

import (
	"github.com/slipway-k8s/slipway/templates"
)

// Manifests names the ConfigMaps in kube-system that hold what RKE applied for an add-on, each under its own name.
func Manifests(addOn templates.AddOn) []string {
	return map[templates.AddOn][]string{
		templates.Network:    {"rke-network-plugin"},
		templates.DNS:        {"rke-coredns-addon", "rke-kube-dns-addon", "rke-nodelocal-addon"},
		templates.Ingress:    {"rke-ingress-controller"},
		templates.Monitoring: {"rke-metrics-addon"},
	}[addOn]
}

// UserManifests is [Manifests] for addons and addons_include.
func UserManifests() []string { return []string{"rke-user-addon", "rke-user-includes-addons"} }

// AllManifests lists both kinds.
func AllManifests() []string {
	all := UserManifests()
	for _, addOn := range templates.AddOns() {
		all = append(all, Manifests(addOn)...)
	}
	return all
}

// NginxNamespace is where RKE runs ingress-nginx.
const NginxNamespace = "ingress-nginx"

// NginxPods selects the controller's pods.
const NginxPods = "app=ingress-nginx"

// Nginx is the controller.
func Nginx() templates.Ref {
	return ref("apps/v1", "DaemonSet", NginxNamespace, "nginx-ingress-controller")
}

// ConflictingObjects are the objects of an add-on that would work against its successor, whatever its manifest says.
func ConflictingObjects(addOn templates.AddOn) []templates.Ref {
	return map[templates.AddOn][]templates.Ref{
		templates.DNS: {ref("apps/v1", "Deployment", templates.Namespace, "coredns-autoscaler"), ref("apps/v1", "Deployment", templates.Namespace, "kube-dns-autoscaler")},
		// With nginx gone, it would refuse every change to an Ingress.
		templates.Ingress: {ref("admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration", "", "ingress-nginx-admission")},
	}[addOn]
}
