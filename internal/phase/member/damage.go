package member

import (
	"errors"
	"slices"

	"github.com/slipway-k8s/slipway/internal/etcd"
	"github.com/slipway-k8s/slipway/internal/phase"
	"github.com/slipway-k8s/slipway/internal/plan"
)

var errNoMajority = errors.New("etcd's members have different data, and no majority says which is right: " +
	"run `slipway etcd snapshot-restore`")

// noMajority is true if every member that could be compared differs from at least half of the others.
func noMajority(members etcd.Members) bool {
	diverged := slices.ContainsFunc(members, func(m etcd.Member) bool { return m.Diverged })
	agreeing := slices.ContainsFunc(members, func(m etcd.Member) bool { return m.Compared && !m.Diverged })
	return diverged && !agreeing
}

// Damage says why a running member must be replaced. It is empty unless other members are known to have good data.
func Damage(members etcd.Members, m etcd.Member) string {
	if m.Diverged && !noMajority(members) {
		return "its data is damaged: it differs from the other members' data"
	}
	return ""
}

// CheckMajority refuses to change the members while nothing says whose data is right.
// A member that joined would take whichever data the leader has.
func CheckMajority(in phase.Input) error {
	changes := len(in.Members.Dead) + len(in.Members.Joining) + len(in.Members.Departing)
	if changes > 0 && noMajority(in.Actual.Etcd) {
		return errNoMajority
	}
	return nil
}

// Alarmed reports whether etcd has raised its corruption alarm.
func Alarmed(members etcd.Members) bool {
	return slices.ContainsFunc(members, func(m etcd.Member) bool { return m.Alarmed })
}

// ClearAlarm plans no further than the end of a corruption alarm, since etcd serves nothing until then.
// The alarm names whoever differs from the leader, even if the leader is wrong. So the members' hashes decide.
func ClearAlarm(b *plan.Builder, in phase.Input) error {
	members := in.Actual.Etcd
	if !Alarmed(members) {
		return nil
	}
	if noMajority(members) {
		return errNoMajority
	}
	var removals []plan.Step
	for _, m := range members {
		if m.Diverged {
			removals = append(removals, Remove{Host: m.Host, PeerURL: m.PeerURL, Reason: Damage(members, m)})
		}
	}
	b.AddRolling("Remove damaged etcd members", 1, removals...)
	b.Add("Clear alarms", ClearCorruptionAlarm{})
	b.PlanLater("join", "any removed member again", "the rest is planned once etcd serves requests again")
	b.Stop()
	return nil
}

// ReportProblems makes the run fail at its end, if etcd has a problem that no run repairs.
func ReportProblems(b *plan.Builder, in phase.Input) error {
	b.Unresolved = append(b.Unresolved, Problems(in.Actual.Etcd)...)
	return nil
}

// Problems lists what is wrong with an etcd whose members all run.
func Problems(members etcd.Members) []error {
	var problems []error
	if slices.ContainsFunc(members, func(m etcd.Member) bool { return m.Full }) {
		problems = append(problems, errors.New("etcd is full, and accepts no writes: run `slipway etcd defrag`"))
	}
	if noMajority(members) {
		problems = append(problems, errNoMajority)
	} else if Alarmed(members) {
		problems = append(problems, errors.New("etcd has found corrupt data, and serves no requests: run `slipway up`"))
	}
	return problems
}
