// Package component plans the containers on the hosts: it finds what each one needs, and starts, rolls or removes it.
package component

import (
	"slices"
	"strings"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/docker"
	"github.com/slipway-k8s/slipway/internal/actual"
	"github.com/slipway-k8s/slipway/internal/phase"
	"github.com/slipway-k8s/slipway/internal/phase/persist"
	"github.com/slipway-k8s/slipway/internal/plan"
	"github.com/slipway-k8s/slipway/internal/state"
	"github.com/slipway-k8s/slipway/services"
)

// FindChanges compares every component on each host that the run may change with its container.
func FindChanges(in phase.Input) phase.Changes {
	var changes phase.Changes
	for _, n := range in.Chosen() {
		for _, c := range in.Desired.Components[n.Name] {
			changes = append(changes, changesOf(in, n, c)...)
		}
	}
	return changes
}

func changesOf(in phase.Input, n config.Node, c services.Component) phase.Changes {
	name, h := c.Spec.Name, in.Host(n.Name)
	if name == services.Etcd && in.Members.Joins(n.Name) {
		return phase.Changes{{Host: n.Name, Component: c, Files: h.StaleFiles(c.Files...), Deploys: true}}
	}
	if leftByUpdateOnly(in, n, name) && h.Has(name) {
		return nil
	}
	change := Compare(in, n.Name, c)
	switch name {
	case services.Kubelet:
		return kubeletChanges(in, change)
	case services.Etcd:
		return etcdChanges(in, change)
	case services.APIProxy:
		change.Late = h.Has(services.APIServer) && change.Step != nil
	}
	if h.ThroughTunnel && services.CarriesTunnel(name) {
		change = guarded(change)
	}
	return phase.Changes{change}
}

// guarded turns a reload into a replacement too: a proxy that refuses its new files runs on, and fails at the next boot.
func guarded(change phase.Change) phase.Change {
	if reload, reloads := change.Step.(Reload); reloads {
		change.Deploys, change.Renews = true, false
		change.Step = Deploy{
			Host: reload.Host, Component: reload.Component, Replaces: true, Files: reload.Files,
			Reason: reload.Describe().Reason,
		}
	}
	change.Guarded = change.Deploys
	return change
}

func leftByUpdateOnly(in phase.Input, n config.Node, name string) bool {
	// A new etcd member is of no use until the API servers know it.
	membersChange := in.Members.Joining != nil || in.Members.Departing != nil
	if !in.Options.UpdateOnly || !in.State.Established || membersChange {
		return false
	}
	return services.InControlPlane(name) || name == services.TunnelAgent && n.Is(config.ControlPlane)
}

func kubeletChanges(in phase.Input, change phase.Change) phase.Changes {
	onlyKeys := change.Rolls() && services.OnlyKeys(change.Differences)
	if onlyKeys && in.State.Rotations.Tokens.Phase == state.Switch && in.APIServersHeldBack() {
		return nil // the kubelet would fetch tokens of the old key
	}
	// A kubelet registers only when it starts. Its node may have been deleted, or it may have missed a restore.
	if change.Step == nil && Unregistered(in, change.Host) {
		change.Step = Deploy{
			Host: change.Host, Component: change.Component, Replaces: true, Reason: "the node is not in the API",
		}
		change.Deploys, change.Serving = true, false
	}
	return phase.Changes{change}
}

// etcdChanges starts a stopped member before it is upgraded.
// A new etcd gets the data only after a snapshot, and one member at a time.
func etcdChanges(in phase.Input, change phase.Change) phase.Changes {
	_, interrupted := in.Host(change.Host).Containers[docker.Previous(services.Etcd)]
	upgrades := in.State.Established && change.ChangesImage()
	if !upgrades || change.Serving || interrupted {
		return phase.Changes{change}
	}
	start := phase.Change{Host: change.Host, Component: change.Component}
	start.Step = Start{Host: change.Host, Component: change.Component, Stopped: true, Reason: "it is to be upgraded"}
	deploy := change.Step.(Deploy)
	deploy.Serving = true
	change.Step, change.Serving = deploy, true
	return phase.Changes{start, change}
}

