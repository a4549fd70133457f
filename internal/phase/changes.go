package phase

import (
	"slices"

	"github.com/slipway-k8s/slipway/docker"
	"github.com/slipway-k8s/slipway/internal/plan"
	"github.com/slipway-k8s/slipway/services"
)

// A Change is what one component on one host needs.
type Change struct {
	Host      string
	Component services.Component
	Step      plan.Step     // nil if the container is up to date and healthy, or joins etcd
	Files     []docker.File // to write beforehand; they affect no running container
	// Differences names the parts in which the container is not up to date.
	Differences []string
	Deploys     bool // a container is created or replaced
	Serving     bool // the component is healthy now, so stopping it costs something
	Late        bool // the component is a proxy whose port an API server still has
	Renews      bool // the component takes a new certificate while it serves
	Guarded     bool // the run's own connection goes through the container, so the host replaces it
}

// Name is the component's name.
func (c Change) Name() string { return c.Component.Spec.Name }

// Rolls is true of a container that the run must replace while it serves.
func (c Change) Rolls() bool { return c.Deploys && c.Serving && !c.Guarded }

// ChangesImage reports whether the container gets another image.
func (c Change) ChangesImage() bool { return slices.Contains(c.Differences, docker.ImagePart) }

// Changes has a change for each component on each online host, in the order of the nodes.
type Changes []Change

// Where returns the changes that match.
func (all Changes) Where(matches func(Change) bool) Changes {
	var found Changes
	for _, c := range all {
		if matches(c) {
			found = append(found, c)
		}
	}
	return found
}

// Of returns the changes of some components.
func (all Changes) Of(components ...string) Changes {
	return all.Where(func(c Change) bool { return slices.Contains(components, c.Name()) })
}

// Rolling returns the changes that replace a component while it serves.
func (all Changes) Rolling(component string) Changes { return all.Of(component).Where(Change.Rolls) }

// Deploying returns the changes that create or replace a container.
func (all Changes) Deploying() Changes { return all.Where(func(c Change) bool { return c.Deploys }) }

// FlagChecks returns one change for each block of cluster.yml whose new flags must be checked.
func (all Changes) FlagChecks() Changes {
	checked := map[string]bool{}
	var first Changes
	for _, c := range all.Deploying() {
		if block := c.Name() + " " + c.Component.Key; c.Component.FlagCheck != nil && !checked[block] {
			checked[block] = true
			first = append(first, c)
		}
	}
	return first
}

// Steps returns the steps of the changes that have one.
func (all Changes) Steps() []plan.Step {
	var steps []plan.Step
	for _, c := range all {
		if c.Step != nil {
			steps = append(steps, c.Step)
		}
	}
	return steps
}
