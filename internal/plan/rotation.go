package plan

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/internal/kube"
	"github.com/slipway-k8s/slipway/internal/state"
	"github.com/slipway-k8s/slipway/internal/step"
	"github.com/slipway-k8s/slipway/pki"
	"github.com/slipway-k8s/slipway/services"
)

// Rotate is which rotations a run carries on. That of the encryption key needs no asking.
type Rotate struct {
	CA, Tokens bool
	// These go past the pause, where the state is there already.
	FinishCA, FinishTokens bool
	// Force goes on though pods depend on the old key.
	Force bool
}

// A Pause is a rotation that waits for the user.
type Pause struct {
	Tokens     bool // or else the CAs
	Dependents []string
	// Offline are the edge nodes that are behind. Switched is set if the new CAs issue already.
	Offline  []string
	Switched bool
}

// Consumers are what may depend on an old key.
type Consumers struct {
	Pods         []kube.Consumer
	TokenSecrets map[string]string // each one's header, by name
}

// NeedsConsumers reports whether a plan depends on [API.Consumers].
func (r Rotate) NeedsConsumers(s *state.State) bool {
	return r.CA && s.Rotations.CA.Phase == state.Pods || r.Tokens && s.Rotations.Tokens.Phase == state.Pods
}

// CheckRotation refuses a rotation that would also change the cluster's nodes or version, or that a host would miss.
func CheckRotation(d *Desired, w World, everyHost bool) error {
	if w.State.Rehearsal {
		return errors.New("this is a rehearsal, whose keys are new already")
	}
	sameNodes := slices.EqualFunc(w.State.Nodes, d.State.Nodes, func(a, b state.Node) bool { return a.Name == b.Name && !b.Leaving && slices.Equal(a.Roles, b.Roles) })
	if !sameNodes || w.State.Version != d.Version.String() {
		return errors.New("the file's nodes or version are not the cluster's\nrun `slipway up` first, or put the file back")
	}
	if everyHost && w.State.Adopted() && w.State.Adoption.Standing != state.Finished {
		return errors.New("this rotation must wait until the adoption is finished\nrun `slipway adopt --finish` first")
	}
	if everyHost && slices.ContainsFunc(d.Nodes, func(n config.Node) bool { return w.Hosts[n.Name] == nil && !n.Edge }) {
		return errors.New("this rotation needs every host\nbring back those that cannot be reached, or drop them from the file and run up")
	}
	return nil
}

// renew gives serving components their new certificates, one host at a time.
func (p *planner) renew() {
	var steps []step.Step
	for _, ch := range p.changes {
		if ch.renews {
			steps = append(steps, ch.step)
		}
	}
	p.add("Renew certificates", 1, steps...)
}

// publish comes before the kubelets start, since they give pods whatever CA the API has then.
func (p *planner) publish() {
	if phase := p.State.Rotations.CA.Phase; p.State.Restored || p.carries(p.options.Rotate.CA) && (phase == state.Trust || phase == state.Drop) {
		p.add("Publish the CAs", 0, step.Publish{OwnRoot: p.Config.Services.KubeController.ExtraArgs["root-ca-file"] != ""})
	}
}

// carries is false if some component is held back, since the present phase would not hold there.
func (p *planner) carries(asked bool) bool {
	return asked && len(p.absent) == 0 && !p.options.UpdateOnly
}

// advance ends a plan that makes the present phases hold: it passes their gates, and records the next ones.
func (p *planner) advance() error {
	r, asked := p.State.Rotations, p.options.Rotate
	if p.State.Restored {
		p.closeHoles()
		p.awaitAddOns()
		p.record("the cluster has caught up with its data", func(s *state.State) { s.Restored = false })
	}
	if r.Encryption.Phase != "" {
		p.advanceEncryption()
	}
	if p.State.Adoption.Standing == state.Finishing {
		p.finishAdoption()
	} else if r.CA.Phase != "" && p.carries(asked.CA) {
		p.advanceCA()
	} else if r.CA.Phase != "" && !asked.CA {
		p.Warnings = append(p.Warnings, "a rotation of the CAs is under way: `slipway cert rotate --rotate-ca` goes on with it")
	}
	if r.Tokens.Phase != "" && p.carries(asked.Tokens) {
		return p.advanceTokens()
	} else if r.Tokens.Phase != "" && !asked.Tokens {
		p.Warnings = append(p.Warnings, "the old service-account key is still accepted: `slipway cert rotate --service-account --finish` retires it")
	}
	return nil
}

func (p *planner) apiServersHeldBack() bool {
	return p.options.UpdateOnly || slices.ContainsFunc(p.absent, func(n config.Node) bool { return n.Is(config.ControlPlane) })
}

func (p *planner) nextPhase(reason string, change func(*state.State)) {
	p.record(reason, change)
	p.More = true
}

func (p *planner) advanceEncryption() {
	// An etcd host that lacks the new key would take snapshots that nothing reads.
	if p.apiServersHeldBack() || slices.ContainsFunc(p.absent, func(n config.Node) bool { return n.Is(config.Etcd) }) {
		p.Warnings = append(p.Warnings, "the change of encryption waits for a run that reaches every etcd and control-plane host")
		return
	}
	phase := p.State.Rotations.Encryption.Phase
	if phase == state.Switch || phase == state.Rewrite {
		p.add("Rewrite Secrets", 0, step.RewriteSecrets{})
	}
	p.nextPhase(map[state.Phase]string{
		state.Trust:   "next, Secrets are written the new way",
		state.Switch:  "no Secret is stored the old way now",
		state.Rewrite: "every Secret is stored anew",
		state.Drop:    "the old encryption is gone",
	}[phase], (*state.State).AdvanceEncryption)
}