// Unregistered is true of a node that has a kubelet, and is not in the API.
func Unregistered(in phase.Input, host string) bool {
	api := in.Actual.API
	return api != nil && api.Node(host) == nil && in.Host(host).Has(services.Kubelet)
}

// Compare says what one component needs to be up to date and healthy.
func Compare(in phase.Input, host string, c services.Component) phase.Change {
	name, h := c.Spec.Name, in.Host(host)
	change := phase.Change{Host: host, Component: c, Serving: h.Healthy(name)}
	stale := h.StaleFiles(c.Files...)
	if !h.Has(name) {
		change.Files, change.Step, change.Deploys = stale, Deploy{Host: host, Component: c}, true
		return change
	}
	change.Differences = differences(h, c, stale)
	replace := Deploy{Host: host, Component: c, Replaces: true, Files: stale, Serving: change.Serving}
	previous, interrupted := h.Containers[docker.Previous(name)]
	running := h.Containers[name].Running
	renewed, expired := staleCertificates(in, c, stale)
	reloads := renewed || c.Reload != "" && len(stale) > 0
	// Kubernetes' clients would go on for minutes over connections made with the old certificate.
	keepsConnections := c.Reload == "" && name != services.Etcd
	oldCertificateFails := expired || !change.Serving
	mustReconnect := renewed && keepsConnections && oldCertificateFails
	switch {
	case interrupted:
		replace.Reason = "an earlier replacement was interrupted"
		// The new etcd may have run, and there is no telling how far the cluster went with it.
		newImageRan := slices.Contains(c.Spec.Differences(previous), docker.ImagePart) && !change.ChangesImage()
		replace.OneWay = name == services.Etcd && newImageRan
		change.Step, change.Deploys = replace, true
	case len(change.Differences) > 0:
		replace.Reason = "changed: " + strings.Join(change.Differences, ", ")
		change.Step, change.Deploys = replace, true
	case reloads && !running, mustReconnect:
		replace.Reason = "changed: " + persist.FileNames(stale)
		change.Step, change.Deploys = replace, true
	case reloads:
		change.Step, change.Renews = Reload{Host: host, Component: c, Files: stale}, renewed && change.Serving
	case !running:
		change.Files, change.Step = stale, Start{Host: host, Component: c, Stopped: true, Reason: "it is not running"}
	case !change.Serving:
		change.Files, change.Step = stale, Start{Host: host, Component: c, Reason: h.Unhealthy[name]}
	default:
		change.Files = stale
	}
	return change
}

// differences names the parts of a container's spec that have changed, and the stale files that it reads at start.
func differences(h *actual.Host, c services.Component, stale []docker.File) []string {
	var parts []string
	// The spec depends on the host's facts.
	if h.Facts != nil {
		parts = c.Spec.Differences(h.Containers[c.Spec.Name])
	}
	for _, f := range stale {
		if _, readAtStart := c.Spec.Reads[f.Path]; readAtStart && !slices.Contains(parts, f.Path) {
			parts = append(parts, f.Path)
		}
	}
	return parts
}

// staleCertificates reports whether a component gets a new certificate, and whether its old certificate has expired.
func staleCertificates(in phase.Input, c services.Component, stale []docker.File) (renewed, expired bool) {
	old := in.Actual.State
	for _, leaf := range c.Leaves {
		if slices.ContainsFunc(stale, func(f docker.File) bool { return slices.Contains(leaf.Paths, f.Path) }) {
			renewed = true
			if old != nil && old.PKI.Leaves[leaf.ID].Expired(in.Desired.Now) {
				expired = true
			}
		}
	}
	return renewed, expired
}

// WarnOfUnreadHosts warns of each host whose changes a preview cannot see.
func WarnOfUnreadHosts(b *plan.Builder, in phase.Input) error {
	for _, n := range in.Online {
		if in.Host(n.Name).Unread() {
			b.Warn(n.Name + ": the helper container is not running, " +
				"so this plan cannot show changes to the host's flags and files")
		}
	}
	return nil
}
