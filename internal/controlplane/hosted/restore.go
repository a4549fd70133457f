package hosted

import (
	"cmp"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/internal/controlplane"
	"github.com/slipway-k8s/slipway/internal/hosting"
	"github.com/slipway-k8s/slipway/internal/phase"
	"github.com/slipway-k8s/slipway/internal/phase/backup"
	"github.com/slipway-k8s/slipway/internal/phase/persist"
	"github.com/slipway-k8s/slipway/internal/plan"
	"github.com/slipway-k8s/slipway/internal/state"
	"github.com/slipway-k8s/slipway/services"
)

type restore struct {
	plane *hosting.Plane
	from  backup.Source
	// spare is a copy of the snapshot on the workstation. It is empty unless the pods' volumes may not last.
	spare string
}

func (p planner) Restore(in phase.Input, from backup.Source) controlplane.Restore {
	r := restore{plane: p.plane, from: from}
	if !p.plane.Persistent() && in.Actual.HostCluster.Pods != nil {
		r.spare = state.FilesBeside(in.Config.Path()).State + ".restoring.zip"
	}
	return controlplane.Restore{
		CheckRoom: r.checkRoom, CopyState: r.copyState, Prepare: r.saveSpare, SwapData: r.swapData,
		CleanUp: r.deleteSpare, DeleteOldData: deleteOldData, ResumeWith: cmp.Or(r.spare, from.Name),
	}
}

func (r restore) checkRoom(b *plan.Builder, in phase.Input) error {
	var steps []plan.Step
	for _, pod := range in.Actual.HostCluster.PodsWithShell() {
		steps = append(steps, CheckMemberRoom{Pod: pod, Snapshot: r.from.File})
	}
	b.Add("Check the volumes", steps...)
	return nil
}

func (r restore) copyState(b *plan.Builder, in phase.Input) error {
	b.Add("Copy the state", Apply{Object: r.plane.State(in.State.Encode())})
	return nil
}

// saveSpare runs before pods are replaced whose volumes may have the only copies of the snapshot.
func (r restore) saveSpare(b *plan.Builder, _ phase.Input) error {
	if r.spare != "" {
		b.Add("Keep a spare snapshot", SaveSpareSnapshot{Snapshot: r.from.File, Path: r.spare})
	}
	return nil
}

func (r restore) deleteSpare(b *plan.Builder, _ phase.Input) error {
	if r.spare != "" {
		b.Add("Delete the spare snapshot", DeleteSpareSnapshot{Snapshot: r.from.File, Path: r.spare})
	}
	return nil
}

func stopDeployments(b *plan.Builder) {
	var stops []plan.Step
	for _, name := range hosting.Deployments() {
		stops = append(stops, StopWorkload{Workload: name})
	}
	b.Add("Stop the control plane", stops...)
}

// swapData stops the control plane, and gives each member the snapshot's data.
func (r restore) swapData(b *plan.Builder, in phase.Input) error {
	var unpacks, swaps, extras []plan.Step
	members, initialCluster := firstMembers(r.plane)
	for _, m := range members {
		flags := r.from.Flags(in.State, m.Pod, m.PeerURL, initialCluster)
		unpacks = append(unpacks, UnpackSnapshot{Member: m, Snapshot: r.from.File, Flags: flags})
		swaps = append(swaps, SwapData{Pod: m.Pod})
	}
	// Members that are left over could have a quorum of their own when they next start.
	for i := len(members); i < in.State.Hosted.Members; i++ {
		if pod := services.MemberPod(i); in.Actual.HostCluster.Pod(pod).Helper {
			extras = append(extras, SetMemberAside{Pod: pod})
		}
	}
	stopDeployments(b)
	b.Add("Stop departing members", extras...)
	applyStatefulSet(b, in, r.plane, len(members))
	b.Add("Unpack the snapshot", unpacks...)
	b.Add("Swap the data", swaps...)
	persist.Record(b, in, "etcd has as many members as cluster.yml says", func(s *state.State) { s.Hosted.Members = len(members) })
	return nil
}

func deleteOldData(b *plan.Builder, in phase.Input) error {
	var steps []plan.Step
	for _, pod := range podsWithShell(b, in) {
		steps = append(steps, backup.DeleteOldData{Place: pod, Dir: config.EtcdMount})
	}
	b.Add("Delete older data", steps...)
	return nil
}
