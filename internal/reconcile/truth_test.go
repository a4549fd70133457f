package reconcile

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/slipway-k8s/slipway/docker"
	"github.com/slipway-k8s/slipway/internal/actual"
	"github.com/slipway-k8s/slipway/internal/desired"
	"github.com/slipway-k8s/slipway/internal/phase"
	"github.com/slipway-k8s/slipway/internal/phase/backup"
	"github.com/slipway-k8s/slipway/internal/phase/persist"
	"github.com/slipway-k8s/slipway/internal/plan"
	"github.com/slipway-k8s/slipway/services"
	"github.com/slipway-k8s/slipway/templates"
)

func destructive(p plan.Plan) string {
	var all []string
	for _, stage := range p.Stages {
		for _, s := range stage.Steps {
			if d := s.Describe(); d.Destroys {
				all = append(all, d.Host+" "+d.String())
			}
		}
	}
	return strings.Join(all, "; ")
}

func TestADeadWorkerCountsAsUnavailable(t *testing.T) {
	const flag = "services: {kubelet: {extra_args: {max-pods: 99}}}\nupgrade_strategy: {max_unavailable_worker: %d}"
	for limit, want := range map[int]bool{1: false, 2: true} {
		m := running(t, "ecw w w w")
		m.powerOff("h2")
		p := m.up(t, file("ecw w w w", fmt.Sprintf(flag, limit)))
		i := slices.IndexFunc(p.Stages, func(s plan.Stage) bool { return s.Name == "Roll worker nodes" })
		if rolled := i >= 0; rolled != want || rolled && p.Stages[i].Parallel != 1 {
			t.Errorf("with a limit of %d: %s", limit, lines(p, "replace"))
		}
		if !want {
			wantError(t, errors.Join(p.Unresolved...), "h2 is down", "max_unavailable_worker")
		}
	}
}

func TestAFreshCheckoutChangesOnlyTheWorkstation(t *testing.T) {
	m := running(t, "ecw w")
	m.Kubeconfig, m.Unsaved = "", "recovered from the hosts"
	if p := m.up(t, file("ecw w", "")); p.ChangesCluster() || lines(p, "") != "save the state; save the kubeconfig" {
		t.Error(lines(p, ""))
	}
}

func TestADeletionThatCannotBeSeenIsShownAsUnknown(t *testing.T) {
	m := running(t, "ecw")
	objects, err := templates.Parse([]byte("{apiVersion: v1, kind: ConfigMap, metadata: {name: mine}}"))
	if err != nil {
		t.Fatal(err)
	}
	m.Sources.Own, m.Sources.Objects = true, objects
	m.up(t, file("ecw", ""))
	m.Sources.Objects, m.API = nil, nil
	p, err := m.plan(file("ecw", ""))
	if err != nil || len(p.Later) != 1 || p.Later[0].String() != "delete ConfigMap mine" || !p.NeedsReplan {
		t.Errorf("got %v and %v", p.Later, err)
	}
}

func TestAFullEtcdFailsTheRun(t *testing.T) {
	m := running(t, "ecw")
	m.members[0].Full = true
	wantError(t, errors.Join(m.up(t, file("ecw", "")).Unresolved...), "etcd defrag")
}

func TestADamagedMemberIsReplaced(t *testing.T) {
	const roles, leaves = "ecw ecw ecw", "h2 remove the etcd member at https://192.0.2.2:2380"
	for name, damage := range map[string]func(*model){
		"its log says so": func(m *model) {
			containers := m.Hosts["h2"].Containers
			containers[services.Etcd] = docker.Container{Labels: containers[services.Etcd].Labels}
			m.Hosts["h2"].EtcdDamage = "invalid database"
		},
		"its hash differs": func(m *model) { m.members[0].Compared, m.members[1].Diverged = true, true },
	} {
		m := running(t, roles)
		damage(m)
		if p := m.up(t, file(roles, "")); destructive(p) != leaves || lines(p, "join") != "h2 join etcd" {
			t.Errorf("%s: %s", name, lines(p, ""))
		}
	}
	m := running(t, roles)
	m.members[0].Alarmed, m.members[0].Compared, m.members[1].Diverged = true, true, true
	if p := m.up(t, file(roles, "")); lines(p, "") != leaves+"; clear etcd's corruption alarm" || !p.NeedsReplan {
		t.Errorf("after etcd's own alarm: %s", lines(p, ""))
	}
	m = running(t, "ecw ecw")
	m.members[0].Diverged, m.members[1].Diverged = true, true
	p := m.up(t, file("ecw ecw", ""))
	if wantError(t, errors.Join(p.Unresolved...), "no majority"); destructive(p) != "" {
		t.Error(destructive(p))
	}
	_, err := m.plan(file("ecw ecw ecw", ""))
	wantError(t, err, "no majority")
}

