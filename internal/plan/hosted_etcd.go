package plan

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/slipway-k8s/slipway/internal/hosting"
	"github.com/slipway-k8s/slipway/internal/state"
	"github.com/slipway-k8s/slipway/internal/step"
	"github.com/slipway-k8s/slipway/services"
)

func (p *planner) member(i int) step.Member {
	pod := services.MemberPod(i)
	return step.Member{Pod: pod, PeerURL: services.MemberURL(p.Config, pod), Workload: p.Hosted.Workloads[services.Etcd], Persistent: p.Hosted.Persistent()}
}

func (p *planner) firstMembers() (members []step.Member, initialCluster string) {
	var list []string
	for i := range p.Config.Hosted.Etcd.Replicas {
		m := p.member(i)
		members, list = append(members, m), append(list, m.Pod+"="+m.PeerURL)
	}
	return members, strings.Join(list, ",")
}

// placeEtcd applies the StatefulSet with so many pods. It replaces none.
func (p *planner) placeEtcd(pods int) {
	w := p.Hosted.Workloads[services.Etcd]
	p.add("Services, keys and files of etcd", 0, p.place(slices.Concat(p.Hosted.Services, w.Needs)...)...)
	set := p.place(w.Object)
	if pods != p.Config.Hosted.Etcd.Replicas {
		set = []step.Step{step.Place{Object: p.Hosted.Members(pods), Reason: fmt.Sprint("with ", pods, " pods")}}
	}
	p.add("Deploy etcd", 0, set...)
}

// awaitsHostedEtcd starts a new etcd. One that has lost its quorum is started too, and nothing more is planned until its members can be asked.
func (p *planner) awaitsHostedEtcd() bool {
	if p.Hosted == nil || p.State.Established && p.world.Etcd.Quorum() {
		return false
	}
	p.placeEtcd(p.State.Hosted.Members)
	var steps []step.Step
	if !p.State.Established {
		members, all := p.firstMembers()
		for _, m := range members {
			steps = append(steps, step.Found{Member: m, InitialCluster: all})
		}
		p.startEtcd(steps...)
		p.giveStateToNewPods(p.stayingEtcd()...)
		return false
	}
	var await step.AwaitQuorum
	for i := range p.State.Hosted.Members {
		steps, await.Pods = append(steps, step.Wake{Member: p.member(i)}), append(await.Pods, services.MemberPod(i))
	}
	p.startEtcd(steps...)
	p.add("Wait for etcd", 0, await)
	p.planLater("change the rest of the cluster", "etcd has no quorum yet")
	return true
}

// hostedEtcdChanges reports whether a member is to run another image, or to lose its pod and with it its data.
func (p *planner) hostedEtcdChanges() bool {
	return p.Hosted != nil && !p.options.UpdateOnly && slices.ContainsFunc(p.world.Hosted.Pods, func(pod hosting.Pod) bool {
		w := p.Hosted.Workloads[services.Etcd]
		return pod.Workload == services.Etcd && pod.Spec != w.Spec && (!p.Hosted.Persistent() || slices.Contains(w.Differences(pod), "image"))
	})
}

// changeHostedEtcd takes out the members that have lost their data, mends and adds the others, and then replaces those that are behind.
func (p *planner) changeHostedEtcd() {
	if p.Hosted == nil || !p.State.Established {
		return
	}
	wanted := p.Config.Hosted.Etcd.Replicas
	// The only member cannot leave and join again unless another has the data meanwhile.
	if wanted == 1 && !p.Hosted.Persistent() && p.hostedEtcdChanges() {
		wanted++
	}
	pods := max(wanted, p.State.Hosted.Members)
	var dead, mends, joins, rolls []step.Step
	for i := range pods {
		m := p.member(i)
		pod := p.world.Hosted.Pod(m.Pod)
		live, listed := p.world.Etcd.Find(m.PeerURL)
		damage := p.damageOf(live)
		empty := live.Learner || pod.Empty
		lost := listed && (empty || damage != "" || i >= wanted && !live.Healthy)
		if lost {
			dead = append(dead, step.Leave{
				Host: m.Pod, PeerURL: m.PeerURL, Reason: cmp.Or(damage, "it is down, or has lost its data"), Empty: empty && i < wanted,
			})
		}
		switch {
		case i >= wanted:
		case lost || !listed:
			joins = append(joins, step.Enlist{Member: m, Reason: "it is not a member"})
		case !live.Healthy:
			mends = append(mends, step.Mend{Member: m, Reason: cmp.Or(pod.Trouble, "it is down")})
		case p.whyBehind(pod) != "" && !p.options.UpdateOnly:
			rolls = append(rolls, step.Mend{Member: m, Serving: true, Reason: p.whyBehind(pod)})
		}
	}
	p.record("etcd is to have more members", func(s *state.State) { s.Hosted.Members = pods })
	p.placeEtcd(pods)
	p.add("Drop dead etcd members", 1, dead...)
	// A member whose host node is dead must not hold up what does not need it.
	if len(joins)+len(rolls) == 0 {
		p.members.late, mends = mends, nil
	}
	p.add("Mend etcd", 1, mends...)
	p.add("Join etcd", 1, joins...)
	p.add("Roll etcd", 1, rolls...)
	var changed []string
	for _, s := range slices.Concat(mends, joins, rolls) {
		changed = append(changed, s.Describe().Host)
	}
	p.giveStateToNewPods(changed...)
}

