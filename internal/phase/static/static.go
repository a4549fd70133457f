// Package static plans the static pods of cluster.yml: their images, their files, and the wait until they are ready.
package static

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/docker"
	"github.com/slipway-k8s/slipway/internal/actual"
	"github.com/slipway-k8s/slipway/internal/desired"
	"github.com/slipway-k8s/slipway/internal/phase"
	"github.com/slipway-k8s/slipway/internal/phase/image"
	"github.com/slipway-k8s/slipway/internal/plan"
	"github.com/slipway-k8s/slipway/internal/staticpod"
	"github.com/slipway-k8s/slipway/services"
)

// filesOn lists the static pods' manifests and data that a host has.
func filesOn(c *config.Config, h *actual.Host) []string {
	if h == nil || h.Facts == nil {
		return nil
	}
	folders := services.FoldersOf(c)
	var files []string
	for file := range h.Facts.Files {
		if staticpod.Owns(folders, file) {
			files = append(files, file)
		}
	}
	slices.Sort(files)
	return files
}

// Concerns reports whether a host has static pods, or should have some.
func Concerns(d *desired.Cluster, node string, h *actual.Host) bool {
	return len(d.StaticPods[node].Pods) > 0 || filesOn(d.Config, h) != nil
}

func unusedFiles(in phase.Input, node string) []string {
	wanted := in.Desired.StaticPods[node].Files()
	return slices.DeleteFunc(filesOn(in.Config, in.Host(node)), func(file string) bool {
		return slices.ContainsFunc(wanted, func(f docker.File) bool { return f.Path == file })
	})
}

func changedPods(in phase.Input, node string) []staticpod.Pod {
	return slices.DeleteFunc(slices.Clone(in.Desired.StaticPods[node].Pods), func(p staticpod.Pod) bool {
		return len(in.Host(node).StaleFiles(p.Files()...)) == 0
	})
}

// Pending reports whether `up` would change an online node's static pods.
func Pending(in phase.Input, node string) bool {
	return len(changedPods(in, node))+len(unusedFiles(in, node)) > 0
}

// Apply gives each node its static pods. The images come first, so a link that fails half way leaves the old pods running.
func Apply(b *plan.Builder, in phase.Input) error {
	var imports, writes, deletions []plan.Step
	for _, n := range in.Chosen() {
		if !Concerns(in.Desired, n.Name, in.Host(n.Name)) {
			continue
		}
		imports = append(imports, importsOf(in, n)...)
		present := filesOn(in.Config, in.Host(n.Name))
		for _, p := range changedPods(in, n.Name) {
			exists := slices.Contains(present, p.Manifest.Path)
			writes = append(writes, Write{Host: n.Name, Pod: p, Replaces: exists, DataFolder: in.Folders().StaticPodData()})
		}
		if unused := unusedFiles(in, n.Name); len(unused) > 0 {
			deletions = append(deletions, Delete{Host: n.Name, Paths: unused, Folders: in.Folders()})
		}
	}
	b.Add("Load static pods' images", imports...)
	recordPods(b, in, false)
	b.Add("Write static pods", writes...)
	b.Add("Delete static pods", deletions...)
	return narrowGuard(b, in)
}

func importsOf(in phase.Input, n config.Node) []plan.Step {
	var steps []plan.Step
	h := in.Host(n.Name)
	for _, reference := range image.FullNames(in.Desired.StaticPods[n.Name].Images()) {
		if image.IsPinned(in, n.Name, reference) {
			continue
		}
		pull := image.PullOn(in.Config, in.Actual, n.Name, reference)
		if n.Edge && !pull.Archived {
			steps = append(steps, image.ImportOnHost{Pull: pull, DockerSocket: n.DockerSocket, Keep: h.Images.Has(reference)})
		} else {
			steps = append(steps, image.Import(pull))
		}
	}
	return steps
}

func reported(in phase.Input, node string) []corev1.Pod {
	if in.Actual.API == nil {
		return nil
	}
	return in.Actual.API.StaticPods[node]
}

// Await waits for each static pod that has changed, or that is not ready. So every run fails while one is broken.
// Then it lets the kubelets collect the images of the pods that are gone.
func Await(b *plan.Builder, in phase.Input) error {
	var waits, unpins []plan.Step
	for _, n := range in.Chosen() {
		pods := in.Desired.StaticPods[n.Name].Pods
		trouble := strings.Join(Troubles(pods, reported(in, n.Name)), "; ")
		// A run that has not read the user's manifests, such as a rotation, waits only for what it writes.
		if len(changedPods(in, n.Name)) > 0 || trouble != "" && in.Actual.Sources.Own {
			waits = append(waits, AwaitPods{Host: n.Name, Pods: pods, Timeout: in.Config.AddonTimeout.Value()})
		} else if trouble != "" {
			b.Warn(n.Name + ": " + trouble)
		}
		unpins = append(unpins, unpinsOf(in, n.Name)...)
	}
	b.Add("Wait for the static pods", waits...)
	b.Add("Unpin static pods' old images", unpins...)
	return nil
}

func unpinsOf(in phase.Input, node string) []plan.Step {
	var old []string
	for _, pod := range reported(in, node) {
		for _, container := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
			old = append(old, container.Image)
		}
	}
	if old == nil || !Pending(in, node) {
		return nil
	}
	wanted := image.FullNames(slices.Concat(image.OfPods(in), in.Desired.StaticPods[node].Images()))
	var steps []plan.Step
	for _, reference := range image.FullNames(old) {
		if image.IsPinned(in, node, reference) && !slices.Contains(wanted, reference) {
			steps = append(steps, image.Unpin{Host: node, Image: reference})
		}
	}
	return steps
}
