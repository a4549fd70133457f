// Package reconcile lists the phases of `up`, a restore and `remove`, and has the loop that observes, plans and
// applies.
// To find where some behaviour is planned, start from the lists in up.go.
package reconcile

import (
	"slices"

	"github.com/slipway-k8s/slipway/internal/adopt"
	"github.com/slipway-k8s/slipway/internal/controlplane"
	"github.com/slipway-k8s/slipway/internal/phase"
	"github.com/slipway-k8s/slipway/internal/phase/addon"
	"github.com/slipway-k8s/slipway/internal/phase/address"
	"github.com/slipway-k8s/slipway/internal/phase/backup"
	"github.com/slipway-k8s/slipway/internal/phase/canal"
	"github.com/slipway-k8s/slipway/internal/phase/component"
	"github.com/slipway-k8s/slipway/internal/phase/files"
	"github.com/slipway-k8s/slipway/internal/phase/image"
	"github.com/slipway-k8s/slipway/internal/phase/inotify"
	"github.com/slipway-k8s/slipway/internal/phase/limit"
	"github.com/slipway-k8s/slipway/internal/phase/member"
	"github.com/slipway-k8s/slipway/internal/phase/node"
	"github.com/slipway-k8s/slipway/internal/phase/persist"
	"github.com/slipway-k8s/slipway/internal/phase/preflight"
	"github.com/slipway-k8s/slipway/internal/phase/rotation"
	"github.com/slipway-k8s/slipway/internal/phase/static"
	"github.com/slipway-k8s/slipway/internal/phase/tunnel"
	"github.com/slipway-k8s/slipway/internal/plan"
	"github.com/slipway-k8s/slipway/internal/state"
	"github.com/slipway-k8s/slipway/services"
)

// upPhases plans a cluster that runs, or a new cluster with a tunnel.
func upPhases(cp controlplane.Planner) phase.Func {
	return phase.Sequence(
		node.CheckDrains,
		node.WarnOfRemovedAPIs,
		etcdPhases(cp),
		component.MakeWayForAPIServers,
		tunnel.StartServers,
		cp.RollServers,
		component.RenewCertificates,
		node.DeleteLost,
		persist.Kubeconfig,
		canal.Confine,
		component.StartTier("controllers and runtime", services.ControllerTier, services.RuntimeTier),
		component.RollTier(services.ControllerTier),
		component.AwaitControllers,
		tunnel.StartAgents,
		rotation.Publish,
		image.ImportWhereStarted,
		node.RegisterDeleted,
		component.StartTier("nodes", services.NodeTier),
		node.AwaitNewKubelets,
		node.Roll,
		limit.EndWith(static.Guard, static.Apply, static.Await, tunnel.FinishSites),

		adopt.PrepareAddOnReplacement,
		addon.ApplyBuiltIn,
		static.Apply,
		node.StopIfHeldBack,
		canal.Move,
		finishingPhases(cp),
	)
}

// newClusterPhases starts each part of a new cluster as soon as the parts that it needs are there.
func newClusterPhases(cp controlplane.Planner) phase.Func {
	return phase.Sequence(
		etcdPhases(cp),
		component.StartTier("API servers and runtime", services.APITier, services.RuntimeTier),
		persist.Kubeconfig,
		image.ImportWhereStarted,
		addon.StartWithNodes,
		static.Apply,
		finishingPhases(cp),
	)
}

// etcdPhases prepares the hosts, and brings etcd up to date.
func etcdPhases(cp controlplane.Planner) phase.Func {
	return phase.Sequence(
		cp.AwaitAddress,
		component.WarnOfUnreadHosts,
		backup.WarnOfFailures,
		address.CheckFree,
		preflight.CheckAndPull,
		persist.State,
		adopt.KeepMoreFiles,
		persist.HostFiles,
		files.Write,
		inotify.RaiseLimits,
		component.UpdatePlugins,
		cp.StartEtcd,
		recordEstablished,
		member.RemoveDead,
		backup.BeforeUpgrade,
		member.CheckpointBefore37,
		cp.ChangeEtcd,
		member.RecordMinor,
	)
}

