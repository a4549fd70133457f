package hosted

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/slipway-k8s/slipway/docker"
	"github.com/slipway-k8s/slipway/internal/hosting"
	"github.com/slipway-k8s/slipway/internal/phase"
	"github.com/slipway-k8s/slipway/internal/phase/backup"
	"github.com/slipway-k8s/slipway/internal/phase/member"
	"github.com/slipway-k8s/slipway/internal/phase/persist"
	"github.com/slipway-k8s/slipway/internal/plan"
	"github.com/slipway-k8s/slipway/internal/state"
	"github.com/slipway-k8s/slipway/services"
)

func memberAt(plane *hosting.Plane, i int) Member {
	pod := services.MemberPod(i)
	return Member{
		Pod: pod, PeerURL: services.MemberURL(plane.Config, pod),
		Workload: plane.Workloads[services.Etcd], Persistent: plane.Persistent(),
	}
}

func firstMembers(plane *hosting.Plane) (members []Member, initialCluster string) {
	var list []string
	for i := range plane.Config.Hosted.Etcd.Replicas {
		m := memberAt(plane, i)
		members, list = append(members, m), append(list, m.Pod+"="+m.PeerURL)
	}
	return members, strings.Join(list, ",")
}

func scaleTo(plane *hosting.Plane, pods int) plan.Step {
	return Apply{Object: plane.Members(pods), Reason: fmt.Sprint("with ", pods, " pods")}
}

// applyStatefulSet applies etcd's StatefulSet with the given number of pods. The StatefulSet replaces no pod by itself.
func applyStatefulSet(b *plan.Builder, in phase.Input, plane *hosting.Plane, pods int) {
	w := plane.Workloads[services.Etcd]
	b.Add("Services, keys and files of etcd", applies(in, slices.Concat(plane.Services, w.Needs)...)...)
	if pods == in.Config.Hosted.Etcd.Replicas {
		b.Add("Deploy etcd", applies(in, w.Object)...)
	} else {
		b.Add("Deploy etcd", scaleTo(plane, pods))
	}
}

// StartEtcd starts a new etcd, or an etcd that has lost its quorum. After a lost quorum, the plan ends there.
func (p planner) StartEtcd(b *plan.Builder, in phase.Input) error {
	if in.State.Established && in.Actual.Etcd.Quorum() {
		return nil
	}
	if err := checkSnapshotPossible(in); err != nil {
		return err
	}
	applyStatefulSet(b, in, p.plane, in.State.Hosted.Members)
	var starts []plan.Step
	if !in.State.Established {
		members, initialCluster := firstMembers(p.plane)
		for _, m := range members {
			starts = append(starts, BootstrapMember{Member: m, InitialCluster: initialCluster})
		}
		b.AddTogether("Start etcd", starts...)
		copyStateToNewPods(b, in, starts)
		return nil
	}
	var await AwaitQuorum
	for i := range in.State.Hosted.Members {
		starts = append(starts, StartMember{Member: memberAt(p.plane, i)})
		await.Pods = append(await.Pods, services.MemberPod(i))
	}
	b.AddTogether("Start etcd", starts...)
	b.Add("Wait for etcd", await)
	b.PlanLater("change", "the rest of the cluster", "etcd has no quorum yet")
	b.Stop()
	return nil
}

// checkSnapshotPossible refuses to begin an upgrade while etcd has no quorum: starting its members would upgrade them.
func checkSnapshotPossible(in phase.Input) error {
	if !in.State.Established || in.State.Restored {
		return nil
	}
	current, err := in.Actual.Version()
	if err == nil && in.Desired.Version.Compare(current) > 0 {
		return errors.New("etcd has no quorum, so no snapshot can be taken before the upgrade\n" +
			"first run `slipway up` with the old kubernetes_version")
	}
	return err
}

func (p planner) EtcdChange(in phase.Input) phase.EtcdChange {
	w := p.plane.Workloads[services.Etcd]
	change := phase.EtcdChange{Ephemeral: !p.plane.Persistent()}
	for _, pod := range in.Actual.HostCluster.PodsOf(services.Etcd) {
		differences := w.Differences(pod)
		change.Differences = append(change.Differences, differences...)
		replaced := pod.Spec != w.Spec && !in.Options.UpdateOnly
		if replaced && (change.Ephemeral || slices.Contains(differences, docker.ImagePart)) {
			change.NeedsSnapshot = true
		}
	}
	return change
}

