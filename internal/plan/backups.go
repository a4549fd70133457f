package plan

import (
	"fmt"
	"slices"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/docker"
	"github.com/slipway-k8s/slipway/internal/state"
	"github.com/slipway-k8s/slipway/internal/step"
	"github.com/slipway-k8s/slipway/services"
)

// backupPlace stands for where snapshots go, and with which login.
func backupPlace(b config.Backup) string {
	s3 := b.S3
	if s3.Bucket == "" {
		return "hosts"
	}
	return "bucket " + docker.Sum(fmt.Sprintf("%q", []string{
		s3.URL(), s3.Region, s3.Bucket, s3.Folder, string(s3.AccessKey), string(s3.SecretKey), s3.CustomCA,
	}))[:16]
}

// checkBackups takes a snapshot when a cluster is new, or its bucket is. Otherwise the first sign of a mistake would come hours later.
func (p *planner) checkBackups() {
	settings := p.Config.Services.Etcd
	place := backupPlace(settings.Backup)
	due := p.options.CheckBackups && settings.Schedule() > 0 && p.saved.BackupChecked != place
	if !due || p.More || len(p.absent) > 0 {
		return
	}
	checked := *p.saved
	checked.BackupChecked = place
	save := step.Snapshot{
		Prefix: "backup-check", Hosts: p.stayingEtcd(), State: p.sealed(&checked), Upload: settings.Backup.S3.Bucket != "",
		Reason: "to see that backups work",
	}
	if !p.State.Established {
		save.Prefix = services.InitialSnapshot(p.ID)
	}
	p.add("Check the backups", 0, save)
	p.record("backups are seen to work", func(s *state.State) { s.BackupChecked = place })
}

// stayingEtcd names the hosts, or the pods, that have etcd when the run ends.
func (p *planner) stayingEtcd() []string {
	if p.Hosted == nil {
		return p.etcdHosts()
	}
	var pods []string
	for i := range p.Config.Hosted.Etcd.Replicas {
		pods = append(pods, services.MemberPod(i))
	}
	return pods
}

// keepers names the pods of a hosted etcd that stay, and in which scripts can run after the stages so far.
func (p *planner) keepers() []string {
	if p.Hosted == nil {
		return nil
	}
	return slices.DeleteFunc(p.stayingEtcd(), func(pod string) bool {
		answered := p.world.Hosted.Pod(pod).Helper && !p.world.Hosted.Schedules[pod].Unread
		return !answered && !slices.Contains(p.newPods, pod)
	})
}

// giveState is [planner.snapshotState] for the pods of a hosted etcd.
func (p *planner) giveState(s *state.State, pods []string) (steps []step.Step) {
	if p.Hosted == nil || p.Config.Services.Etcd.Schedule() == 0 {
		return nil
	}
	sum := p.stateSum(s)
	for _, pod := range pods {
		if p.givenSums[pod] != sum {
			p.givenSums[pod] = sum
			steps = append(steps, step.GiveState{Pod: pod, Sealed: p.sealed(s), Sum: sum})
		}
	}
	return steps
}

// giveStateToNewPods follows the stages that may have given members new volumes.
func (p *planner) giveStateToNewPods(pods ...string) {
	staying := p.stayingEtcd()
	pods = slices.DeleteFunc(pods, func(pod string) bool { return !slices.Contains(staying, pod) })
	p.newPods = append(p.newPods, pods...)
	for _, pod := range pods {
		delete(p.givenSums, pod)
	}
	p.add("Copy the state", 0, p.giveState(p.saved, pods)...)
}

// snapshotBeforeLeaving comes before the snapshots of a member that leaves are deleted.
func (p *planner) snapshotBeforeLeaving() {
	p.add("Take a snapshot", 0, step.Snapshot{
		Prefix: "after-removal", Hosts: p.stayingEtcd(), State: p.sealed(p.saved), Reason: "before a departing member's snapshots are deleted",
	})
}

// deleteDepartingSnapshots takes the cluster's keys off the hosts that leave etcd. What was there before the cluster stays.
func (p *planner) deleteDepartingSnapshots() {
	var steps []step.Step
	for _, n := range p.State.Nodes {
		h := p.world.Hosts[n.Name]
		if h == nil || !n.Leaving && slices.Contains(n.Roles, config.Etcd) {
			continue
		}
		m := h.Marker()
		if m == nil || m.Folders.Etcd == "" {
			continue
		}
		ours := slices.DeleteFunc(h.entries(services.SnapshotDir, "*.zip"), func(file string) bool { return slices.Contains(m.Existed, file) })
		if len(ours) > 0 {
			steps = append(steps, step.DeleteSnapshots{Host: n.Name, Paths: ours})
		}
	}
	if steps != nil {
		p.snapshotBeforeLeaving()
		p.add("Delete departing members' snapshots", 0, steps...)
	}
}
