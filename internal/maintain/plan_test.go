package maintain

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/internal/actual"
	"github.com/slipway-k8s/slipway/internal/etcd"
	"github.com/slipway-k8s/slipway/internal/kube"
	"github.com/slipway-k8s/slipway/internal/phase"
	"github.com/slipway-k8s/slipway/internal/plan"
	"github.com/slipway-k8s/slipway/services"
	"github.com/slipway-k8s/slipway/test/phasetest"
)

// healthy is the input of a reboot of every host of a cluster in which all is well.
func healthy(t *testing.T, roles, more string) input {
	in := input{Input: phasetest.NewCluster(t, roles, more), records: records{}, hosts: map[string]hostFacts{}}
	in.request, in.chosen = Request{Reboot: Always}.withDefaults(), in.Desired.Nodes
	in.Actual.API = &actual.API{Readiness: kube.Readiness{Nodes: map[string]*corev1.Node{}}}
	for _, n := range in.Online {
		for _, c := range in.Desired.Components[n.Name] {
			in.Host(n.Name).Containers[c.Spec.Name] = c.Spec.AsCreated()
		}
		live := &corev1.Node{}
		live.Name, live.Status.Conditions = n.Name, []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}
		in.Actual.API.Nodes[n.Name], in.hosts[n.Name] = live, hostFacts{}
		if n.Is(config.Etcd) {
			in.Actual.Etcd = append(in.Actual.Etcd, etcd.Member{Name: n.Name, PeerURL: services.PeerURL(n), Healthy: true, Leader: n.Name == "h1"})
		}
	}
	return in
}

func (in *input) powerOff(host string) {
	delete(in.Actual.Hosts, host)
	delete(in.hosts, host)
	in.Input = phase.NewInput(in.Desired, in.Actual, nil, phase.Options{})
}

func (in *input) choose(host string) {
	in.chosen = in.chosen.Where(func(n config.Node) bool { return n.Name == host })
	in.hosts = map[string]hostFacts{host: {}}
}

func (in *input) resume(hosts map[string]progress) {
	in.records[in.request.key()] = record{}
	for name, p := range hosts {
		in.hosts[name] = hostFacts{progress: p}
	}
}

// outline has a bar for each gate, and each batch's hosts.
func outline(p plan.Plan) string {
	var words []string
	for _, stage := range p.Stages {
		switch hosts, isBatch := strings.CutPrefix(stage.Name, "Maintain "); {
		case isBatch:
			words = append(words, strings.ReplaceAll(hosts, ", ", "+"))
		case stage.Name == "Check the cluster":
			words = append(words, "|")
		default:
			words = append(words, stage.Name)
		}
	}
	return strings.Join(words, " ")
}

