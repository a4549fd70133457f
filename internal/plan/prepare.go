package plan

import (
	"maps"
	"slices"

	"github.com/slipway-k8s/slipway/internal/step"
)

// dropOneOffs removes the containers of steps that were cut off, which this run may have no cause to repeat.
func (p *planner) dropOneOffs() {
	var steps []step.Step
	for _, host := range slices.Sorted(maps.Keys(p.world.Hosts)) {
		all := p.world.Hosts[host].Containers
		if left := slices.DeleteFunc(slices.Sorted(maps.Keys(all)), func(name string) bool { return !all[name].OneOff() }); len(left) > 0 {
			steps = append(steps, step.Retire{Host: host, Names: left, Reason: "left by a run that was cut off"})
		}
	}
	p.add("Clear up", 0, steps...)
}

// checksAndPulls puts what is quick to fail before what is slow, and both before any change.
func (p *planner) checksAndPulls() {
	var checks, pulls []step.Step
	if !p.options.SkipPortCheck {
		checks = append(p.checkPaths(), p.checkOverlay()...)
	}
	type copyOf struct{ host, image string }
	planned := map[copyOf]bool{}
	pull := func(host, image string) *step.Pull {
		if p.world.Hosts[host].Images.Has(image) || planned[copyOf{host, image}] {
			return nil
		}
		planned[copyOf{host, image}] = true
		return new(p.world.Pull(p.Config, host, image))
	}
	flagsChecked := map[string]bool{}
	for _, ch := range p.changes {
		if c := ch.component; ch.deploys() && c.FlagCheck != nil && !flagsChecked[c.Spec.Name] {
			flagsChecked[c.Spec.Name] = true
			checks = append(checks, step.CheckFlags{Host: ch.host, Component: c, Pull: pull(ch.host, c.Spec.Image)})
		}
	}
	add := func(host, image string) {
		if s := pull(host, image); s != nil {
			pulls = append(pulls, *s)
		}
	}
	for _, ch := range p.changes {
		if ch.deploys() {
			add(ch.host, ch.component.Spec.Image)
		}
	}
	for _, n := range p.present {
		if p.needsPlugins(n.Name) {
			add(n.Name, p.Plugins().Installer.Image)
		}
	}
	p.trustRegistries()
	p.add("Checks", 0, append(checks, p.checkPodImages()...)...)
	p.addImages("Pull images", pulls)
	p.importImages(true)
}
