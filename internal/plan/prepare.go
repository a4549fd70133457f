package plan

import (
	"bytes"
	"slices"
	"strings"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/docker"
	"github.com/slipway-k8s/slipway/internal/step"
	"github.com/slipway-k8s/slipway/services"
	"github.com/slipway-k8s/slipway/templates"
)

func (p *planner) image(reference string) docker.Image { return Image(p.Config, reference) }

// Image gives a reference its login.
func Image(c *config.Config, reference string) docker.Image {
	registry := c.RegistryFor(reference)
	return docker.Image{Reference: reference, User: registry.User, Password: string(registry.Password)}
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
		return &step.Pull{Host: host, Image: p.image(image)}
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
	p.add("Checks", 0, append(checks, p.checkPodImages()...)...)
	p.add("Pull images", 0, pulls...)
}

// checkPodImages looks for the images that containerd will pull and has not yet.
func (p *planner) checkPodImages() []step.Step {
	// Docker does the asking, and knows nothing of mirrors that only containerd is given.
	if strings.Contains(p.Config.Services.Containerd.ConfigPatch, "registry") {
		return nil
	}
	var checks []step.Step
	images, api := p.Config.Images(p.Version), p.world.API
	if i := slices.IndexFunc(p.changes, func(ch change) bool { return ch.deploys() && ch.component.Spec.Name == services.Containerd }); i >= 0 {
		checks = append(checks, step.CheckImage{Host: p.changes[i].host, Image: p.image(images.Pause)})
	}
	for _, image := range []string{images.Flannel, images.CoreDNS} {
		used := slices.ContainsFunc(p.Objects, func(o templates.Object) bool { return bytes.Contains(o.JSON, []byte(image)) })
		if used && (!p.State.Established || api != nil && p.Config.Network.Plugin != config.None && !api.Runs(image)) {
			checks = append(checks, step.CheckImage{Host: p.present[0].Name, Image: p.image(image)})
		}
	}
	return checks
}
