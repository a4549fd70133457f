package member

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"testing/synctest"

	"github.com/slipway-k8s/slipway/internal/etcd"
	"github.com/slipway-k8s/slipway/test/phasetest"
)

// standInEtcd shows each list of members once, and then the last list for ever.
type standInEtcd struct {
	phasetest.Calls
	lists []etcd.Members
}

func (e *standInEtcd) Members(context.Context) etcd.Members {
	now := e.lists[0]
	if len(e.lists) > 1 {
		e.lists = e.lists[1:]
	}
	return now
}

func (e *standInEtcd) HandOver(_ context.Context, host string) error {
	return e.Record("hand over " + host)
}

func (e *standInEtcd) Defragment(_ context.Context, host string) error {
	return e.Record("defragment " + host)
}

// membersOf has one member for each letter: + is healthy, - is down, and L is the leader.
func membersOf(letters string) etcd.Members {
	var all etcd.Members
	for i, letter := range letters {
		name := fmt.Sprint("h", i+1)
		all = append(all, etcd.Member{
			ID: uint64(i + 10), Name: name, Host: name, PeerURL: "https://" + name,
			Healthy: letter != '-', Leader: letter == 'L',
		})
	}
	return all
}

func showing(lists ...string) *standInEtcd {
	e := new(standInEtcd)
	for _, letters := range lists {
		e.lists = append(e.lists, membersOf(letters))
	}
	return e
}

func TestAMemberIsDefragmentedOnlyWhileAllAreHealthy(t *testing.T) {
	const both = "hand over h1, defragment h1"
	for name, c := range map[string]struct {
		cluster    *standInEtcd
		calls, err string
	}{
		"healthy":               {showing("+++"), both, ""},
		"a member recovers":     {showing("++-", "+++"), both, ""},
		"a member stays down":   {showing("++-"), "", "not safe to stop"},
		"no member answers":     {showing(""), "", "not safe to stop"},
		"it does not come back": {showing("+++", "-++"), both, "timed out"},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				phasetest.WantError(t, Defragment{Host: "h1"}.defragment(t.Context(), c.cluster), c.err)
				c.cluster.Want(t, c.calls)
			})
		})
	}
}

func TestDataIsKeptUntilEtcdHasAQuorumWithoutTheMember(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const kept = "data is kept"
		for letters, want := range map[string]string{"++": "", "+++": kept, "+-": kept, "": kept} {
			phasetest.WantError(t, AwaitRemoved(t.Context(), showing(letters), "https://h3"), want)
		}
	})
}

func TestAJoiningMemberIsListedOnceByItsName(t *testing.T) {
	got := InitialCluster(t.Context(), showing("++-"), "new", "https://h3")
	if got != "new=https://h3,a=https://h1,b=https://h2" {
		t.Error(got)
	}
}

func TestTheLeaderIsDefragmentedLastAndALearnerNever(t *testing.T) {
	all := membersOf("+L++")
	all[3].Learner = true
	p, err := PlanDefragment(all, "/data")
	want := "h1 defragment etcd; h3 defragment etcd; h2 defragment etcd; clear any space alarm"
	if err != nil || phasetest.Steps(p) != want {
		t.Fatalf("got %s, %v", phasetest.Steps(p), err)
	}
	if p.Stages[0].Parallel != 1 || p.Stages[1].Steps[0].(ClearSpaceAlarm).Through != "h2" {
		t.Errorf("%+v", p.Stages)
	}
	_, err = PlanDefragment(membersOf("L+-"), "/data")
	phasetest.WantError(t, err, "down already")
	_, err = PlanDefragment(nil, "/data")
	phasetest.WantError(t, err, "no member of etcd answers")
}

func TestAMemberCountsAsDamagedOnlyIfOthersAgree(t *testing.T) {
	good, odd := etcd.Member{Compared: true}, etcd.Member{Compared: true, Diverged: true}
	if Damage(etcd.Members{good, good, odd}, odd) == "" {
		t.Error("a member that differs from the majority is not replaced")
	}
	if why := Damage(etcd.Members{odd, odd}, odd); why != "" {
		t.Errorf("with no majority, a member is replaced: %s", why)
	}
	phasetest.WantError(t, errors.Join(Problems(etcd.Members{{Alarmed: true}})...), "corrupt data")
}
