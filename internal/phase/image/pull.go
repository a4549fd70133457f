package image

import (
	"maps"
	"path"
	"slices"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/docker"
	"github.com/slipway-k8s/slipway/internal/phase"
	"github.com/slipway-k8s/slipway/internal/phase/component"
	"github.com/slipway-k8s/slipway/internal/plan"
	"github.com/slipway-k8s/slipway/services"
	"github.com/slipway-k8s/slipway/templates"
)

// Pulls remembers which images a plan pulls, so that each host pulls an image once.
type Pulls struct {
	in      phase.Input
	planned map[hostImage]bool
}

type hostImage struct{ host, reference string }

// NewPulls starts with no image planned.
func NewPulls(in phase.Input) Pulls { return Pulls{in, map[hostImage]bool{}} }

// Need returns the step that pulls an image. It is nil if the host has the image, or an earlier step pulls it.
func (p Pulls) Need(host, reference string) *Pull {
	if p.in.Host(host).Images.Has(reference) || p.planned[hostImage{host, reference}] {
		return nil
	}
	p.planned[hostImage{host, reference}] = true
	return new(PullOn(p.in.Config, p.in.Actual, host, reference))
}

// UpdateRegistryCAs gives each host the registries' CAs of cluster.yml, and removes any others that Slipway wrote.
func UpdateRegistryCAs(b *plan.Builder, in phase.Input) error {
	var steps []plan.Step
	for _, n := range in.Chosen() {
		h := in.Host(n.Name)
		trust := TrustRegistries{Host: n.Name, CAs: in.Config.RegistryCAs()}
		if h.Facts != nil {
			for _, file := range slices.Sorted(maps.Keys(h.Facts.Exists)) {
				registry := path.Base(path.Dir(file))
				if file == docker.CAPath(registry) && trust.CAs[registry] == "" {
					trust.Unused = append(trust.Unused, file)
				}
			}
			maps.DeleteFunc(trust.CAs, func(registry, ca string) bool {
				return h.Facts.Contents[docker.CAPath(registry)] == ca
			})
		}
		if len(trust.CAs)+len(trust.Unused) > 0 && !h.Unread() {
			steps = append(steps, trust)
		}
	}
	b.Add("Trust registries", steps...)
	return nil
}

// OfComponents returns the pulls for the containers that the run creates, other than those that are planned already.
func (p Pulls) OfComponents() []plan.Step {
	in := p.in
	var steps []plan.Step
	add := func(host, reference string) {
		if pull := p.Need(host, reference); pull != nil {
			steps = append(steps, *pull)
		}
	}
	for _, change := range in.Changes.Deploying() {
		add(change.Host, change.Component.Spec.Image)
	}
	for _, n := range in.Online {
		if component.NeedsPlugins(in, n.Name) {
			add(n.Name, in.Desired.Plugins().Installer.Image)
		}
	}
	return steps
}

// ImportWhereRunning loads pods' images from the archive on the hosts whose containerd runs already.
func ImportWhereRunning(b *plan.Builder, in phase.Input) error {
	addImports(b, in, in.Online.Where(func(n config.Node) bool { return in.Host(n.Name).Healthy(services.Containerd) }))
	return nil
}

// ImportWhereStarted does the same on the other hosts, once the run has started their containerd.
func ImportWhereStarted(b *plan.Builder, in phase.Input) error {
	addImports(b, in, in.Online.Where(func(n config.Node) bool {
		return !in.Host(n.Name).Healthy(services.Containerd)
	}))
	return nil
}

func addImports(b *plan.Builder, in phase.Input, nodes phase.Nodes) {
	archive, importsPause := in.Actual.Archive, PauseNeedsImport(in.Desired)
	if archive == nil && !importsPause {
		return
	}
	wanted := OfPods(in)
	// Restored pods need their images, though the manifests that name them were not read.
	if archive != nil && in.State.Restored {
		known := All(in)
		isKnown := func(reference string) bool { return slices.Contains(known, reference) }
		wanted = append(wanted, slices.DeleteFunc(archive.Names(), isKnown)...)
	}
	var steps []plan.Step
	for _, n := range nodes {
		for _, reference := range wanted {
			pull := PullOn(in.Config, in.Actual, n.Name, reference)
			needed := pull.Archived || importsPause && reference == pause(in.Desired)
			if needed && !IsPinned(in, n.Name, reference) {
				steps = append(steps, Import(pull))
			}
		}
	}
	atOnce, inTurn := SpareEtcd(in, steps)
	b.Add("Load pods' images", atOnce...)
	b.AddInOrder("Load pods' images on etcd hosts", inTurn...)
}

// IsPinned reports whether Slipway has put an image into a host's containerd.
func IsPinned(in phase.Input, host, reference string) bool {
	return slices.Contains(in.Host(host).Pinned, docker.FullName(reference))
}

// SpareEtcd splits some steps so that only one etcd host at a time unpacks an image.
// Unpacking delays etcd's fsync, and if it does so on a majority, every write waits.
func SpareEtcd(in phase.Input, steps []plan.Step) (atOnce, inTurn []plan.Step) {
	for _, s := range steps {
		if in.Host(s.Describe().Host).Containers[services.Etcd].Running {
			inTurn = append(inTurn, s)
		} else {
			atOnce = append(atOnce, s)
		}
	}
	return atOnce, inTurn
}

// UnpinUnused lets the kubelets collect the imported images that the cluster no longer needs.
func UnpinUnused(b *plan.Builder, in phase.Input) error {
	if in.Actual.Archive == nil || !in.Actual.Sources.Own {
		return nil
	}
	var steps []plan.Step
	wanted := All(in)
	for _, n := range in.Online {
		for _, reference := range in.Host(n.Name).Pinned {
			if !slices.Contains(wanted, reference) {
				steps = append(steps, Unpin{Host: n.Name, Image: reference})
			}
		}
	}
	b.Add("Unpin old images", steps...)
	return nil
}

// PodImageChecks returns the steps that look up the add-ons' images which containerd has yet to pull.
func PodImageChecks(in phase.Input) []plan.Step {
	// Docker looks the images up, and knows nothing of mirrors that only containerd is given.
	hasOwnMirrors := func(n config.Node) bool { return in.Config.For(n).Services.Containerd.Mentions("registry") }
	if slices.ContainsFunc(in.Online, hasOwnMirrors) {
		return nil
	}
	var checks []plan.Step
	check := func(host, reference string) {
		pull := PullOn(in.Config, in.Actual, host, reference)
		if !pull.Archived && !IsPinned(in, host, reference) {
			checks = append(checks, Check{Host: host, Image: pull.Image})
		}
	}
	for _, change := range in.Changes.Of(services.Containerd).Deploying() {
		if !in.Host(change.Host).Has(services.Containerd) || len(change.Differences) > 0 {
			check(change.Host, pause(in.Desired))
			break
		}
	}
	hosts := in.Online.Edge(false)
	if len(hosts) == 0 || in.APIUnseen() {
		return checks
	}
	for _, reference := range Of(in.Desired.AddOns) {
		inUse := slices.ContainsFunc(in.Desired.AddOns, func(o templates.Object) bool {
			return slices.Contains(in.Actual.API.Object(o.Ref).Images, reference)
		})
		if !in.State.Established || !inUse {
			check(hosts[0].Name, reference)
		}
	}
	return checks
}
