package plan

import (
	"slices"
	"strings"

	"github.com/slipway-k8s/slipway/docker"
	"github.com/slipway-k8s/slipway/internal/step"
	"github.com/slipway-k8s/slipway/services"
)

// A change is what one component on one host needs.
type change struct {
	host        string
	component   services.Component
	step        step.Step     // nil if its container is fine
	files       []docker.File // to write beforehand; no running container minds
	serving     bool          // it is healthy now, so stopping it costs something
	joins       bool          // it is an etcd member that is not one yet, which takes a step of its own
	late        bool          // it is a proxy whose port an API server still has
	renews      bool          // it takes up a new certificate while it serves
	differences []string
}

func (c change) deploys() bool {
	_, ok := c.step.(step.Deploy)
	return ok || c.joins
}

func (c change) name() string { return c.component.Spec.Name }

// rolls is true of a container that must be replaced while it serves.
func (c change) rolls() bool { return c.deploys() && c.serving && !c.joins }

func (c change) changesImage() bool { return slices.Contains(c.differences, "image") }

// stale returns the files that a host lacks, has otherwise, or has not finished changing.
func (h *Host) stale(files ...docker.File) []docker.File {
	if h.Facts == nil {
		if h.ClusterID() != "" {
			return nil // unknown; the plan warns of that
		}
		return files
	}
	return slices.DeleteFunc(slices.Clone(files), func(f docker.File) bool {
		return h.Facts.Files[f.Path] == f.Summary() && !h.Facts.Unsettled[f.Path]
	})
}

// staleLeaves reports whether a component is to get a new certificate, and whether the one that it had has expired.
func (p *planner) staleLeaves(c services.Component, stale []docker.File) (renewed, expired bool) {
	for _, leaf := range c.Leaves {
		if slices.ContainsFunc(stale, func(f docker.File) bool { return slices.Contains(leaf.Paths, f.Path) }) {
			renewed = true
			expired = expired || p.world.State != nil && p.world.State.PKI.Leaves[leaf.ID].Expired(p.Now)
		}
	}
	return renewed, expired
}

func (p *planner) changeOf(host string, c services.Component) change {
	name, h := c.Spec.Name, p.world.Hosts[host]
	ch := change{host: host, component: c, serving: h.Healthy(name)}
	stale := h.stale(c.Files...)
	if !h.has(name) {
		ch.files, ch.step = stale, step.Deploy{Host: host, Component: c}
		return ch
	}
	container := h.Containers[name]
	differences := c.Spec.Differences(container)
	if h.Facts == nil {
		differences = nil // the spec depends on facts
	}
	for _, f := range stale {
		if _, atStart := c.Spec.Reads[f.Path]; atStart && !slices.Contains(differences, f.Path) {
			differences = append(differences, f.Path)
		}
	}
	replace := step.Deploy{Host: host, Component: c, Replaces: true, Files: stale, Reason: "changed: " + strings.Join(differences, ", ")}
	previous, cutOff := h.Containers[docker.Previous(name)]
	ch.differences, replace.Serving = differences, ch.serving
	renewed, expired := p.staleLeaves(c, stale)
	reloads := renewed || c.Reload != "" && len(stale) > 0
	switch {
	case cutOff:
		replace.Reason = "an earlier replacement was cut off"
		// The new etcd may have run, and there is no telling how far the cluster went with it.
		replace.OneWay = name == services.Etcd && slices.Contains(c.Spec.Differences(previous), "image") && !slices.Contains(differences, "image")
		ch.step = replace
	case len(differences) > 0:
		ch.step = replace
	// Kubernetes' clients would go on for minutes over connections made with the old certificate.
	case reloads && !container.Running, renewed && c.Reload == "" && name != services.Etcd && (expired || !ch.serving):
		replace.Reason = "changed: " + step.FileNames(stale)
		ch.step = replace
	case reloads:
		ch.step, ch.renews = step.Reload{Host: host, Component: c, Files: stale}, renewed && ch.serving
	case !container.Running:
		ch.files, ch.step = stale, step.Revive{Host: host, Component: c, Stopped: true, Reason: "it is not running"}
	case !ch.serving:
		ch.files, ch.step = stale, step.Revive{Host: host, Component: c, Reason: h.Unhealthy[name]}
	default:
		ch.files = stale
	}
	return ch
}
