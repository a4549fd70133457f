package adopt

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/internal/actual"
	"github.com/slipway-k8s/slipway/internal/etcd"
	"github.com/slipway-k8s/slipway/internal/kube"
	"github.com/slipway-k8s/slipway/internal/phase"
	"github.com/slipway-k8s/slipway/internal/phase/addon"
	"github.com/slipway-k8s/slipway/internal/phase/backup"
	"github.com/slipway-k8s/slipway/internal/phase/component"
	"github.com/slipway-k8s/slipway/internal/phase/files"
	"github.com/slipway-k8s/slipway/internal/phase/image"
	"github.com/slipway-k8s/slipway/internal/phase/member"
	"github.com/slipway-k8s/slipway/internal/phase/node"
	"github.com/slipway-k8s/slipway/internal/phase/persist"
	"github.com/slipway-k8s/slipway/internal/phase/preflight"
	"github.com/slipway-k8s/slipway/internal/plan"
	"github.com/slipway-k8s/slipway/internal/rke"
	"github.com/slipway-k8s/slipway/internal/state"
	"github.com/slipway-k8s/slipway/services"
	"github.com/slipway-k8s/slipway/templates"
)

// Convert takes the hosts over from RKE, one at a time. An ordinary run then does the rest.
func Convert(b *plan.Builder, in phase.Input) error {
	if joining := in.Members.Joining; joining != nil {
		return fmt.Errorf("%s is not an etcd member, or has lost its data\n"+
			"remove the node from cluster.yml until the cluster is adopted", joining[0].Describe().Host)
	}
	for _, n := range in.Online {
		if !in.Host(n.Name).HasAdoptable() && !conversionBegun(in, n) {
			return plan.Refuse(n.Name, errors.New("RKE has not set this host up\n"+
				"remove the node from cluster.yml until the cluster is adopted"))
		}
	}
	in.Changes, in.Options.SkipPortCheck = conversionChanges(in), true
	return phase.Sequence(
		preflight.CheckAndPull,
		checkDisks,
		persist.State,
		snapshotBefore,
		keepFiles,
		persist.HostFiles,
		files.Write,
		recordBaseline,
		component.UpdatePlugins,
		allowKubeletCalls,
		member.RemoveDead,
		component.StartTier("containerd", services.RuntimeTier),
		image.ImportWhereStarted,
		convertHosts,
	)(b, in)
}

func conversionChanges(in phase.Input) phase.Changes {
	var changes phase.Changes
	for _, n := range in.Online {
		for _, c := range in.Desired.Components[n.Name] {
			change := component.Compare(in, n.Name, c)
			// RKE's container may be reading the component's files, so they are written when it has stopped.
			if name := c.Spec.Name; !in.Host(n.Name).Has(name) && name != services.Containerd {
				change = phase.Change{Host: n.Name, Component: c, Deploys: true}
			}
			changes = append(changes, change)
		}
	}
	return changes
}

// counterpart reports whether RKE has a container for one of Slipway's components, and whether it is parked: stopped
// and renamed.
func counterpart(h *actual.Host, name string) (exists, parked bool) {
	theirs := rke.Counterpart(name)
	c, named := h.Containers[theirs]
	_, parked = h.Containers[rke.Parked(theirs)]
	return parked || named && rke.Owns(c), parked
}

// conversionBegun reports whether any of RKE's containers on a host has been taken over.
func conversionBegun(in phase.Input, n config.Node) bool {
	h := in.Host(n.Name)
	return slices.ContainsFunc(in.Desired.Components[n.Name], func(c services.Component) bool {
		_, parked := counterpart(h, c.Spec.Name)
		return parked || h.Has(c.Spec.Name) && c.Spec.Name != services.Containerd
	})
}

func begunAnywhere(in phase.Input) bool {
	return slices.ContainsFunc(in.Online, func(n config.Node) bool { return conversionBegun(in, n) })
}

func checkDisks(b *plan.Builder, in phase.Input) error {
	if begunAnywhere(in) || in.Actual.API == nil {
		return nil
	}
	var steps []plan.Step
	for _, n := range in.Online {
		steps = append(steps, CheckImageRoom{Host: n.Name, Folders: in.Folders()})
	}
	b.Add("Check the disks", steps...)
	return nil
}

func snapshotBefore(b *plan.Builder, in phase.Input) error {
	if in.Config.Services.Etcd.External() {
		b.Warn("etcd is external, so no snapshot is taken before the adoption")
	} else if !begunAnywhere(in) {
		b.Add("Take a snapshot", backup.SaveSnapshot{
			Prefix: "before-adoption", Hosts: in.Online.With(config.Etcd).Names(),
			State:  persist.Sealed(b, in, in.State),
			Reason: "before the adoption",
		})
	}
	return nil
}

func keepFiles(b *plan.Builder, in phase.Input) error {
	var steps []plan.Step
	for _, n := range in.Online {
		steps = append(steps, KeepFiles{
			Host: n.Name, Paths: persist.ComponentPaths(in, n.Name), Untouched: !conversionBegun(in, n),
		})
	}
	b.Add("Keep RKE's files", steps...)
	return nil
}

