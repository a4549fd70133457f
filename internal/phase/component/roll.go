package component

import (
	"fmt"
	"slices"
	"strings"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/internal/phase"
	"github.com/slipway-k8s/slipway/internal/phase/member"
	"github.com/slipway-k8s/slipway/internal/plan"
	"github.com/slipway-k8s/slipway/services"
)

// RollTier is the phase that replaces the serving components of a tier: one component, and one host, at a time.
func RollTier(tier services.Tier) phase.Func {
	return func(b *plan.Builder, in phase.Input) error {
		for _, name := range services.InTiers(tier) {
			roll(b, in, name)
		}
		return nil
	}
}

func roll(b *plan.Builder, in phase.Input, name string) {
	changes := in.Changes.Rolling(name)
	var role config.Role // of the hosts that must all be up while this component rolls
	switch name {
	case services.Etcd:
		role = config.Etcd
	case services.APIServer:
		role = config.ControlPlane
	}
	if down := in.Unreachable.With(role); len(down) > 0 && len(changes) > 0 {
		b.Warn(fmt.Sprintf("%s is left as it is while %s is down, since an update would take a second host down",
			name, down[0].Name))
		return
	}
	var steps []plan.Step
	for i, change := range changes {
		deploy := change.Step.(Deploy)
		if name == services.APIServer {
			deploy.OtherAPIServers = in.OtherAPIServers(change.Host)
			if beside, runs := in.Desired.Component(change.Host, services.ControllerManager); runs {
				deploy.ControllerManager = &beside
			}
		}
		// The version of the etcd cluster moves once its last member has the new minor.
		lastMember := name == services.Etcd && i == len(changes)-1
		if lastMember && change.ChangesImage() && member.MinorChanges(in) {
			deploy.OneWay = true
		}
		steps = append(steps, deploy)
	}
	b.AddRolling("Roll "+name, 1, steps...)
}

// RenewCertificates gives serving components their new certificates, one host at a time.
func RenewCertificates(b *plan.Builder, in phase.Input) error {
	b.AddRolling("Renew certificates", 1, in.Changes.Where(func(c phase.Change) bool { return c.Renews }).Steps()...)
	return nil
}

// AwaitControllers waits for a leader after a change to the controller managers' flags.
func AwaitControllers(b *plan.Builder, in phase.Input) error {
	isFlag := func(part string) bool { return strings.HasPrefix(part, "--") }
	for _, change := range in.Changes.Of(services.ControllerManager) {
		if slices.ContainsFunc(change.Differences, isFlag) {
			b.Add("Wait for the controllers", AwaitLeader{Host: change.Host})
			break
		}
	}
	return nil
}

// AwaitAPIOnEveryHost waits for the API servers and proxies that have no step, and so no health gate, of their own.
// They recover a little later than what they depend on: a proxy takes a server back after two good checks.
func AwaitAPIOnEveryHost(b *plan.Builder, in phase.Input) error {
	if !b.Has(func(d plan.Description) bool { return d.InterruptsAPI }) {
		return nil
	}
	var steps []plan.Step
	for _, change := range in.Changes.Of(services.APIServer, services.APIProxy) {
		if change.Step == nil {
			steps = append(steps, Start{
				Host: change.Host, Component: change.Component, Reason: "a component that it depends on is restarted",
			})
		}
	}
	b.Add("Wait for each host to reach the API", steps...)
	return nil
}
