package plan

import (
	"fmt"
	"slices"
	"strings"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/internal/kube"
	"github.com/slipway-k8s/slipway/internal/step"
	"github.com/slipway-k8s/slipway/services"
)

// start runs at once whatever is not serving, since nothing more can be lost there.
func (p *planner) start(title string, names ...string) {
	p.add("Start "+title, 0, p.starts(names...)...)
}

func (p *planner) starts(names ...string) []step.Step {
	var steps []step.Step
	for _, ch := range p.changes {
		if ch.step != nil && !ch.rolls() && !ch.late && !ch.renews && slices.Contains(names, ch.name()) {
			// No pod can need the plugins before a host's first containerd runs.
			if ch.name() == services.Containerd && !p.world.Hosts[ch.host].has(services.Containerd) && p.needsPlugins(ch.host) {
				steps = append(steps, step.InstallPlugins{Host: ch.host, Plugins: p.Plugins()})
			}
			steps = append(steps, ch.step)
		}
	}
	return steps
}

func (p *planner) rolling(name string) []change {
	return slices.DeleteFunc(slices.Clone(p.changes), func(ch change) bool { return !ch.rolls() || ch.name() != name })
}

// roll replaces a serving component, one host at a time.
func (p *planner) roll(name string) {
	changes := p.rolling(name)
	role := map[string]config.Role{services.Etcd: config.Etcd, services.APIServer: config.ControlPlane}[name]
	if i := slices.IndexFunc(p.absent, func(n config.Node) bool { return n.Is(role) }); i >= 0 && len(changes) > 0 {
		p.Warnings = append(p.Warnings, fmt.Sprintf("%s is left as it is while %s is down, or two would be down at once", name, p.absent[i].Name))
		return
	}
	var steps []step.Step
	for i, ch := range changes {
		deploy := ch.step.(step.Deploy)
		switch name {
		case services.APIServer:
			deploy.Heirs = p.apiServersBut(ch.host)
		case services.Etcd:
			// The cluster's version moves once its last member has the new minor.
			deploy.OneWay = deploy.OneWay || i == len(changes)-1 && ch.changesImage() && p.etcdMinorChanges()
		}
		steps = append(steps, deploy)
	}
	p.add("Roll "+name, 1, steps...)
}

// awaitWaysToAPI waits for the API servers and proxies that have no step, and so no gate, of their own.
// They are not ready as soon as what they depend on is: a proxy takes a server back after two good checks.
func (p *planner) awaitWaysToAPI() {
	if !slices.ContainsFunc(p.Stages, func(s step.Stage) bool { return slices.ContainsFunc(s.Steps, interruptsAPI) }) {
		return
	}
	var steps []step.Step
	for _, ch := range p.changes {
		if ch.step == nil && (ch.name() == services.APIServer || ch.name() == services.APIProxy) {
			steps = append(steps, step.Revive{Host: ch.host, Component: ch.component, Reason: "what it depends on is restarted"})
		}
	}
	p.add("Wait for each host to reach the API", 0, steps...)
}

func interruptsAPI(s step.Step) bool {
	switch s := s.(type) {
	case step.Deploy:
		return s.Replaces && (s.Component.Spec.Name == services.Etcd || s.Component.Spec.Name == services.APIServer)
	case step.AwaitHosted:
		return s.Object.Name == services.APIServer
	case step.Mend:
		return s.Serving
	}
	return false
}

func (p *planner) apiServersBut(host string) []string {
	var hosts []string
	for _, n := range p.present {
		if n.Is(config.ControlPlane) && n.Name != host {
			hosts = append(hosts, n.Name)
		}
	}
	return hosts
}

// rollNodes takes the etcd and control-plane nodes first, then the workers, as upgrade_strategy says.
func (p *planner) rollNodes() {
	rolls, disturbed := map[string]step.RollNode{}, map[string]bool{}
	for _, name := range []string{services.Containerd, services.Kubelet, services.KubeProxy} {
		for _, ch := range p.rolling(name) {
			roll := rolls[ch.host]
			roll.Host, roll.Deploys = ch.host, append(roll.Deploys, ch.step.(step.Deploy))
			rolls[ch.host] = roll
			// Neither new keys nor kube-proxy alone are a reason to move pods.
			disturbed[ch.host] = disturbed[ch.host] || name != services.KubeProxy && !services.OnlyKeys(ch.differences)
		}
	}
	var uncordons []step.Step
	steps, sizes := map[config.Role][]step.Step{}, map[config.Role]int{}
	for _, n := range p.present {
		role := config.Worker
		if n.Is(config.Etcd) || n.Is(config.ControlPlane) {
			role = config.ControlPlane
		}
		sizes[role]++
		if roll, ok := rolls[n.Name]; ok {
			steps[role] = append(steps[role], p.finishRoll(roll, disturbed[n.Name]))
		} else if api := p.world.API; api != nil && kube.CordonedByUs(api.Nodes[n.Name]) && len(rolls) > 0 {
			// The others' pods need somewhere to go.
			uncordons = append(uncordons, p.mark(n))
		}
	}
	p.add("Lift cordons", 0, uncordons...)
	for _, role := range []config.Role{config.ControlPlane, config.Worker} {
		p.add("Roll "+strings.Replace(string(role), "controlplane", "control-plane", 1)+" nodes", p.Config.UpgradeStrategy.AtOnce(role, sizes[role]), steps[role]...)
	}
}

func (p *planner) finishRoll(roll step.RollNode, disturbed bool) step.RollNode {
	h, strategy := p.world.Hosts[roll.Host], p.Config.UpgradeStrategy
	was, err := config.ParseVersion(h.proven(services.Kubelet).Labels[services.VersionLabel])
	newMinor := err == nil && was.Minor != p.Version.Minor
	// An image of the user's may hold any version.
	if p.Config.SystemImages.Kubelet == "" {
		roll.Version = p.Version.String()
	}
	if strategy.Drain == nil && newMinor || strategy.Drain != nil && *strategy.Drain && disturbed {
		roll.Drain = &strategy.DrainInput
	}
	roll.Ready = p.world.API != nil && kube.NotReady(p.world.API.Nodes[roll.Host]) == ""
	return roll
}