func TestTheOrderThePaceAndTheRefusalsOfAMaintenance(t *testing.T) {
	const twoAtOnce = "upgrade_strategy: {max_unavailable_worker: 2, max_unavailable_controlplane: 3}"
	stopEtcdOnH2 := func(in *input) {
		in.Host("h2").Unhealthy[services.Etcd], in.Actual.Etcd[1].Healthy = "down", false
	}
	for name, c := range map[string]struct {
		roles, more string
		change      func(*input)
		want, err   string
	}{
		"control plane alone, workers at the file's pace": {"ec ec ec w w w", twoAtOnce, func(*input) {},
			"Begin h1 | h2 | h3 | h4+h5 | h6 | Finish", ""},
		"an etcd host is off":    {"ec ec ec w", "", func(in *input) { in.powerOff("h2") }, "", "h2 cannot be reached"},
		"an etcd member is down": {"ec ec ec w", "", stopEtcdOnH2, "", "h2 has no healthy etcd; the etcd member h2 is down"},
		"also for a worker":      {"ec ec ec w", "", func(in *input) { stopEtcdOnH2(in); in.choose("h4") }, "", "not safe"},
		"but not for that host":  {"ec ec ec w", "", func(in *input) { stopEtcdOnH2(in); in.choose("h2") }, "Begin h2 | Finish", ""},
		"a worker that is off uses up the pace": {"ec ec ec w w", "", func(in *input) { in.powerOff("h4") },
			"", "h4 cannot be reached, and max_unavailable_worker"},
		"or slows it, and is left unfinished": {"ec ec ec w w w", twoAtOnce, func(in *input) { in.powerOff("h4") },
			"Begin h1 | h2 | h3 | h5 | h6 |", "are left out: h4"},
		"two members":               {"ec ec w", "", func(*input) {}, "", "no quorum without h1"},
		"one API server":            {"ec e e", "", func(*input) {}, "", "h1 has the only API server"},
		"an outage that is allowed": {"ecw", "", func(in *input) { in.request.AllowOutage = true }, "Begin h1 | Finish", ""},
		"a command needs no outage": {"ecw", "", func(in *input) { in.request = Request{Command: []string{"id"}} }, "Begin h1 | Finish", ""},
		"only hosts that need a reboot": {"ec ec ec w", "", func(in *input) {
			in.request.Reboot, in.hosts["h3"] = IfNeeded, hostFacts{whyReboot: "a kernel"}
		}, "Begin h3 | Finish", ""},
		"no host needs a reboot": {"ec ec ec w", "", func(in *input) { in.request.Reboot = IfNeeded }, "", ""},
		"an interrupted host comes first, though it is not healthy yet": {"ec ec ec w", "", func(in *input) {
			stopEtcdOnH2(in)
			in.resume(map[string]progress{"h3": {done: true}, "h2": {rebootedFrom: "a", boot: "b"}})
		}, "h2 | h1 | h4 | Finish", ""},
		"a gate that has failed must pass first": {"ec ec ec w", "", func(in *input) {
			in.resume(map[string]progress{"h1": {done: true}, "h2": {done: true}, "h3": {done: true}})
		}, "| h4 | Finish", ""},
		"another command still runs": {"ec ec ec w", "", func(in *input) {
			in.hosts["h4"] = hostFacts{progress: progress{otherCommand: "/x"}}
		}, "", "h4: check: the command of an earlier maintenance"},
		"a pod that no drain evicts": {"ec ec ec w", "", func(in *input) {
			in.Actual.API.Workloads.Pods = []corev1.Pod{{Spec: corev1.PodSpec{NodeName: "h4"}}}
		}, "", "no controller would recreate"},
	} {
		t.Run(name, func(t *testing.T) {
			in := healthy(t, c.roles, c.more)
			c.change(&in)
			var p plan.Plan
			err := checkSafe(in)
			if err == nil {
				p, err = planMaintenance(in)
			}
			phasetest.WantError(t, errors.Join(append(p.Unresolved, err)...), c.err)
			if got := outline(p); got != c.want {
				t.Errorf("got %q, want %q", got, c.want)
			}
		})
	}
}

func TestADrainCordonsEveryNodeFirstAndSaysWhichItCannotDrain(t *testing.T) {
	in := healthy(t, "ecw w w", "")
	in.chosen, in.Actual.API.Nodes["h3"].Status.Conditions = in.chosen[1:], nil
	p, err := planDrain(in)
	phasetest.WantError(t, errors.Join(append(p.Unresolved, err)...), "h3 is only cordoned")
	if got := phasetest.Steps(p); got != "h2 cordon the node; h3 cordon the node; h2 drain the node" {
		t.Error(got)
	}
}

func TestACommandThatStopsTheHostIsRefused(t *testing.T) {
	for line, refused := range map[string]bool{
		"reboot": true, "/sbin/shutdown -r now": true, "apt-get upgrade -y && reboot": true, "sudo systemctl reboot": true,
		"sh -c reboot": true, "if true; then poweroff; fi": true,
		"test -e /run/reboot-required": false, "last reboot": false, "echo halting": false,
	} {
		if err := (Request{Command: []string{line}}).Check(); (err != nil) != refused {
			t.Errorf("%s: got %v", line, err)
		}
	}
}

func TestOnlyTheSameRequestGoesOnAndOnlyForSomeDays(t *testing.T) {
	first := Request{Command: []string{"a", "b"}, Hosts: []string{"h1", "h2"}}
	same := Request{Command: first.Command, Hosts: []string{"h2", "h1"}, Timeout: time.Hour, IgnoreWorkloads: true}
	if first.key() != same.key() || first.key() == (Request{Command: []string{"a b"}, Hosts: first.Hosts}).key() {
		t.Error("the key does not tell requests apart as it should")
	}
	now := time.Now()
	began := func(id string, ago time.Duration) string {
		return fmt.Sprintf(`{"id": %q, "began": %q}`, id, now.Add(-ago).Format(time.RFC3339))
	}
	all, err := parseRecords(map[string]string{"new": began("a", 48*time.Hour), "old": began("b", 6*24*time.Hour)}, now)
	if _, kept := all["new"]; err != nil || len(all) != 1 || !kept {
		t.Errorf("got %v and %v", all, err)
	}
	_, err = parseRecords(map[string]string{"k": began("../../etc", 0)}, now)
	phasetest.WantError(t, err, "is damaged")
}
