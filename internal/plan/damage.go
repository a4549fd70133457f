package plan

import (
	"errors"
	"slices"

	"github.com/slipway-k8s/slipway/internal/etcd"
	"github.com/slipway-k8s/slipway/internal/step"
)

var errNoMajority = errors.New("etcd's members have different data, and no majority says which is right: run `slipway etcd snapshot-restore`")

// noMajority is true if every member that could be compared differs from at least half of the others.
func noMajority(members etcd.Members) bool {
	diverged := slices.ContainsFunc(members, func(m etcd.Member) bool { return m.Diverged })
	agreeing := slices.ContainsFunc(members, func(m etcd.Member) bool { return m.Compared && !m.Diverged })
	return diverged && !agreeing
}

// damageOf says why a running member must be replaced. It is empty unless other members are known to have good data.
func (p *planner) damageOf(m etcd.Member) string {
	if m.Diverged && !noMajority(p.world.Etcd) {
		return "its data is damaged: it differs from the other members'"
	}
	return ""
}

// answerAlarm plans no further than the end of etcd's corruption alarm, since etcd serves nothing until then.
// The alarm names whoever differs from the leader, even if it is the leader that is wrong. So the hashes decide.
func (p *planner) answerAlarm() (Plan, error) {
	if noMajority(p.world.Etcd) {
		return Plan{}, errNoMajority
	}
	var leaves []step.Step
	for _, m := range p.world.Etcd {
		if m.Diverged {
			leaves = append(leaves, step.Leave{Host: m.Host, PeerURL: m.PeerURL, Reason: p.damageOf(m)})
		}
	}
	p.add("Drop damaged etcd members", 1, leaves...)
	p.add("Clear alarms", 0, step.ClearCorruptionAlarm{})
	p.planLater("join any dropped member again", "the rest is planned once etcd serves")
	return p.Plan, nil
}

// EtcdProblems lists what is wrong with an etcd whose members all run.
func EtcdProblems(members etcd.Members) (problems []error) {
	if slices.ContainsFunc(members, func(m etcd.Member) bool { return m.Full }) {
		problems = append(problems, errors.New("etcd is full, and takes no writes: run `slipway etcd defrag`"))
	}
	if noMajority(members) {
		problems = append(problems, errNoMajority)
	} else if slices.ContainsFunc(members, func(m etcd.Member) bool { return m.Alarmed }) {
		problems = append(problems, errors.New("etcd has found corrupt data, and serves nothing: run `slipway up`"))
	}
	return problems
}