// memberChanges is what each of etcd's pods needs.
type memberChanges struct {
	pods                        int // the size of the StatefulSet during these changes
	dead, repairs, joins, rolls []plan.Step
}

// repairsCanWait is true if nothing depends on the repairs. A member on a dead node must then not hold up the rest.
func (c memberChanges) repairsCanWait() bool { return len(c.joins)+len(c.rolls) == 0 }

func (p planner) memberChanges(in phase.Input) memberChanges {
	wanted := in.Config.Hosted.Etcd.Replicas
	// If etcd has one member, a temporary second member holds the data while the first one's pod is replaced.
	if change := p.EtcdChange(in); wanted == 1 && change.Ephemeral && change.NeedsSnapshot {
		wanted++
	}
	c := memberChanges{pods: max(wanted, in.State.Hosted.Members)}
	for i := range c.pods {
		m, stays := memberAt(p.plane, i), i < wanted
		pod := in.Actual.HostCluster.Pod(m.Pod)
		live, listed := in.Actual.Etcd.Find(m.PeerURL)
		damage, empty := member.Damage(in.Actual.Etcd, live), live.Learner || pod.Empty
		unusable := empty || damage != ""
		leavesDead := !stays && !live.Healthy
		lost := listed && (unusable || leavesDead)
		if lost {
			reason := cmp.Or(damage, "it is down, or has lost its data")
			c.dead = append(c.dead, member.Remove{
				Host: m.Pod, PeerURL: m.PeerURL, Reason: reason, Empty: empty && stays,
			})
		}
		switch behind := whyOutOfDate(p.plane, pod); {
		case !stays:
		case lost || !listed:
			c.joins = append(c.joins, JoinMember{Member: m, Reason: "it is not a member"})
		case !live.Healthy:
			c.repairs = append(c.repairs, RepairMember{Member: m, Reason: cmp.Or(pod.Trouble, "it is down")})
		case behind != "" && !in.Options.UpdateOnly:
			c.rolls = append(c.rolls, RepairMember{Member: m, Serving: true, Reason: behind})
		}
	}
	return c
}

// ChangeEtcd removes the members that have lost their data, repairs and adds the others, and then rolls them.
func (p planner) ChangeEtcd(b *plan.Builder, in phase.Input) error {
	if !in.State.Established {
		return nil
	}
	c := p.memberChanges(in)
	if c.repairsCanWait() {
		c.repairs = nil
	}
	persist.Record(b, in, "etcd is to have more members", func(s *state.State) { s.Hosted.Members = c.pods })
	applyStatefulSet(b, in, p.plane, c.pods)
	b.AddRolling("Remove dead etcd members", 1, c.dead...)
	b.AddRolling("Repair etcd", 1, c.repairs...)
	b.AddRolling("Join etcd", 1, c.joins...)
	b.AddRolling("Roll etcd", 1, c.rolls...)
	copyStateToNewPods(b, in, slices.Concat(c.repairs, c.joins, c.rolls))
	return nil
}

func (p planner) RepairEtcd(b *plan.Builder, in phase.Input) error {
	if c := p.memberChanges(in); in.State.Established && c.repairsCanWait() {
		b.AddRolling("Repair etcd", 1, c.repairs...)
	}
	return nil
}

// shrinkEtcd removes the members beyond hosted.etcd.replicas, and empties their volumes.
func shrinkEtcd(b *plan.Builder, in phase.Input, plane *hosting.Plane) {
	wanted, before := in.Config.Hosted.Etcd.Replicas, in.State.Hosted.Members
	if b.State.Hosted.Members <= wanted || in.Options.UpdateOnly {
		return
	}
	var removals, deletions []plan.Step
	for i := b.State.Hosted.Members - 1; i >= wanted; i-- {
		m, temporary := memberAt(plane, i), i >= before
		reason := fmt.Sprint("hosted.etcd.replicas is ", wanted)
		removals = append(removals, member.Remove{Host: m.Pod, PeerURL: m.PeerURL, Reason: reason, Empty: temporary})
		deletions = append(deletions, DeleteMemberData{
			Pod: m.Pod, PeerURL: m.PeerURL, Snapshots: !temporary, Temporary: temporary,
		})
	}
	b.AddRolling("Leave etcd", 1, removals...)
	if before > wanted {
		backup.BeforeDeleting(b, in)
	}
	b.Add("Delete departed members' data", deletions...)
	b.Add("Stop departing members", scaleTo(plane, wanted))
	persist.Record(b, in, "etcd has fewer members", func(s *state.State) { s.Hosted.Members = wanted })
}
