package cmd

import (
	"bytes"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/slipway-k8s/slipway/test/standin"
)

// A site is a folder with a cluster.yml, whose hosts are stand-ins.
type site struct {
	*standin.Cluster
	t   *testing.T
	dir string
}

func newSite(t *testing.T, hosts int, roles, more string) *site {
	t.Parallel()
	s := &site{standin.New(t, hosts), t, t.TempDir()}
	s.shape(roles, more)
	s.ok("up")
	return s
}

func (s *site) shape(roles, more string) {
	s.write("cluster.yml", s.Nodes(roles)+more)
}

func (s *site) write(name, content string) {
	if err := os.WriteFile(filepath.Join(s.dir, name), []byte(content), 0o600); err != nil {
		s.t.Fatal(err)
	}
}

func (s *site) read(name string) string {
	content, _ := os.ReadFile(filepath.Join(s.dir, name))
	return string(content)
}

// exits runs a command in the folder with no terminal, and requires its exit code and some of its output.
// TestMain has put this test program on the path as slipway.
func (s *site) exits(code int, command string, says ...string) {
	s.t.Helper()
	program := exec.CommandContext(s.t.Context(), "slipway", strings.Fields(command)...)
	program.Dir = s.dir
	output, err := program.CombinedOutput()
	if got := program.ProcessState.ExitCode(); got != code {
		s.t.Fatalf("%s: exit code %d, want %d: %v\n%s", command, got, code, err, output)
	}
	for _, part := range says {
		if !bytes.Contains(output, []byte(part)) {
			s.t.Fatalf("%s: want %q in:\n%s", command, part, output)
		}
	}
}

func (s *site) ok(command string, says ...string) {
	s.t.Helper()
	s.exits(0, command, says...)
}

func (s *site) settled() {
	s.t.Helper()
	s.ok("plan --detailed-exitcode", "Nothing to do")
	s.ok("status", "The cluster is healthy")
}

func (s *site) same(what, want, got string) {
	s.t.Helper()
	if want != got {
		s.t.Fatalf("%s: got %q, want %q", what, got, want)
	}
}

const (
	precious     = "/api/v1/namespaces/default/secrets/precious"
	preciousJSON = `{"apiVersion": "v1", "kind": "Secret", "metadata": {"namespace": "default", "name": "precious"}}`
	lean         = "ingress: {provider: none}\nmonitoring: {provider: none}\nnetwork: {policy: false}\n"
)

func TestAClusterIsMadeReadAndRemoved(t *testing.T) {
	s := newSite(t, 2, "ecw w", "")
	s.settled()
	s.ok("status -o json", `"healthy": true`, `"name": "etcd-h1"`, `"name": "initial-`)
	s.ok("status -o prometheus", `slipway_healthy{cluster="local"} 1`)
	s.ok("cert list", "kube-apiserver", "kube-etcd")
	s.ok("version", "v1.99.0")
	s.ok("logs h2 kubelet --tail 5", "the log of kubelet")
	s.exits(1, "logs h2 etcd", "has no component etcd")
	s.ok("support-bundle -o bundle.tgz")
	s.ok("images list", "kube-apiserver")

	s.exits(1, "remove", "h2: remove containers", "--yes")
	s.ok("remove --dry-run", "Forget the cluster")
	s.settled()
	s.ok("remove --yes")
	s.same("what is left", "map[] [] ", fmt.Sprint(s.Host(1).Containers(), s.Host(1).Paths(), " ", s.read("cluster.slipstate")))
}

