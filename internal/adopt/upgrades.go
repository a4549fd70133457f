package adopt

import (
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/version"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/internal/kube"
	"github.com/slipway-k8s/slipway/internal/plan"
	"github.com/slipway-k8s/slipway/internal/rke"
)

// An Upgrade is one run of `rke up` on the way to a version that Slipway can adopt.
type Upgrade struct {
	rke.Upgrade
	// Before lists what must change before that run.
	Before []string
}

func oldestMinor() int { return config.Versions()[0].Minor }

func isTooOld(theirs *rke.State) bool {
	runs, err := rke.ParseVersion(theirs.Config.KubernetesVersion)
	return err == nil && runs.Minor < oldestMinor()
}

// checkAge blocks a cluster that is too old, and lists the upgrades that bring it to a version that can be adopted.
func (e *checker) checkAge(runs config.Version) {
	all := rke.Upgrades()
	fix := "upgrade it with RKE, one minor version at a time, as listed below"
	if first := all[0].Minor - 1; runs.Minor < first {
		fix = fmt.Sprintf("upgrade it with RKE to 1.%d, one minor version at a time, and then as listed below", first)
	}
	e.block("", fix, "the cluster runs Kubernetes %s, and Slipway adopts 1.%d and later", runs, oldestMinor())
	for _, upgrade := range all {
		if upgrade.Minor > runs.Minor {
			e.Upgrades = append(e.Upgrades, Upgrade{upgrade, e.changesBefore(upgrade)})
		}
	}
}

func (e *checker) changesBefore(u rke.Upgrade) []string {
	var changes []string
	const dockershimRemoved, policyRemoved = 24, 25
	theirs := e.RKE.Config
	if u.Minor == dockershimRemoved {
		changes = append(changes, "the kubelet loses dockershim, and RKE then runs cri-dockerd: "+
			"set enable_cri_dockerd to true")
	}
	if u.Minor == policyRemoved && theirs.Services.KubeAPI.PodSecurityPolicy {
		changes = append(changes, "PodSecurityPolicy is removed: label the namespaces for Pod Security Admission, "+
			"remove services.kube-api.pod_security_policy, and run `rke up` at 1.24")
	}
	if name := theirs.CloudProvider.Name; isInTree(name) && u.Minor == rke.CloudRemovedIn(name) {
		changes = append(changes, "the in-tree cloud provider "+name+" is removed: "+
			"install the cloud's controller manager and CSI driver, and set cloud_provider.name to external")
	}
	if theirs.Network.Plugin == "weave" && u.Minor == oldestMinor() {
		changes = append(changes, "RKE refuses Weave from this version on: set network.plugin to none, which leaves it running")
	}
	if apis := removedIn(e.DeprecatedAPIs, u.Minor); apis != nil {
		changes = append(changes, "these APIs are removed, and clients have requested them: "+strings.Join(apis, ", "))
	}
	if hosts := e.withDockerAfter(u.NewestDocker); hosts != nil {
		changes = append(changes, fmt.Sprintf("this rke knows Docker up to %s, and %s has a newer Docker: "+
			"add --ignore-docker-version", u.NewestDocker, plan.ShortList(hosts)))
	}
	return changes
}

func isInTree(cloud string) bool {
	return cloud != "" && !(config.CloudProvider{Name: cloud}).External()
}

// removedIn leaves out the APIs that Kubernetes' own components request.
func removedIn(apis []kube.DeprecatedAPI, minor int) []string {
	var names []string
	for _, api := range apis {
		ownUse := strings.HasPrefix(api.Name, "flowcontrol.") || strings.HasSuffix(api.Name, "/podsecuritypolicies")
		if api.RemovedIn == minor && !ownUse {
			names = append(names, api.Name)
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(names)))
}

func (e *checker) withDockerAfter(newest string) []string {
	limit := version.MustParseMajorMinor(newest)
	return e.in.Online.Where(func(n config.Node) bool {
		runs, err := version.ParseMajorMinor(e.in.Host(n.Name).Info.Version)
		return err == nil && limit.LessThan(runs)
	}).Names()
}
