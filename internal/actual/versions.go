package actual

import (
	"slices"

	"k8s.io/apimachinery/pkg/util/version"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/services"
)

// RunningVersions lists the Kubernetes versions of some components, oldest first.
func (c Cluster) RunningVersions(components ...string) []config.Version {
	var versions []config.Version
	add := func(text string) {
		if v, err := config.ParseVersion(text); err == nil {
			versions = append(versions, v)
		}
	}
	for _, pod := range c.HostCluster.Pods {
		if pod.Trouble == "" && slices.Contains(components, pod.Workload) {
			add(pod.Version)
		}
	}
	for name, h := range c.Hosts {
		// An edge node may have missed upgrades, and catches up in one step.
		if n, _ := c.State.Node(name); n.IsEdge() {
			continue
		}
		for _, component := range components {
			add(h.LastHealthy(component).Labels[services.VersionLabel])
		}
	}
	slices.SortFunc(versions, config.Version.Compare)
	return versions
}

// Version is the version that the cluster cannot go below: the state's, or a later one that an API server has run.
func (c Cluster) Version() (config.Version, error) {
	recorded, err := config.ParseVersion(c.State.Version)
	return slices.MaxFunc(append(c.RunningVersions(services.APIServer), recorded), config.Version.Compare), err
}

// EtcdImageVersions has the version in the etcd image of each host.
func (c Cluster) EtcdImageVersions() map[string]*version.Version {
	versions := map[string]*version.Version{}
	for name, h := range c.Hosts {
		if v := services.EtcdVersion(h.LastHealthy(services.Etcd).Image); v != nil {
			versions[name] = v
		}
	}
	return versions
}

// EtcdVersions has each member's version: as the member reports it, or else as its image says.
func (c Cluster) EtcdVersions() map[string]*version.Version {
	versions := c.EtcdImageVersions()
	for _, m := range c.Etcd {
		if v, err := version.ParseGeneric(m.Version); err == nil {
			versions[m.Host] = v
		}
	}
	return versions
}
