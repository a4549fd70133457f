package templates

import (
	"slices"
	"strings"
)

// CanalLabel is on the nodes that still run Canal, while a cluster moves to Flannel.
const CanalLabel = "slipway-k8s.github.io/canal"

// CanalDaemonSet runs Canal on the nodes.
func CanalDaemonSet() Ref { return Ref{"apps/v1", "DaemonSet", Namespace, "canal"} }

// CanalObjects lists the objects of Canal's manifests, other than the definitions. The DaemonSet is last.
func CanalObjects() []Ref {
	const rbac, controllers, plugin = "rbac.authorization.k8s.io/v1", "calico-kube-controllers", "calico-cni-plugin"
	var all []Ref
	add := func(version, kind, namespace string, names ...string) {
		for _, name := range names {
			all = append(all, Ref{version, kind, namespace, name})
		}
	}
	add("apps/v1", "Deployment", Namespace, controllers)
	add("policy/v1", "PodDisruptionBudget", Namespace, controllers)
	add("v1", "ConfigMap", Namespace, "canal-config")
	add(rbac, "ClusterRoleBinding", "", controllers, plugin, "calico-tier-getter", "canal-calico", "canal-flannel")
	add(rbac, "ClusterRole", "", controllers, plugin, "calico-tier-getter", "calico-node", "calico", "flannel")
	add("v1", "ServiceAccount", Namespace, controllers, plugin, "canal")
	return append(all, CanalDaemonSet())
}

// IsCalicoGroup is true of the API groups whose definitions come with Calico, and whose objects only Calico acts on.
func IsCalicoGroup(group string) bool {
	return group == "crd.projectcalico.org" || group == "policy.networking.k8s.io"
}

// IsCanals reports whether an object is one of [CanalObjects], or one of Calico's definitions.
func (r Ref) IsCanals() bool {
	if r.Kind == "CustomResourceDefinition" {
		_, group, _ := strings.Cut(r.Name, ".")
		return IsCalicoGroup(group)
	}
	return slices.ContainsFunc(CanalObjects(), func(own Ref) bool {
		return own.Kind == r.Kind && own.Name == r.Name && (own.Namespace == "" || own.Namespace == r.Namespace)
	})
}
