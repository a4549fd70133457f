// Package selinux reads what a host's SELinux allows, and has the policy module for the hosts that allow too little.
//
// containerd and the kubelet run as spc_t, the type of a privileged container, which may use any file.
// So Slipway's folders need no labels. containerd gives each pod the type container_t, and labels the pod's own files.
package selinux

import (
	_ "embed"
	"slices"
	"strings"
)

// Script prints the lines that [Parse] reads. It must run as root, and may be put in front of another script.
//
//go:embed status.sh
var Script string

// Module is Slipway's policy module, in CIL.
//
//go:embed slipway.cil
var Module string

// Status is zero on a host whose SELinux is disabled.
type Status struct {
	Enabled, Enforcing bool
	// ContainerPolicy is true if the loaded policy has the type that confines containers.
	ContainerPolicy bool
	// CanConfine is true if the policy lets containerd give a pod that type.
	CanConfine bool
}

// NeedsModule reports whether the policy knows containers, but not a containerd that is a container itself.
func (s Status) NeedsModule() bool { return s.ContainerPolicy && !s.CanConfine }

// Parse reads the output of [Script], and ignores other lines.
func Parse(out string) Status {
	lines := strings.Split(out, "\n")
	has := func(word string) bool { return slices.Contains(lines, "selinux "+word) }
	return Status{
		Enabled: has("enabled"), Enforcing: has("enforcing"),
		ContainerPolicy: has("container-policy"), CanConfine: has("can-confine"),
	}
}