func TestNodesComeAndGo(t *testing.T) {
	s := newSite(t, 4, "ecw", lean)
	s.shape("ecw ecw ecw w", lean)
	s.exits(2, "plan --detailed-exitcode -o json", `"action": "join"`)
	s.ok("up --timings")
	s.same("the members", "h1 h2 h3", s.Members())

	const pod = "/api/v1/namespaces/default/pods/web"
	s.SetObject(pod, `{"apiVersion": "v1", "kind": "Pod", "spec": {"nodeName": "h1"}, "metadata": {"namespace": "default", "name": "web",
		"ownerReferences": [{"kind": "ReplicaSet", "controller": true}]}}`)
	s.shape("- w ecw w", lean)
	s.exits(1, "up", "h1: delete the node", "h2: delete etcd's data", "nothing was changed")
	s.ok("up --yes")
	s.same("the members", "h3", s.Members())
	s.same("what is left of h1", "map[] ", fmt.Sprint(s.Host(1).Containers(), " ", s.Object("/api/v1/nodes/h1"), s.Object(pod)))
	s.same("the CA's key on h2", "", s.Host(2).File("/etc/kubernetes/ssl/kube-ca-key.pem"))
	s.settled()
}

func TestAnUpgradeAndAFailedChange(t *testing.T) {
	s := newSite(t, 2, "ecw w", lean+"kubernetes_version: 1.34")
	const upgraded = lean + "kubernetes_version: 1.35\n"
	s.shape("ecw w", upgraded)
	s.ok("up", "drain and replace")
	s.ok("etcd snapshot-list", "before-upgrade-")
	s.ok("status", "v1.35")

	before := s.Host(1).Containers()["kube-scheduler"]
	s.shape("ecw w", upgraded+"services: {scheduler: {extra_args: {"+standin.CrashingFlag+": now}}}")
	s.exits(1, "up", "exited as soon as it was started", "the log of kube-scheduler", "the old container was put back")
	s.same("the scheduler", before, s.Host(1).Containers()["kube-scheduler"])
	s.shape("ecw w", upgraded)
	s.settled()
}

func TestFaultsAreReportedAndRepaired(t *testing.T) {
	s := newSite(t, 4, "ecw ecw ecw w", lean)
	s.Host(4).Stop("kube-proxy")
	s.SetObject("/api/v1/nodes/h4", "")
	s.exits(1, "status", "h4: kube-proxy is not running", "h4 has not registered")
	s.ok("up")

	s.Host(2).Corrupt()
	s.exits(1, "status", "etcd-h2 has other data")
	s.exits(1, "up", "its data is damaged", "--yes")
	s.ok("up --yes")

	s.Fill()
	s.exits(1, "up", "etcd defrag")
	s.ok("etcd defrag")
	s.settled()

	s.Host(1).Lock("a colleague")
	s.exits(1, "up", "another run holds the lock: a colleague")
	s.Host(1).Lock("")

	s.Host(3).PowerOff()
	s.exits(1, "status", "h3 cannot be reached")
	s.exits(1, "up", "only what is safe")
	s.shape("ecw ecw - w", lean)
	s.ok("up --yes", "removed as dead")
	s.same("the members", "h1 h2", s.Members())
}

func TestTheWrongFolderOrFileChangesNothing(t *testing.T) {
	s := newSite(t, 2, "ecw w", lean)
	other := &site{s.Cluster, t, t.TempDir()}
	other.shape("ecw w", lean+"cluster_name: staging")
	for _, command := range []string{"up --yes", "remove --yes", "cert rotate", "etcd snapshot-save", "util get-state-file"} {
		other.exits(1, command, `hold the cluster "local"`)
	}
	other.shape("ecw", lean)
	other.exits(1, "up --yes", "would be removed: h2")
	other.shape("ecw w", lean)
	other.exits(1, "remove", "There is no state here", "2 nodes")
	other.ok("util get-kubeconfig")
	other.ok("util get-state-file")
	s.same("the state", s.read("cluster.slipstate"), other.read("cluster.slipstate"))
	s.settled()
}

