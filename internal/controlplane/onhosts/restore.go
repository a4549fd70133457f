package onhosts

import (
	"cmp"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/internal/controlplane"
	"github.com/slipway-k8s/slipway/internal/phase"
	"github.com/slipway-k8s/slipway/internal/phase/backup"
	"github.com/slipway-k8s/slipway/internal/phase/persist"
	"github.com/slipway-k8s/slipway/internal/plan"
	"github.com/slipway-k8s/slipway/services"
)

func (planner) Restore(_ phase.Input, from backup.Source) controlplane.Restore {
	return controlplane.Restore{
		CheckRoom: phase.Skip, // unpacking checks the room, and stops nothing
		CopyState: phase.Skip,
		Prepare:   phase.Sequence(salvage(from), unpack(from)),
		SwapData:  swapData,
		CleanUp:   phase.Skip,

		DeleteOldData: deleteOldData,
		ResumeWith:    from.Name,
	}
}

func salvage(from backup.Source) phase.Func {
	return func(b *plan.Builder, in phase.Input) error {
		if from.Survivor == "" {
			return nil
		}
		h, folders := in.Host(from.Survivor), in.Folders()
		// The data may be of an older etcd than the one in cluster.yml.
		etcdImage := cmp.Or(
			h.Containers[services.Etcd].Image, h.LastHealthy(services.Etcd).Image, in.Config.Images(in.Desired.Version).Etcd)
		b.Add("Salvage the data", SalvageData{
			Host: from.Survivor, Folders: folders, Salvager: in.Desired.Salvager(etcdImage, folders.RestoreDir()), Into: from.File,
			Save: backup.SaveSnapshot{
				Name: from.Name, Hosts: in.Online.With(config.Etcd).Names(), State: persist.Sealed(b, in, from.State),
			},
		})
		return nil
	}
}

func unpack(from backup.Source) phase.Func {
	return func(b *plan.Builder, in phase.Input) error {
		var steps []plan.Step
		for _, n := range in.Config.NodesWith(config.Etcd) {
			name := in.State.Identity.EtcdMembers[n.Name]
			steps = append(steps, UnpackSnapshot{
				Host: n.Name, Snapshot: from.File, Folders: in.Folders(), Image: in.Config.Images(in.Desired.Version).Etcd,
				Flags: from.Flags(in.State, name, services.PeerURL(n), in.Desired.InitialCluster()),
			})
		}
		b.Add("Unpack the snapshot", steps...)
		return nil
	}
}

func swapData(b *plan.Builder, in phase.Input) error {
	var steps []plan.Step
	for _, n := range in.Config.NodesWith(config.Etcd) {
		steps = append(steps, SwapData{Host: n.Name, Folders: in.Folders()})
	}
	b.Add("Swap the data", steps...)
	return nil
}

func deleteOldData(b *plan.Builder, in phase.Input) error {
	var steps []plan.Step
	dir := in.Folders().Etcd
	for _, n := range in.Config.NodesWith(config.Etcd) {
		if old := in.Host(n.Name).Glob(dir, "member.before-*"); len(old) > 0 && hasData(in, n.Name) {
			steps = append(steps, backup.DeleteOldData{Place: n.Name, Dir: dir, Paths: old})
		}
	}
	b.Add("Delete older data", steps...)
	return nil
}
