// Package rke owns what is known of RKE1: its state, its containers and files, and its add-ons. It is pure.
package rke

import (
	"slices"
	"strings"

	"github.com/slipway-k8s/slipway/docker"
	"github.com/slipway-k8s/slipway/services"
	"github.com/slipway-k8s/slipway/templates"
)

// Label is on each of RKE's service containers, except the container that takes snapshots.
const Label = "io.rancher.rke.container.name"

// StateObject names the Secret in kube-system that holds the state, the ConfigMap that did before, and the key in both.
const StateObject = "full-cluster-state"

// Counterpart names RKE's container for one of Slipway's components. It is empty if RKE has no such container.
func Counterpart(component string) string {
	switch component {
	case services.APIProxy:
		return "nginx-proxy"
	case services.Containerd, services.TunnelServer, services.TunnelAgent:
		return ""
	}
	return component
}

// Parked is the name under which one of RKE's containers is kept.
func Parked(name string) string { return name + "-rke" }

// Services are the containers that RKE keeps running, in the order of [services.Names].
func Services() []string {
	var names []string
	for _, component := range services.Names() {
		if name := Counterpart(component); name != "" {
			names = append(names, name)
		}
	}
	return names
}

// Owns reports whether a container, on a host that RKE has set up, is RKE's.
func Owns(c docker.Container) bool {
	const unlabelled = "etcd-rolling-snapshots cert-deployer cert-fetcher file-deployer cluster-state-deployer " +
		"rke-bundle-cert rke-log-linker rke-log-cleaner kube-cleaner etcd-fix-perm etcd-snapshot-once " +
		"etcd-remove-snapshot etcd-restore etcd-download-backup etcd-extract-statefile"
	knownName := slices.Contains(strings.Fields(unlabelled), strings.TrimSuffix(c.Name, Parked("")))
	return !c.Ours() && (c.Labels[Label] != "" || knownName)
}

// IsPod reports whether a container is part of a pod that runs in Docker, and whether it is that pod's sandbox.
func IsPod(c docker.Container) (pod, sandbox bool) {
	kind := c.Labels["io.kubernetes.docker.type"]
	return kind != "", kind == "podsandbox"
}

// Flags are a running program's flags, without their dashes.
// If a flag is repeated, the last value counts; for the token issuer, the first value counts.
type Flags map[string]string

// FlagsOf reads a command line as RKE writes it.
func FlagsOf(args []string) Flags {
	flags := Flags{}
	for _, arg := range args {
		name, value, _ := strings.Cut(strings.TrimPrefix(arg, "--"), "=")
		if strings.HasPrefix(arg, "--") && (name != "service-account-issuer" || flags[name] == "") {
			flags[name] = value
		}
	}
	return flags
}

// InsecureObjects are the objects through which any node, or any pod in kube-system, can do anything.
func InsecureObjects() []templates.Ref {
	const rbac = "rbac.authorization.k8s.io/v1"
	objects := []templates.Ref{
		ref(rbac, "ClusterRoleBinding", "", "system:node"),
		ref(rbac, "ClusterRoleBinding", "", "job-deployer"),
		ref(rbac, "ClusterRoleBinding", "", "proxy-role-binding-kubernetes-master"),
		ref(rbac, "ClusterRole", "", "proxy-clusterrole-kubeapiserver"),
		ref("v1", "ServiceAccount", templates.Namespace, "rke-job-deployer"),
		ref("v1", "Secret", templates.Namespace, StateObject),
		ref("v1", "ConfigMap", templates.Namespace, StateObject),
		ref("v1", "ConfigMap", templates.Namespace, "cluster-state"),
	}
	for _, name := range AllManifests() {
		for _, job := range []string{name + "-deploy-job", name + "-delete-job"} {
			objects = append(objects, ref("batch/v1", "Job", templates.Namespace, job))
		}
	}
	return objects
}

func ref(apiVersion, kind, namespace, name string) templates.Ref {
	return templates.Ref{APIVersion: apiVersion, Kind: kind, Namespace: namespace, Name: name}
}