func TestAReinstalledHostNeedsNoYesAndIsWaitedFor(t *testing.T) {
	m := running(t, "ecw ecw ecw")
	m.Hosts["h3"], m.data["h3"] = bareHost("192.0.2.3"), false
	p := m.up(t, file("ecw ecw ecw", ""))
	if destructive(p) != "" || !strings.Contains(lines(p, "await"),
		"h3 await the new kubelet's report; await Ready nodes") {
		t.Error(lines(p, ""))
	}
}

func TestADeletedNodeRegistersAgain(t *testing.T) {
	m := running(t, "ecw w")
	delete(m.API.Nodes, "h2")
	m.Hosts["h2"].Facts.Contents[services.CNIConfig] = `"ranges": [[{"subnet":"10.42.7.0/24"}]]`
	p := m.up(t, file("ecw w", ""))
	if got := lines(p, "register replace"); got != "h2 register the node; h2 replace kubelet" {
		t.Error(got)
	}
}

func TestADepartingMembersSnapshotsGoAfterANewerOne(t *testing.T) {
	for _, after := range []string{"ecw ecw", "ecw ecw w"} {
		m := &model{}
		if _, err := m.plan(file("ecw ecw ecw", "")); err != nil {
			t.Fatal(err)
		}
		exists := m.Hosts["h3"].Facts.Exists
		exists[services.SnapshotDir+"/from-before.zip"] = true
		m.up(t, file("ecw ecw ecw", ""))
		exists[services.SnapshotDir+"/nightly.zip"] = true
		got := lines(m.up(t, file(after, "")), "save delete")
		if !strings.Contains(got, "save a snapshot; h3 delete the snapshots nightly.zip;") {
			t.Errorf("%s: %s", after, got)
		}
	}
}

func TestBackupsAreCheckedOnceForEachPlace(t *testing.T) {
	const bucket = "services: {etcd: {backup_config: {allow_unencrypted_keys: true, s3backupconfig: {bucket_name: " +
		"%s}}}}"
	m := &model{options: phase.Options{CheckBackups: true}}
	for i, c := range []struct {
		settings string
		want     int
	}{
		{"", 1},
		{"", 1},
		{fmt.Sprintf(bucket, "one"), 2},
		{fmt.Sprintf(bucket, "one"), 2},
		{fmt.Sprintf(bucket, "two"), 3},
	} {
		if m.up(t, file("ecw", c.settings)); m.snapshots != c.want {
			t.Errorf("run %d: %d snapshots", i+1, m.snapshots)
		}
	}
}

func TestARehearsalSharesNoCredential(t *testing.T) {
	then, c := running(t, "ecw w").State, file("- - ecw", "api_endpoint: api.example\n"+
		"authentication: {strategy: x509|token}")
	m := &model{Cluster: actual.Cluster{Hosts: map[string]*actual.Host{"h3": bareHost("192.0.2.3")}}}
	from := backup.Source{Name: "s", State: then, Rehearse: true, Taken: time.Now().Add(-50 * time.Hour)}
	p, err := PlanRestore(c, m.Cluster, from, desired.Request{}, time.Now())
	if err != nil || !strings.Contains(p.Notes[0], "is 2d2h old") {
		t.Fatal(p.Notes, err)
	}
	s := p.Stages[len(p.Stages)-2].Steps[0].(persist.SaveState).State
	for name, authority := range s.PKI.Authorities {
		if authority.IsAmong(then.PKI.Authorities[name].Trust()) {
			t.Errorf("%s is the original's", name)
		}
	}
	if s.PKI.Tokens.KeyID() == then.PKI.Tokens.KeyID() || s.EncryptionConfig() != then.EncryptionConfig() {
		t.Error("want a new key for tokens, and the old one for Secrets")
	}
	m.State = s
	d, err := BuildDesired(c, m.Cluster, desired.Request{}, time.Now())
	if err != nil || len(d.Components["h3"]) != 2 || d.AdminServers(c.Nodes)[0] != "https://192.0.2.3:6443" {
		t.Errorf("got %d components, %v and %v", len(d.Components["h3"]), d.AdminServers(c.Nodes), err)
	}
	m.data, m.down, m.objects, m.loaded = map[string]bool{"h3": true}, map[string]*actual.Host{}, map[string]string{},
		map[string][]docker.File{}
	m.write("h3", persist.MarkerFile(services.Marker{ClusterID: s.ClusterID, Folders: services.FoldersOf(c)}))
	m.Hosts["h3"].Facts.Exists[services.FoldersOf(c).EtcdData()] = true
	m.up(t, c)
	if again := lines(m.up(t, c), ""); again != "" {
		t.Errorf("a second run does: %s", again)
	}
	m.State, m.Hosts["h3"] = then, bareHost("192.0.2.3")
	_, err = PlanRestore(c, m.Cluster, from, desired.Request{}, time.Now())
	wantError(t, err, "a folder of its own")
}