// finishingPhases waits for the cluster, and then does what needs a working cluster.
func finishingPhases(cp controlplane.Planner) phase.Func {
	return phase.Sequence(
		component.AwaitAPIOnEveryHost,
		node.AwaitCluster("Wait for the cluster"),
		tunnel.Await,
		adopt.DeleteReplacedAddOns,
		address.PublishIngressHosts,
		removeNodes,
		canal.DeleteObjects,
		recordDone,
		addon.StoreFile,
		cp.RepairEtcd,
		adopt.CleanRestoredData,
		backup.FinishRestore,
		rotation.AdvanceEncryption,
		adopt.Finish,
		rotation.AdvanceCA,
		rotation.AdvanceTokens,
		address.UseForAPI,
		// The user's add-ons come last, so that a broken add-on holds up nothing else.
		// A chart may take the place of a built-in add-on, so the built-in add-ons are pruned first.
		addon.PruneBuiltIn,
		addon.ApplyUsers,
		addon.ApplyBindings,
		addon.PruneUsers,
		image.UnpinUnused,
		addon.AwaitWorkloads,
		tunnel.AwaitPolicy,
		static.Await,
		backup.Verify,
		adopt.ConfirmWorkloads,
	)
}

// removeNodes removes the nodes and roles that cluster.yml no longer has, once their successors work.
func removeNodes(b *plan.Builder, in phase.Input) error {
	before := len(b.Stages)
	err := phase.Sequence(
		node.DrainDeparting,
		node.DeleteThroughTunnel,
		component.RemoveDepartingControlPlanes,
		tunnel.Close,
		component.StartLateProxies,
		member.RemoveDeparting,
		component.RemoveDeparting,
		backup.DeleteFromDeparting,
		adopt.CleanDeparting,
		node.DeleteDeparting,
		persist.DeleteUnusedFiles,
	)(b, in)
	if err != nil || len(b.Stages) == before || len(in.State.LeavingNodes()) == 0 {
		return err
	}
	return node.AwaitCluster("Wait for the pods that have moved")(b, in)
}

// rehearsalPhases plans a copy that runs only etcd and the API servers.
func rehearsalPhases(cp controlplane.Planner) phase.Func {
	return phase.Sequence(
		component.WarnOfUnreadHosts,
		preflight.CheckAndPull,
		persist.State,
		persist.HostFiles,
		files.Write,
		cp.StartEtcd,
		component.RollTier(services.EtcdTier),
		cp.RollServers,
		component.RenewCertificates,
		persist.Kubeconfig,
	)
}

// phasesFor chooses the list.
func phasesFor(in phase.Input, cp controlplane.Planner) phase.Func {
	if in.State.Rehearsal {
		return phase.Sequence(component.RemoveLeftovers, rehearsalPhases(cp))
	}
	rest := upPhases(cp)
	switch {
	case in.State.Adoption.Phase == state.Converting:
		rest = adopt.Convert
	case in.State.Adoption.Phase == state.Reverting:
		rest = adopt.RollBack
	case startsAtOnce(in):
		rest = newClusterPhases(cp)
	}
	return phase.Sequence(component.RemoveLeftovers, member.ClearAlarm, member.ReportProblems, rest)
}

// startsAtOnce is true of a new cluster whose hosts reach each other with no tunnel.
func startsAtOnce(in phase.Input) bool {
	return !in.State.Established && in.Actual.API == nil && !in.Config.Tunnels()
}

func recordEstablished(b *plan.Builder, in phase.Input) error {
	persist.Record(b, in, "etcd now holds data", func(s *state.State) {
		s.Established = true
		// Doing this now saves copying the state once more.
		if startsAtOnce(in) {
			addon.Claim(in, s)
		}
	})
	return nil
}

func recordDone(b *plan.Builder, in phase.Input) error {
	noteSites, err := tunnel.NoteSites(in)
	if err != nil {
		return err
	}
	persist.Record(b, in, "the run is done", func(s *state.State) {
		s.Version = in.Desired.Version.String()
		s.Nodes = slices.DeleteFunc(s.Nodes, func(n state.Node) bool { return n.Leaving })
		noteSites(s)
	})
	return nil
}
