package rke

import (
	"fmt"

	"k8s.io/apimachinery/pkg/util/version"

	"github.com/slipway-k8s/slipway/config"
)

// ParseVersion reads a version of Kubernetes as RKE writes it, however old.
func ParseVersion(text string) (config.Version, error) {
	parsed, err := version.ParseGeneric(text)
	if err != nil || parsed.Major() != 1 {
		return config.Version{}, fmt.Errorf("%q is not a Kubernetes version", text)
	}
	return config.Version{Minor: int(parsed.Minor()), Patch: int(parsed.Patch())}, nil
}

// An Upgrade is one run of `rke up`, to the next minor version.
type Upgrade struct {
	Minor int
	// Release of the rke program has Version, which is a value of kubernetes_version.
	Release, Version string
	// NewestDocker is the newest minor version of Docker that Release accepts with Version.
	NewestDocker string
}

// Upgrades lead from 1.20 to the oldest version that Slipway runs, with as few releases of rke as possible.
// The facts are from the data that each release embeds (rancher/kontainer-driver-metadata, Apache-2.0):
// each version is the newest of its minor that `rke config --list-version --all` prints.
func Upgrades() []Upgrade {
	return []Upgrade{
		{21, "v1.3.24", "v1.21.14-rancher1-1", "20.10"},
		{22, "v1.3.24", "v1.22.17-rancher1-2", "20.10"},
		{23, "v1.4.22", "v1.23.16-rancher2-3", "24.0"},
		{24, "v1.4.22", "v1.24.17-rancher1-1", "24.0"},
		{25, "v1.4.22", "v1.25.16-rancher2-3", "24.0"},
		{26, "v1.4.22", "v1.26.15-rancher1-1", "24.0"},
		{27, "v1.4.22", "v1.27.16-rancher1-1", "24.0"},
		{28, "v1.6.3", "v1.28.14-rancher1-1", "27.2"},
		{29, "v1.6.3", "v1.29.9-rancher1-1", "27.2"},
		{30, "v1.6.3", "v1.30.5-rancher1-1", "27.2"},
	}
}

// CloudRemovedIn is the first minor version at which RKE cannot run an in-tree cloud provider.
func CloudRemovedIn(name string) int {
	switch name {
	case "openstack":
		return 26
	case "aws":
		return 27
	}
	return 30
}