func TestEveryKeyIsRotated(t *testing.T) {
	s := newSite(t, 2, "ecw w", lean)
	s.SetObject(precious, preciousJSON)
	for _, c := range []struct{ command, file string }{
		{"cert rotate", "kube-apiserver.pem"},
		{"cert rotate --rotate-ca", "kube-ca.pem"},
		{"encrypt rotate-key", "encryption.yaml"},
	} {
		before := s.Host(1).File("/etc/kubernetes/ssl/" + c.file)
		if s.ok(c.command); before == s.Host(1).File("/etc/kubernetes/ssl/"+c.file) {
			t.Errorf("%s leaves %s as it was", c.command, c.file)
		}
	}
	s.exits(3, "cert rotate --service-account", "--finish")
	s.ok("status", "Rotations under way: service-account")
	s.ok("cert rotate --service-account --finish")
	s.settled()
}

func TestSnapshotsRestoreACluster(t *testing.T) {
	s := newSite(t, 4, "ecw ecw ecw", lean)
	s.SetObject(precious, preciousJSON)
	s.ok("etcd snapshot-save --name one --output one.zip")
	s.exits(1, "etcd snapshot-save --name one", "already")
	s.SetObject(precious, "")
	s.exits(1, "etcd snapshot-restore --name two", "they have:")
	s.exits(1, "etcd snapshot-restore --name one", "swap etcd's data", "--yes")
	s.ok("etcd snapshot-restore --name one --dry-run", "Not known yet")
	s.same("the Secret, before a yes", "", s.Object(precious))
	s.ok("etcd snapshot-restore --name one --yes")
	s.settled()

	s.exits(1, "etcd recover --from h1 --yes", "has a quorum")
	s.Host(2).PowerOff()
	s.Host(3).PowerOff()
	s.shape("ecw", lean)
	s.ok("etcd recover --from h1 --yes")
	if s.same("the members", "h1", s.Members()); s.Object(precious) == "" {
		t.Error("the Secret is lost")
	}
	s.ok("etcd snapshot-remove --name one --yes")
	s.same("the snapshot", "", s.Host(1).File("/opt/rke/etcd-snapshots/one.zip"))

	s.Host(1).PowerOff()
	rehearsal := &site{s.Cluster, t, t.TempDir()}
	rehearsal.shape("- - - ecw", lean)
	rehearsal.ok("etcd snapshot-restore --rehearse --yes --name " + filepath.Join(s.dir, "one.zip"))
	rehearsal.settled()
	s.same("the rehearsal's containers", "[etcd kube-apiserver slipway-helper]", fmt.Sprint(slices.Sorted(maps.Keys(s.Host(4).Containers()))))
}

func TestAUsersObjectsAreAppliedAndPruned(t *testing.T) {
	const web = "/apis/apps/v1/namespaces/default/deployments/web"
	s := newSite(t, 1, "ecw", "addons: '{apiVersion: apps/v1, kind: Deployment, metadata: {name: web}, spec: {replicas: 2}}'")
	if s.settled(); s.Object(web) == "" {
		t.Fatal("the Deployment is missing")
	}
	s.shape("ecw", lean)
	s.exits(1, "up", "delete Deployment web", "delete DaemonSet kube-system/traefik", "--yes")
	s.ok("up --yes")
	s.same("the Deployment", "", s.Object(web))
	s.settled()
}

func TestHostsAreReadAgainIfAnotherRunEndedMeanwhile(t *testing.T) {
	s := newSite(t, 2, "ecw ecw", "")
	for freed, want := range map[time.Duration]int{-time.Minute: 1, time.Minute: 2} {
		s.Host(1).FreeLockAt(time.Now().Add(-time.Minute))
		s.Host(2).FreeLockAt(time.Now().Add(freed))
		up := exec.CommandContext(t.Context(), "slipway", "up")
		up.Dir = s.dir
		output, err := up.CombinedOutput()
		if reads := bytes.Count(output, []byte("h1: read facts and files")); err != nil || reads != want {
			t.Errorf("%d reads, want %d: %v\n%s", reads, want, err, output)
		}
	}
}