func allowKubeletCalls(b *plan.Builder, in phase.Input) error {
	if in.Actual.API != nil {
		bindings := addon.Select(in.Desired.AddOns, func(r templates.Ref) bool {
			return r.Kind == "ClusterRoleBinding"
		})
		b.Add("Let the API servers call kubelets", addon.Applies(in, bindings...)...)
	}
	return nil
}

// controlPlaneFirst lists the etcd and control-plane nodes, and then the others.
func controlPlaneFirst(nodes phase.Nodes) phase.Nodes {
	return moveFirst(nodes, func(n config.Node) bool { return n.Is(config.Etcd) || n.Is(config.ControlPlane) })
}

func moveFirst(nodes phase.Nodes, matches func(config.Node) bool) phase.Nodes {
	return append(nodes.Where(matches), nodes.Where(func(n config.Node) bool { return !matches(n) })...)
}

// beforeTheDrain lists the components that are taken over before the drain, while the node's pods keep running.
func beforeTheDrain() []string {
	return slices.Concat(
		[]string{services.Etcd, services.Snapshots},
		slices.DeleteFunc(services.InTiers(services.APITier, services.ControllerTier), func(name string) bool {
			return name == services.Snapshots
		}),
	)
}

func convertHosts(b *plan.Builder, in phase.Input) error {
	var begun bool
	for _, n := range controlPlaneFirst(in.Online) {
		steps := takeOver(in, n.Name, beforeTheDrain()...)
		movesPods := !in.Host(n.Name).Has(services.Kubelet)
		if movesPods {
			steps = append(steps, CopyImages{Host: n.Name, Socket: n.DockerSocket, Folders: in.Folders()},
				awaitProxies(in, n), drain(in, n.Name))
		}
		steps = append(steps, takeOver(in, n.Name, services.KubeProxy, services.Kubelet)...)
		if movesPods || mayBeCordoned(in, n.Name) {
			steps = append(steps, UncordonWhenReady{Host: n.Name, Containerd: true})
		}
		// A workload that does not run under containerd stops the run before it loses the pods on the next node.
		// A host that an earlier run left half way is finished first, since pods may be waiting for that host.
		if movesPods && begun && !conversionBegun(in, n) {
			b.Add("Wait for the workloads", awaitWorkloads(in)...)
		}
		b.AddInOrder("Convert "+n.Name, steps...)
		begun = true
	}
	persist.RecordAndReplan(b, in, "every host is converted", func(s *state.State) {
		s.Adoption.Phase = state.Converted
	})
	return nil
}

func takeOver(in phase.Input, host string, names ...string) []plan.Step {
	var steps []plan.Step
	h := in.Host(host)
	for _, name := range names {
		c, wanted := in.Desired.Component(host, name)
		theirs, parked := counterpart(h, name)
		theirsMayRun := theirs && (!parked || h.Containers[rke.Parked(name)].Running)
		switch {
		case wanted && h.Has(name):
			// An earlier run got this far. A serving container that is out of date waits for the next plan.
			if change := component.Compare(in, host, c); change.Step != nil && !change.Serving {
				steps = append(steps, change.Step)
			}
		case wanted || theirsMayRun:
			steps = append(steps, TakeOver{Handover: handover(in, host, name)})
		}
	}
	return steps
}

func handover(in phase.Input, host, name string) Handover {
	c, _ := in.Desired.Component(host, name)
	c.Spec.Name = name
	h := Handover{Host: host, Component: c, Folders: in.Folders()}
	if name == services.Etcd {
		h.Serving = slices.ContainsFunc(in.Actual.Etcd, func(m etcd.Member) bool { return m.Host == host && m.Healthy })
	}
	if name == services.APIServer && in.Host(host).Healthy(name) {
		h.OtherAPIServers = in.OtherAPIServers(host)
	}
	return h
}

// awaitProxies waits for each kube-proxy that has lost the API when a host was taken over.
func awaitProxies(in phase.Input, n config.Node) plan.Step {
	if n.Is(config.ControlPlane) {
		return node.AwaitProxiesOn(in, in.Online)
	}
	return node.AwaitProxiesOn(in, phase.Nodes{n})
}

func drain(in phase.Input, host string) plan.Step {
	input := in.Config.UpgradeStrategy.DrainInput
	// A rollback is the way out for a workload that does not get ready.
	pace := kube.Pace{Limit: time.Duration(input.Timeout) * time.Second, GoOn: true}
	if was := baseline(in); was != nil && in.State.Adoption.Phase == state.Converting {
		pace = kube.Pace{Limit: patience(input), Missing: was.Missing}
	}
	return DrainGradually{Host: host, Input: input, Pace: pace}
}

// mayBeCordoned is true if an earlier run has left a node cordoned, or if that cannot be seen.
func mayBeCordoned(in phase.Input, host string) bool {
	live := in.Actual.API.Node(host)
	return in.Actual.API == nil || kube.CordonedByUs(live) && live.Spec.Unschedulable
}
