package hosted

import (
	"cmp"
	"slices"

	"github.com/slipway-k8s/slipway/internal/phase"
	"github.com/slipway-k8s/slipway/internal/phase/persist"
	"github.com/slipway-k8s/slipway/internal/plan"
	"github.com/slipway-k8s/slipway/internal/state"
	"github.com/slipway-k8s/slipway/services"
)

func (planner) EtcdPlaces(in phase.Input) (now, afterwards []string) {
	return in.Actual.HostCluster.PodsWithShell(), wantedPods(in)
}

// wantedPods names etcd's pods as they are when the run ends.
func wantedPods(in phase.Input) []string {
	var pods []string
	for i := range in.Config.Hosted.Etcd.Replicas {
		pods = append(pods, services.MemberPod(i))
	}
	return pods
}

// CopyState stores a state in the namespace, and beside each member for its scheduled snapshots.
func (p planner) CopyState(b *plan.Builder, in phase.Input, s *state.State) []plan.Step {
	encoded := s.Encode()
	secret := p.plane.State(encoded)
	steps := []plan.Step{Apply{Object: secret}}
	// Only the desired state has been compared with the host cluster.
	if s == in.State {
		steps = applies(in, secret)
	}
	written, sum := writtenSums(b), persist.SealedSum(in, encoded)
	behind := slices.DeleteFunc(podsWithShell(b, in), func(pod string) bool {
		return cmp.Or(written[pod], in.Actual.HostCluster.Schedules[pod].StateSum) == sum
	})
	return append(steps, stateWrites(b, in, s, behind)...)
}

// writtenSums has the sum of the last state that the stages so far write beside each member.
func writtenSums(b *plan.Builder) map[string]string {
	sums := map[string]string{}
	for s := range b.Steps() {
		if write, ok := s.(WriteSnapshotState); ok {
			sums[write.Pod] = write.Sum
		}
	}
	return sums
}

// podsWithShell names the pods of etcd that stay, and in which scripts can run after the stages so far.
func podsWithShell(b *plan.Builder, in phase.Input) []string {
	seen, written := in.Actual.HostCluster, writtenSums(b)
	return slices.DeleteFunc(wantedPods(in), func(pod string) bool {
		answered := seen.Pod(pod).Helper && !seen.Schedules[pod].Unread
		return !answered && written[pod] == ""
	})
}

func stateWrites(b *plan.Builder, in phase.Input, s *state.State, pods []string) []plan.Step {
	if in.Config.Services.Etcd.Schedule() == 0 || len(pods) == 0 {
		return nil
	}
	sealed, sum := persist.Sealed(b, in, s), persist.SealedSum(in, s.Encode())
	var steps []plan.Step
	for _, pod := range pods {
		steps = append(steps, WriteSnapshotState{Pod: pod, Sealed: sealed, Sum: sum})
	}
	return steps
}

// copyStateToNewPods follows the stages that may have given members new volumes.
func copyStateToNewPods(b *plan.Builder, in phase.Input, started []plan.Step) {
	var pods []string
	for _, s := range started {
		if pod := s.Describe().Host; slices.Contains(wantedPods(in), pod) {
			pods = append(pods, pod)
		}
	}
	b.Add("Copy the state", stateWrites(b, in, b.State, pods)...)
}
