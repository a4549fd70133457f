package plan

import (
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/docker"
	"github.com/slipway-k8s/slipway/internal/step"
	"github.com/slipway-k8s/slipway/services"
	"github.com/slipway-k8s/slipway/templates"
)

// Image gives a reference its login and its mirrors.
func Image(c *config.Config, reference string) docker.Image {
	withLogin := func(reference string) docker.Image {
		registry := c.RegistryFor(reference)
		return docker.Image{Reference: reference, User: registry.User, Password: string(registry.Password)}
	}
	image := withLogin(reference)
	for _, mirrored := range c.Mirrored(reference) {
		image.Mirrors = append(image.Mirrors, withLogin(mirrored))
	}
	return image
}

// Pull is the step that gives a host's Docker an image.
func (w World) Pull(c *config.Config, host, reference string) step.Pull {
	return step.Pull{Host: host, Image: Image(c, reference), Archived: w.Archive.Has(reference, w.Hosts[host].Info.Architecture)}
}

func imagesOf(objects []templates.Object) []string {
	var all []string
	for _, o := range objects {
		all = append(all, o.Images()...)
	}
	return slices.Compact(slices.Sorted(slices.Values(all)))
}

// podImages lists those of the pause container, the add-ons, and the user's manifests and charts.
func (d *Desired) podImages(w World) []string {
	return append(imagesOf(slices.Concat(d.Objects, d.Own, w.ChartObjects)), d.Config.Images(d.Version).Pause)
}

// Images lists every image that the cluster pulls.
func (d *Desired) Images(w World) []string {
	all := append(d.podImages(w), d.Config.Images(d.Version).Helper, d.Plugins().Installer.Image)
	for _, components := range d.Components {
		for _, c := range components {
			all = append(all, c.Spec.Image)
		}
	}
	if d.Hosted != nil {
		all = append(all, imagesOf(d.Hosted.Objects())...)
	}
	for i, image := range all {
		all[i] = docker.FullName(image)
	}
	return slices.Compact(slices.Sorted(slices.Values(all)))
}

// PauseNeedsImport is true if only the kubelet can get a login for the pause image, which containerd pulls by itself.
func (d *Desired) PauseNeedsImport() bool {
	registry := d.Config.RegistryFor(d.Config.Images(d.Version).Pause)
	return registry.User != "" && d.Config.Provided(registry)
}

func (p *planner) trustRegistries() {
	var steps []step.Step
	for _, n := range p.present {
		h := p.world.Hosts[n.Name]
		trust := step.TrustRegistries{Host: n.Name, CAs: p.Config.RegistryCAs()}
		if h.Facts != nil {
			for _, file := range slices.Sorted(maps.Keys(h.Facts.Exists)) {
				if registry := path.Base(path.Dir(file)); file == docker.CAPath(registry) && trust.CAs[registry] == "" {
					trust.Dropped = append(trust.Dropped, file)
				}
			}
			maps.DeleteFunc(trust.CAs, func(registry, ca string) bool { return h.Facts.Contents[docker.CAPath(registry)] == ca })
		}
		if len(trust.CAs)+len(trust.Dropped) > 0 && (h.Facts != nil || h.ClusterID() == "") {
			steps = append(steps, trust)
		}
	}
	p.add("Trust registries", 0, steps...)
}

// importImages serves the hosts whose containerd runs already, or else the others.
func (p *planner) importImages(running bool) {
	var steps []step.Step
	wanted, pause := p.podImages(p.world), p.Config.Images(p.Version).Pause
	// Restored pods need their images, though the manifests that name them were not read.
	if archive := p.world.Archive; archive != nil && p.State.Restored {
		known := p.Images(p.world)
		wanted = append(wanted, slices.DeleteFunc(archive.Names(), func(image string) bool { return slices.Contains(known, image) })...)
	}
	for _, n := range p.present {
		h := p.world.Hosts[n.Name]
		for _, image := range wanted {
			pull := p.world.Pull(p.Config, n.Name, image)
			needed := pull.Archived || image == pause && p.PauseNeedsImport()
			if needed && h.Healthy(services.Containerd) == running && !slices.Contains(h.Pinned, docker.FullName(image)) {
				steps = append(steps, step.Import(pull))
			}
		}
	}
	p.addImages("Load pods' images", steps)
}

// addImages gives the hosts on which etcd runs one image at a time between them.
// Unpacking delays etcd's fsync, and if it does so on a majority, every write waits.
func (p *planner) addImages(name string, steps []step.Step) {
	var atOnce, inTurn []step.Step
	for _, s := range steps {
		if p.world.Hosts[s.Describe().Host].Containers[services.Etcd].Running {
			inTurn = append(inTurn, s)
		} else {
			atOnce = append(atOnce, s)
		}
	}
	p.add(name, 0, atOnce...)
	p.addInOrder(name+" on etcd hosts", inTurn...)
}

func (p *planner) unpinImages() {
	if p.world.Archive == nil || !p.world.Sources.Own {
		return
	}
	var steps []step.Step
	wanted := p.Images(p.world)
	for _, n := range p.present {
		for _, image := range p.world.Hosts[n.Name].Pinned {
			if !slices.Contains(wanted, image) {
				steps = append(steps, step.Unpin{Host: n.Name, Image: image})
			}
		}
	}
	p.add("Unpin old images", 0, steps...)
}

// checkPodImages looks for the add-ons' images that containerd will pull and has not yet.
func (p *planner) checkPodImages() []step.Step {
	// Docker does the asking, and knows nothing of mirrors that only containerd is given.
	if strings.Contains(p.Config.Services.Containerd.ConfigPatch, "registry") {
		return nil
	}
	var checks []step.Step
	check := func(host, image string) {
		if pull := p.world.Pull(p.Config, host, image); !pull.Archived && !slices.Contains(p.world.Hosts[host].Pinned, docker.FullName(image)) {
			checks = append(checks, step.CheckImage{Host: host, Image: pull.Image})
		}
	}
	pause := p.Config.Images(p.Version).Pause
	if i := slices.IndexFunc(p.changes, func(ch change) bool {
		return ch.deploys() && ch.name() == services.Containerd && (!p.world.Hosts[ch.host].has(ch.name()) || len(ch.differences) > 0)
	}); i >= 0 {
		check(p.changes[i].host, pause)
	}
	api := p.world.API
	for _, image := range imagesOf(p.Objects) {
		inUse := api != nil && slices.ContainsFunc(p.Objects, func(o templates.Object) bool { return slices.Contains(api.Objects[o.Key()].Images, image) })
		if i := slices.IndexFunc(p.present, func(n config.Node) bool { return !n.Edge }); i >= 0 && (!p.State.Established || api != nil && !inUse) {
			check(p.present[i].Name, image)
		}
	}
	return checks
}
