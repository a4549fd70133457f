package tunnel

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/internal/desired"
	"github.com/slipway-k8s/slipway/internal/phase"
	"github.com/slipway-k8s/slipway/internal/phase/persist"
	"github.com/slipway-k8s/slipway/internal/plan"
	"github.com/slipway-k8s/slipway/internal/poll"
	"github.com/slipway-k8s/slipway/internal/state"
	"github.com/slipway-k8s/slipway/pki"
	"github.com/slipway-k8s/slipway/services"
)

// checkWayIn refuses a change on the control plane that would cut a node off before the run could update the node.
func checkWayIn(in phase.Input, n state.Node) error {
	h := in.Host(n.Name)
	if !h.NeedsTunnel() || n.Leaving {
		return nil
	}
	const bySSH = "; or let the workstation reach the node's address over SSH for this run"
	if !desired.KeepsTunnel(in.Config, n.Site) {
		return errors.New("only the tunnel leads to this node, and the node dials none of the servers in cluster.yml\n" +
			"put konnectivity.port back, and keep one of the old control-plane nodes until a run has added the new" + bySSH)
	}
	if h.Facts == nil {
		return nil
	}
	trusted := h.Facts.Contents[services.CAPath(in.Config)]
	if trusted != "" && !in.State.PKI.Authorities[pki.KubernetesCA].IsAmong(trusted) {
		return errors.New("only the tunnel leads to this node, and the node does not trust the CAs that the cluster " +
			"would have\nchoose a snapshot from after the last rotation of the CAs" + bySSH)
	}
	return nil
}

func losingTunnel(in phase.Input) []string {
	return in.Deferred.Where(func(n config.Node) bool {
		known, _ := in.State.Node(n.Name)
		return !desired.KeepsTunnel(in.Config, known.Site)
	}).Names()
}

// giveUpOfflineNodes asks for a yes before the last server goes that an offline node knows.
func giveUpOfflineNodes(b *plan.Builder, in phase.Input) {
	if names := losingTunnel(in); names != nil {
		b.Add("Cut off offline edge nodes", CutOff{names})
	}
}

// CutOff stands for the loss of some nodes' tunnel, which other steps cause.
type CutOff struct{ Nodes []string }

// Describe implements [plan.Step].
func (s CutOff) Describe() plan.Description {
	return plan.Description{
		Action: "cut off", Subject: plan.ShortList(s.Nodes), Destroys: true,
		Reason: "they are offline, and dial none of the servers in cluster.yml; only a run that reaches them over SSH " +
			"can then bring them back",
	}
}

// Run implements [plan.Step].
func (CutOff) Run(context.Context, *plan.Env, plan.Report) error { return nil }

// recordServers notes which servers the edge nodes dial as soon as they do, since the run may not get to its end.
func recordServers(b *plan.Builder, in phase.Input) {
	chosen, lost := in.Chosen().Edge(true).Names(), losingTunnel(in)
	if len(chosen)+len(lost) == 0 {
		return
	}
	servers := desired.TunnelServers(in.Config)
	persist.Record(b, in, "the edge nodes have their tunnel", func(s *state.State) {
		for i, n := range s.Nodes {
			if slices.Contains(chosen, n.Name) {
				s.Nodes[i].Site.Servers = servers
			} else if slices.Contains(lost, n.Name) {
				s.Nodes[i].Site.Servers = nil
			}
		}
	})
}

// FinishSites does for the edge nodes of a run that ends early what the last phases of any other run do.
func FinishSites(b *plan.Builder, in phase.Input) error {
	tryWayIn(b, in)
	note, err := NoteSites(in)
	if err == nil {
		persist.Record(b, in, "the edge nodes are up to date", note)
	}
	return err
}

// NoteSites returns the change that notes in a state what the run has given each edge node.
func NoteSites(in phase.Input) (func(*state.State), error) {
	applied := map[string]map[string]string{}
	for _, n := range in.Chosen().Edge(true) {
		hashes, err := in.Desired.SiteHashes(n)
		if err != nil {
			return nil, err
		}
		applied[n.Name] = hashes
	}
	return func(s *state.State) {
		for i, n := range s.Nodes {
			if hashes, chosen := applied[n.Name]; chosen {
				s.Nodes[i].CAPhase, s.Nodes[i].Site.Applied = s.Rotations.CA.Phase, hashes
			}
		}
	}, nil
}

// tryWayIn finds out, while a new edge node is still at hand, whether runs will reach it once it has been shipped.
func tryWayIn(b *plan.Builder, in phase.Input) {
	var steps []plan.Step
	for _, n := range in.Chosen().Edge(true) {
		if known, _ := in.State.Node(n.Name); known.Site.Applied == nil && !in.Host(n.Name).ThroughTunnel {
			steps = append(steps, TryWayIn{n, known})
		}
	}
	b.Add("Try SSH through the tunnel", steps...)
}

// TryWayIn logs in to an edge node through the tunnel. It only warns, since the node may keep its direct way in.
type TryWayIn struct {
	Node  config.Node
	Known state.Node
}

// Describe implements [plan.Step].
func (s TryWayIn) Describe() plan.Description {
	return plan.Description{Host: s.Node.Name, Action: "check", Subject: "SSH through the tunnel", Interruptible: true}
}

// Run implements [plan.Step].
func (s TryWayIn) Run(ctx context.Context, env *plan.Env, _ plan.Report) error {
	err := poll.Until(ctx, 20*time.Second, func(ctx context.Context) error {
		return poll.NotYet(env.TryTunnel(ctx, s.Node, s.Known))
	})
	if err == nil {
		err = env.Hosts[s.Node.Name].Docker.CheckCommand(ctx)
	}
	if err != nil && ctx.Err() == nil {
		env.Log.Warnf("do not ship %s yet, since runs could not work on it through the tunnel: %v\n"+
			"its sshd must listen on every address, and it and any control-plane hosts need the docker command; "+
			"`slipway status` shows when the tunnel is used", s.Node.Name, err)
	}
	return context.Cause(ctx)
}
