package cmd

import (
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/slipway-k8s/slipway/cluster"
	"github.com/slipway-k8s/slipway/internal/state"
	"github.com/slipway-k8s/slipway/test/phasetest"
)

func TestStatusTellsOfAnUnfinishedAdoption(t *testing.T) {
	for standing, want := range map[state.AdoptionPhase]struct{ finish, rollback bool }{
		"":              {},
		state.Converted: {finish: true, rollback: true},
		state.Finishing: {finish: true},
		state.Finished:  {},
	} {
		text := statusText(cluster.Status{Healthy: true, Adoption: string(standing)})
		if strings.Contains(text, "adopt --finish") != want.finish || strings.Contains(text, "adopt --rollback") != want.rollback {
			t.Errorf("%q: want %+v, got:\n%s", standing, want, text)
		}
	}
}

func unhealthyStatus() cluster.Status {
	return cluster.Status{
		Problems: []string{"h2 is down"},
		Hosts: []cluster.HostStatus{
			{Name: "h1", Reachable: true, Ready: true, Containers: []cluster.ContainerStatus{
				{Name: "etcd", Running: true, Healthy: true}, {Name: "kubelet", Running: true}, {Name: "kube-proxy"},
			}},
			{Name: "h2", Edge: true, Pending: true, Connected: new(false)},
		},
		Etcd: []cluster.MemberStatus{
			{Name: "a", Healthy: true, Leader: true, Version: "3.6.0", Bytes: 2e6},
			{Name: "b", Healthy: true, Learner: true},
			{Name: "c", Leader: true},
		},
	}
}

func TestStatusShowsTheStateOfEachPart(t *testing.T) {
	text := strings.Join(strings.Fields(statusText(unhealthyStatus())), " ")
	for _, want := range []string{
		"etcd healthy", "kubelet unhealthy", "kube-proxy stopped", "unreachable, edge, pending, not connected",
		"a leader 3.6.0, 2.0 MB", "b learner", "c down", "The cluster is unhealthy: h2 is down",
	} {
		if !strings.Contains(text, want) {
			t.Errorf("want %q in: %s", want, text)
		}
	}
}

func TestMetricsKeepTheirSamplesTogetherAndEscapeLabels(t *testing.T) {
	const want = `# TYPE slipway_node_ready gauge
slipway_node_ready{cluster="a\"b",host="h1"} 1
slipway_node_ready{cluster="a\"b",host="h2"} 0
`
	cfg := phasetest.Config(t, "ecw", "")
	cfg.ClusterName = `a"b`
	if text := statusMetrics(cfg, unhealthyStatus(), time.Now()); !strings.Contains(text, want) {
		t.Errorf("got:\n%s", text)
	}
}

func TestTheAlertRulesUseOnlyMetricsThatStatusPrints(t *testing.T) {
	rules, err := os.ReadFile("../docs/prometheus/alerts.yml")
	if err != nil {
		t.Fatal(err)
	}
	status := unhealthyStatus()
	status.NewestSnapshot, status.Etcd = &cluster.Snapshot{}, []cluster.MemberStatus{{Name: "etcd-h1"}}
	text := statusMetrics(phasetest.Config(t, "ecw", ""), status, time.Now())
	for _, name := range regexp.MustCompile(`slipway_\w+`).FindAllString(string(rules), -1) {
		if !strings.Contains(text, "\n"+name+"{") {
			t.Errorf("status does not print %s", name)
		}
	}
}
