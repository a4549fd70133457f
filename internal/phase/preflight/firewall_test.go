package preflight

import (
	"context"
	"os"
	"strings"
	"testing"

	"github.com/slipway-k8s/slipway/internal/firewall"
	"github.com/slipway-k8s/slipway/internal/plan"
	"github.com/slipway-k8s/slipway/services"
	"github.com/slipway-k8s/slipway/test/phasetest"
)

func recordedRules(t *testing.T, name string) string {
	t.Helper()
	rules, err := os.ReadFile("../../firewall/testdata/" + name + ".rules")
	if err != nil {
		t.Fatal(err)
	}
	return string(rules)
}

func TestAFirewallRefusesNewNodesAndOnlyWarnsOfOthers(t *testing.T) {
	for _, test := range []struct {
		recording, members string
		skip               bool
		refusal, warning   string
	}{
		{recording: "firewalld-closed", refusal: "h1: check: firewalld blocks 6443/tcp from h2; 8472/udp from h2; " +
			"traffic between pods; 6443/tcp from pods\nrun `slipway prepare`"},
		{recording: "firewalld-closed", skip: true},
		{recording: "firewalld-closed", members: "h1", refusal: "firewalld blocks 6443/tcp from h2"},
		{recording: "firewalld-closed", members: "h1 h2", warning: "h1: check: firewalld blocks 6443/tcp from h2"},
		{recording: "firewalld-ports-only", refusal: "firewalld blocks traffic between pods\n"},
		{recording: "firewalld-ports-only", members: "h1", warning: "traffic between pods; run `slipway prepare`"},
		{recording: "firewalld-own"},
		{recording: "ufw-closed", refusal: "ufw blocks 6443/tcp from h2"},
		{recording: "ufw-own"},
	} {
		in := phasetest.NewCluster(t, "ecw w", "")
		in.Options.SkipPortCheck = test.skip
		in.Host("h1").Firewalls = firewall.Parse(recordedRules(t, test.recording))
		for name := range strings.FieldsSeq(test.members) {
			in.Host(name).Facts.Contents[services.MarkerPath] = `{"clusterID": "a"}`
		}
		var b plan.Builder
		phasetest.WantError(t, CheckHosts(&b, in), test.refusal)
		got := strings.Join(b.Warnings, "\n")
		if !strings.Contains(got, test.warning) || (got == "") != (test.warning == "") {
			t.Errorf("%+v: the warnings are %q", test, got)
		}
	}
}

func TestTheAdminsOwnRuleIsNamed(t *testing.T) {
	in := phasetest.NewCluster(t, "ecw cw", "")
	in.Host("h1").Firewalls = firewall.Parse(recordedRules(t, "ufw-deny"))
	phasetest.WantError(t, CheckHosts(new(plan.Builder), in), "--dport 10250 -j DROP`, and run `slipway prepare`")
}

func TestAClosedPortNamesTheFirewall(t *testing.T) {
	closed := &closedPortsError{lines: []string{"closed"}, hosts: []string{"h1", "h2"}}
	rules := map[string]string{"h2": recordedRules(t, "ufw-closed")}
	closed.findFirewalls(t.Context(), func(host string) firewall.Shell {
		return func(context.Context, string, ...string) (string, error) { return rules[host], nil }
	})
	phasetest.WantError(t, closed, "closed\nufw is active on h2: run `slipway prepare`; if that does not help")
}