// shrinkHostedEtcd takes out the members that the file has no place for, and empties their volumes.
func (p *planner) shrinkHostedEtcd() {
	wanted := p.Config.Hosted.Etcd.Replicas
	if p.saved.Hosted.Members <= wanted || p.options.UpdateOnly {
		return
	}
	var leaves, drops []step.Step
	for i := p.saved.Hosted.Members - 1; i >= wanted; i-- {
		m, temporary := p.member(i), i >= p.State.Hosted.Members
		leaves = append(leaves, step.Leave{Host: m.Pod, PeerURL: m.PeerURL, Reason: fmt.Sprint("hosted.etcd.replicas is ", wanted), Empty: temporary})
		drops = append(drops, step.DropHostedData{Pod: m.Pod, PeerURL: m.PeerURL, Snapshots: !temporary, Temporary: temporary})
	}
	p.add("Leave etcd", 1, leaves...)
	if p.State.Hosted.Members > wanted {
		p.snapshotBeforeLeaving()
	}
	p.add("Delete their data", 0, drops...)
	p.add("Stop departing members", 0, step.Place{Object: p.Hosted.Members(wanted), Reason: fmt.Sprint("with ", wanted, " pods")})
	p.record("etcd has fewer members", func(s *state.State) { s.Hosted.Members = wanted })
}

// checkMembersRoom comes before a restore stops anything.
func (p *planner) checkMembersRoom(s Snapshot) {
	var steps []step.Step
	for _, pod := range p.world.Hosted.Keepers() {
		steps = append(steps, step.CheckMemberRoom{Pod: pod, Snapshot: s.File})
	}
	p.add("Check the volumes", 0, steps...)
}

// keepSpare comes before a restore replaces pods whose volumes may have the only copies of the snapshot.
func (p *planner) keepSpare(s Snapshot) (spare step.KeepSpare) {
	if p.Hosted != nil && !p.Hosted.Persistent() && p.world.Hosted.Pods != nil {
		spare = step.KeepSpare{Snapshot: s.File, Path: state.FilesBeside(p.Config.Path()).State + ".restoring.zip"}
		p.add("Keep a spare snapshot", 0, spare)
	}
	return spare
}

// restoreHosted stops the control plane, and gives each member the snapshot's data.
func (p *planner) restoreHosted(s Snapshot) {
	if p.Hosted == nil {
		return
	}
	var stops, unpacks, swaps []step.Step
	for _, name := range hosting.Deployments() {
		stops = append(stops, step.StopHosted{Workload: name})
	}
	members, all := p.firstMembers()
	for _, m := range members {
		unpacks = append(unpacks, step.UnpackHosted{Member: m, Snapshot: s.File, Flags: p.restoreFlags(s, m.Pod, m.PeerURL, all)})
		swaps = append(swaps, step.SwapHosted{Pod: m.Pod})
	}
	p.add("Stop the control plane", 0, stops...)
	// Members that are left over could have a quorum of their own when they next start.
	var shelves []step.Step
	for i := len(members); i < p.State.Hosted.Members; i++ {
		if pod := services.MemberPod(i); p.world.Hosted.Pod(pod).Helper {
			shelves = append(shelves, step.Shelve{Pod: pod})
		}
	}
	p.add("Stop departing members", 0, shelves...)
	p.placeEtcd(len(members))
	p.add("Unpack the snapshot", 0, unpacks...)
	p.add("Swap the data", 0, swaps...)
	p.record("etcd has the file's members", func(next *state.State) { next.Hosted.Members = len(members) })
}
