// Package image plans how images reach the hosts: Docker pulls the components' images, and containerd the pods'.
package image

import (
	"slices"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/docker"
	"github.com/slipway-k8s/slipway/internal/actual"
	"github.com/slipway-k8s/slipway/internal/desired"
	"github.com/slipway-k8s/slipway/internal/phase"
	"github.com/slipway-k8s/slipway/templates"
)

// Resolve gives an image reference its login and its mirrors.
func Resolve(c *config.Config, reference string) docker.Image {
	withLogin := func(reference string) docker.Image {
		registry := c.RegistryFor(reference)
		return docker.Image{Reference: reference, User: registry.User, Password: string(registry.Password)}
	}
	resolved := withLogin(reference)
	for _, mirrored := range c.Mirrored(reference) {
		resolved.Mirrors = append(resolved.Mirrors, withLogin(mirrored))
	}
	return resolved
}

// PullOn is the step that gives a host's Docker an image.
func PullOn(c *config.Config, seen actual.Cluster, host, reference string) Pull {
	archived := seen.Archive.Has(reference, seen.Hosts[host].Info.Architecture)
	return Pull{Host: host, Image: Resolve(c, reference), Archived: archived}
}

// Of lists the images of some objects' pods.
func Of(objects []templates.Object) []string {
	var all []string
	for _, o := range objects {
		all = append(all, o.Images()...)
	}
	return slices.Compact(slices.Sorted(slices.Values(all)))
}

func pause(d *desired.Cluster) string { return d.Config.Images(d.Version).Pause }

// OfPods lists the images of the add-ons, the user's manifests and charts, and the pause container.
func OfPods(in phase.Input) []string {
	all := append(Of(slices.Concat(in.Desired.Objects(), in.Actual.ChartObjects)), pause(in.Desired))
	// The provisioner starts pods of its own.
	if helper := in.Config.Images(in.Desired.Version).Helper; in.Config.Storage.Provider == config.LocalPath {
		all = append(slices.DeleteFunc(all, func(image string) bool { return image == helper }), helper)
	}
	return all
}

// All lists every image that the cluster pulls.
func All(in phase.Input) []string {
	d := in.Desired
	all := append(OfPods(in), in.Config.Images(d.Version).Helper, d.Plugins().Installer.Image)
	all = append(all, in.ControlPlane.Images()...)
	for _, pods := range d.StaticPods {
		all = append(all, pods.Images()...)
	}
	for _, components := range d.Components {
		for _, c := range components {
			all = append(all, c.Spec.Image)
		}
	}
	return FullNames(all)
}

// FullNames spells some images as containerd does, and lists each image once.
func FullNames(references []string) []string {
	var names []string
	for _, reference := range references {
		names = append(names, docker.FullName(reference))
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// PauseNeedsImport is true if only the kubelet can get a login for the pause image, which containerd pulls by itself.
func PauseNeedsImport(d *desired.Cluster) bool {
	registry := d.Config.RegistryFor(pause(d))
	return registry.User != "" && d.Config.Provided(registry)
}
