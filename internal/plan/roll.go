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
	for _, n := range p.present {
		_, rolled := rolls[n.Name]
		if api := p.world.API; !rolled && api != nil && kube.CordonedByUs(api.Nodes[n.Name]) && len(rolls) > 0 {
			// The others' pods need somewhere to go.
			uncordons = append(uncordons, p.mark(n))
		}
	}
	p.add("Lift cordons", 0, uncordons...)
	for _, role := range []config.Role{config.ControlPlane, config.Worker} {
		p.rollWithinBudget(role, rolls, disturbed)
	}
}

// budgetRole says which max_unavailable counts for a node.
func budgetRole(n config.Node) config.Role {
	if n.Is(config.Etcd) || n.Is(config.ControlPlane) {
		return config.ControlPlane
	}
	return config.Worker
}

// isDown is true of a node that serves no pod now, and that this run does not start.
func (p *planner) isDown(n config.Node) bool {
	if p.world.Hosts[n.Name] == nil {
		_, member := p.world.State.Node(n.Name)
		return member && !n.Edge
	}
	api := p.world.API
	if api == nil || api.Nodes[n.Name] == nil || p.Config.Network.Plugin == config.None || kube.NotReady(api.Nodes[n.Name]) == "" {
		return false
	}
	return !slices.ContainsFunc(p.changes, func(ch change) bool { return ch.host == n.Name && ch.step != nil && !ch.serving })
}

// rollWithinBudget counts the nodes that are down already against max_unavailable. Those that can be reached go first.
func (p *planner) rollWithinBudget(role config.Role, rolls map[string]step.RollNode, disturbed map[string]bool) {
	var first, rest []step.Step
	var down, mayRecover []string
	size, disturbs := 0, false
	for _, n := range p.Nodes {
		if budgetRole(n) != role {
			continue
		}
		size++
		roll, rolled := rolls[n.Name]
		switch isDown := p.isDown(n); {
		case rolled && isDown:
			first, mayRecover = append(first, p.finishRoll(roll, disturbed[n.Name])), append(mayRecover, n.Name)
		case rolled:
			rest, disturbs = append(rest, p.finishRoll(roll, disturbed[n.Name])), disturbs || disturbed[n.Name]
		case isDown:
			down = append(down, n.Name)
		}
	}
	title := "Roll " + strings.Replace(string(role), "controlplane", "control-plane", 1) + " nodes"
	budget := p.Config.UpgradeStrategy.AtOnce(role, size)
	p.add(title+" that are not Ready", 0, first...)
	// New keys, or a new kube-proxy, take no node out of service.
	if disturbs {
		budget -= len(down)
	}
	switch {
	case disturbs && budget < 1:
		p.Unresolved = append(p.Unresolved, fmt.Errorf("%d nodes are left as they are, since %s is down and max_unavailable_%s allows no more\n"+
			"bring it back, drop it from cluster.yml, or raise that limit under upgrade_strategy", len(rest), step.Few(down), role))
		p.heldBack = true
		return
	case disturbs && mayRecover != nil:
		p.add("Wait for those nodes", 0, step.AwaitReady{Nodes: mayRecover, NoDNS: true})
	}
	p.add(title, budget, rest...)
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