func (p *planner) advanceCA() {
	asked := p.options.Rotate
	switch r := p.State.Rotations.CA; r.Phase {
	case state.Trust:
		p.awaitMounts(step.AwaitMounts{CA: p.PKI.Next.CAs[pki.KubernetesCA].Alone()})
		p.nextPhase("next, pods restart with both CAs", func(s *state.State) { s.Rotations.CA.Phase = state.Pods })
	case state.Pods:
		if p.awaitAddOns(); p.world.API == nil {
			p.More = true
			return
		}
		offline := p.behind(state.Trust, state.Pods)
		if pods := p.podsBefore(r.Since, func(c kube.Consumer) bool { return c.CA }); len(pods)+len(offline) > 0 && !asked.Force && !asked.FinishCA {
			p.Pauses = append(p.Pauses, Pause{Dependents: pods, Offline: offline})
			return
		} else if pods != nil {
			p.Warnings = append(p.Warnings, "unless they read the CA again, these lose the API until they are restarted: "+step.Few(pods))
		}
		p.nextPhase("next, the new CAs issue every certificate", func(s *state.State) { s.Rotations.CA.Phase = state.Switch })
	case state.Switch:
		if offline := p.behind(state.Switch); offline != nil && !asked.Force {
			p.Pauses = append(p.Pauses, Pause{Offline: offline, Switched: true})
			return
		} else if offline != nil {
			p.Warnings = append(p.Warnings, "these edge nodes are cut off until a run of up reaches them: "+step.Few(offline))
		}
		p.nextPhase("next, the old CAs are dropped", func(s *state.State) { s.PKI, s.Rotations.CA.Phase = s.PKI.DropOld(), state.Drop })
	case state.Drop:
		p.record("the old CAs are gone", func(s *state.State) {
			s.Rotations.CA = state.Rotation{}
			for i := range s.Nodes {
				s.Nodes[i].CAPhase = ""
			}
		})
	}
}

func (p *planner) advanceTokens() error {
	asked := p.options.Rotate
	switch r := p.State.Rotations.Tokens; r.Phase {
	case state.Trust:
		p.nextPhase("next, the new key signs tokens", func(s *state.State) { s.PKI.Tokens, s.Rotations.Tokens.Phase = s.PKI.Tokens.Promote(), state.Switch })
	case state.Switch:
		p.awaitMounts(step.AwaitMounts{KeyID: p.PKI.Tokens.KeyID()})
		p.nextPhase("next, pods restart with new tokens", func(s *state.State) { s.Rotations.Tokens.Phase = state.Pods })
	case state.Pods:
		if p.awaitAddOns(); p.world.API == nil {
			p.More = true
			return nil
		}
		dependents := p.podsBefore(r.Since, func(c kube.Consumer) bool { return c.Token })
		secrets := p.world.API.Consumers.TokenSecrets
		for _, name := range slices.Sorted(maps.Keys(secrets)) {
			if pki.KeyIDOf(secrets[name]) != p.PKI.Tokens.KeyID() {
				dependents = append(dependents, "Secret "+name)
			}
		}
		switch {
		case !asked.FinishTokens:
			p.Pauses = append(p.Pauses, Pause{Tokens: true, Dependents: dependents})
			return nil
		case dependents != nil && !asked.Force:
			return fmt.Errorf("these may still hold a token of the old key:\n  %s\nrestart the pods and create the Secrets anew, or add --force", strings.Join(dependents, "\n  "))
		case dependents != nil:
			p.Warnings = append(p.Warnings, "any old token that these still hold stops working: "+step.Few(dependents))
		}
		p.nextPhase("next, the old service-account key is dropped", func(s *state.State) { s.PKI.Tokens, s.Rotations.Tokens.Phase = s.PKI.Tokens.DropOld(), state.Drop })
	case state.Drop:
		p.record("the old service-account key is gone", func(s *state.State) { s.Rotations.Tokens = state.Rotation{} })
	}
	return nil
}

func (p *planner) awaitMounts(await step.AwaitMounts) {
	var steps []step.Step
	for _, n := range p.present {
		await.Host, await.Folder = n.Name, services.FoldersOf(p.Config).Kubelet
		steps = append(steps, await)
	}
	p.add("Wait for pods to get it", 0, steps...)
}

func (p *planner) awaitAddOns() {
	// With the user's own network, DNS may never have run.
	if api := p.world.API; p.Config.Network.Plugin == config.None && (api == nil || api.DNS == nil || api.DNS.Status.AvailableReplicas == 0) {
		return
	}
	var steps []step.Step
	for _, o := range p.Objects {
		if kube.Rolls(o.Ref) && len(p.absent) == 0 {
			steps = append(steps, step.AwaitRollout{Object: o.Ref, Timeout: p.Config.AddonTimeout.Value()})
		}
	}
	p.add("Wait for the add-ons to restart", 0, steps...)
}

// podsBefore names the user's pods that started before a time on the workstation's clock.
func (p *planner) podsBefore(since time.Time, chosen func(kube.Consumer) bool) []string {
	var names []string
	for _, pod := range p.world.API.Consumers.Pods {
		var ahead time.Duration
		if h := p.world.Hosts[pod.Node]; h != nil {
			ahead = h.Info.ClockAhead
		}
		if chosen(pod) && !pod.AddOn && pod.Started.Before(since.Add(ahead)) {
			names = append(names, "pod "+pod.Name)
		}
	}
	return names
}
