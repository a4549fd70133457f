package plan

import (
	"bytes"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/docker"
	"github.com/slipway-k8s/slipway/internal/state"
	"github.com/slipway-k8s/slipway/internal/step"
	"github.com/slipway-k8s/slipway/services"
	"github.com/slipway-k8s/slipway/templates"
)

// Options are the choices of one run.
type Options struct {
	SkipPortCheck       bool
	IgnoreDockerVersion bool
	// UpdateOnly leaves alone the etcd and control-plane containers that exist.
	UpdateOnly bool
}

type planner struct {
	*Desired
	Plan
	world   World
	options Options
	changes []change
}

// Up plans the way from the world to the desired cluster. The plan is empty if they agree.
func Up(d *Desired, w World, o Options) (Plan, error) {
	p := &planner{Desired: d, world: w, options: o}
	if err := errors.Join(p.checkChanges(), p.checkHosts()); err != nil {
		return Plan{}, err
	}
	for _, n := range d.Nodes {
		h := w.Hosts[n.Name]
		if h.Facts == nil && h.ClusterID() != "" {
			p.Warnings = append(p.Warnings, n.Name+": its helper container is not running, so this plan misses any change to its flags and files")
		}
		for _, c := range d.Components[n.Name] {
			if o.UpdateOnly && d.State.Established && isControlPlane(c.Spec.Name) && h.has(c.Spec.Name) {
				continue
			}
			p.changes = append(p.changes, changeOf(n.Name, h, c))
		}
	}
	p.checksAndPulls()
	p.saveState(p.State, p.stateReason())
	p.writeFiles()
	p.deploy("etcd", services.Etcd)
	if !p.State.Established {
		established := *p.State
		established.Established, established.Serial = true, established.Serial+1
		p.saveState(&established, "etcd holds data from here on")
		p.add("Copy the state", 0, p.copyState(&established)...)
	}
	p.deploy("API servers", services.APIServer)
	if err := p.saveKubeconfig(); err != nil {
		return Plan{}, err
	}
	p.deploy("controllers and runtime", services.ControllerManager, services.Scheduler, services.APIProxy, services.Containerd)
	p.deploy("nodes", services.Kubelet, services.KubeProxy)
	p.addOns()
	return p.Plan, nil
}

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
	for _, n := range p.Nodes {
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
			checks = append(checks, step.CheckImage{Host: p.Nodes[0].Name, Image: p.image(image)})
		}
	}
	return checks
}

func (p *planner) stateReason() string {
	old := p.world.State
	if old == nil {
		return "new keys and certificates"
	}
	var issued []string
	for _, id := range slices.Sorted(maps.Keys(p.PKI.Leaves)) {
		if p.PKI.Leaves[id] != old.PKI.Leaves[id] {
			issued = append(issued, id)
		}
	}
	if len(issued) > 0 {
		return "new certificates: " + step.Few(issued)
	}
	return "the file changed"
}

func (p *planner) saveState(s *state.State, reason string) {
	if old := p.world.State; old == nil || old.Serial != s.Serial {
		p.add("Save the state", 0, step.SaveState{State: s, Reason: reason})
	}
}

func stateFile(s *state.State) docker.File {
	return docker.File{Path: services.StatePath, Content: s.Encode(), Mode: 0o600}
}

func (p *planner) copyState(s *state.State) []step.Step {
	var steps []step.Step
	for _, n := range p.Config.NodesWith(config.ControlPlane) {
		steps = append(steps, step.WriteFiles{Host: n.Name, Files: []docker.File{stateFile(s)}})
	}
	return steps
}

func (p *planner) writeFiles() {
	files := map[string][]docker.File{}
	for _, n := range p.Nodes {
		h := p.world.Hosts[n.Name]
		// The marker goes first: it is what lets `remove` touch the rest.
		files[n.Name] = h.stale(p.markerFile(n, h))
		if n.Is(config.ControlPlane) {
			files[n.Name] = append(files[n.Name], h.stale(stateFile(p.State))...)
		}
	}
	for _, ch := range p.changes {
		for _, f := range ch.files {
			if !slices.Contains(files[ch.host], f) {
				files[ch.host] = append(files[ch.host], f)
			}
		}
	}
	var writes, installs []step.Step
	for _, n := range p.Nodes {
		if len(files[n.Name]) > 0 {
			writes = append(writes, step.WriteFiles{Host: n.Name, Files: files[n.Name]})
		}
		if p.needsPlugins(n.Name) {
			installs = append(installs, step.InstallPlugins{Host: n.Name, Plugins: p.Plugins()})
		}
	}
	p.add("Write keys and files", 0, writes...)
	p.add("Install CNI plugins", 0, installs...)
}

func (p *planner) markerFile(n config.Node, h *Host) docker.File {
	marker := services.Marker{ClusterID: p.ID, Folders: services.FoldersOf(p.Config).On(n)}
	if old := h.Marker(); old != nil {
		marker.Existed = old.Existed
	} else if h.Facts != nil {
		marker.Existed = slices.DeleteFunc(marker.Folders.Shared(), func(dir string) bool { return !h.Facts.Exists[dir] })
	}
	encoded, _ := json.Marshal(marker) // strings always encode
	return docker.File{Path: services.MarkerPath, Content: string(encoded) + "\n", Mode: 0o644}
}

func (p *planner) needsPlugins(host string) bool {
	h := p.world.Hosts[host]
	return len(h.stale(p.Plugins().Receipt)) > 0 ||
		h.Facts != nil && slices.ContainsFunc(services.PluginPaths(), func(path string) bool { return !h.Facts.Exists[path] })
}

// deploy starts at once whatever is not serving, and then replaces what is, a few hosts at a time.
func (p *planner) deploy(title string, names ...string) {
	var atOnce []step.Step
	rolling := map[string][]step.Step{}
	for _, ch := range p.changes {
		name := ch.component.Spec.Name
		replacement, replaces := ch.step.(step.Deploy)
		switch {
		case ch.step == nil || !slices.Contains(names, name):
		case replaces && ch.serving:
			replacement.Peers = p.peersOf(ch)
			rolling[name] = append(rolling[name], replacement)
		default:
			atOnce = append(atOnce, ch.step)
		}
	}
	p.add("Start "+title, 0, atOnce...)
	for _, name := range names {
		parallel := 1
		if !isControlPlane(name) {
			parallel = max(1, len(p.Nodes)/10)
		}
		p.add("Roll "+name, parallel, rolling[name]...)
	}
}

func isControlPlane(name string) bool {
	return slices.Contains([]string{services.Etcd, services.APIServer, services.ControllerManager, services.Scheduler}, name)
}

// peersOf returns the other etcd members: all must be healthy for one to stop.
func (p *planner) peersOf(ch change) map[string]services.Component {
	peers := map[string]services.Component{}
	for _, other := range p.changes {
		if ch.component.Spec.Name == services.Etcd && other.component.Spec.Name == services.Etcd && other.host != ch.host {
			peers[other.host] = other.component
		}
	}
	return peers
}

// saveKubeconfig keeps the server that the kubeconfig has, as long as it is still one.
func (p *planner) saveKubeconfig() error {
	var first *step.SaveKubeconfig
	for _, n := range p.Config.NodesWith(config.ControlPlane) {
		content, err := p.AdminKubeconfig(p.AdminServer(n))
		if err != nil || content == p.world.Kubeconfig {
			return err
		}
		if first == nil {
			first = &step.SaveKubeconfig{Content: content, Server: p.AdminServer(n)}
		}
	}
	p.add("Save the kubeconfig", 0, *first)
	return nil
}
