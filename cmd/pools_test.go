package cmd

import (
	"fmt"
	"strings"
	"testing"

	"github.com/slipway-k8s/slipway/test/standin"
)

// inPools puts h2 and h3 in the pool gpu, and h4 in the pool web.
func (s *site) inPools(more string) {
	nodes := strings.NewReplacer(": h2,", ": h2, pool: gpu,", ": h3,", ": h3, pool: gpu,", ": h4,", ": h4, pool: web,")
	s.write("cluster.yml", nodes.Replace(s.Nodes("ecw w w w"))+lean+more)
}

func (s *site) containersOf(hosts ...int) string {
	var all string
	for _, i := range hosts {
		all += fmt.Sprintln(s.Host(i).Containers())
	}
	return all
}

func TestAChangeReachesOnlyItsPoolOrItsLimit(t *testing.T) {
	s := newSite(t, 4, "ecw w w w", lean)
	before := s.containersOf(1, 2, 3, 4)
	s.inPools("pools: {gpu: , web: }")
	s.ok("up")
	s.same("the containers", before, s.containersOf(1, 2, 3, 4))

	const pools = "pools: {web: , gpu: {kubelet: {extra_args: {v: 3}}, upgrade_strategy: {max_unavailable_worker: 1, drain: true}}}\n"
	before = s.containersOf(1, 4)
	s.inPools(pools)
	s.ok("plan", "Roll the gpu nodes (1 at a time)\n   h2, h3  drain and replace kubelet", "Drains: h2, h3")
	s.ok("up")
	s.same("the other nodes", before, s.containersOf(1, 4))

	before = s.containersOf(1, 2, 3)
	s.inPools(strings.Replace(pools, "web: ", "web: {labels: {a: b}}", 1) +
		"services: {kubeproxy: {extra_args: {v: 5}}}\nfiles: [{path: /etc/a, content: a}]")
	s.exits(1, "up --limit wbe", "matches no node", "gpu, web")
	s.ok("plan --limit web --out saved", "# restart kube-proxy on h4\n", "+ label a=b")
	s.ok("up --plan saved", "keep their old settings: h1, h2, h3", "The nodes of --limit web are up to date")
	s.same("the other nodes", before+" a", s.containersOf(1, 2, 3)+s.Host(1).File("/etc/a")+" "+s.Host(4).File("/etc/a"))
	status, _, code := s.shell("slipway status")
	s.same("the pending nodes", "0 3", fmt.Sprint(code, strings.Count(status, "; pending: kube-proxy, files\n")))
	s.ok("plan --limit web --detailed-exitcode")
	s.ok("up")
	status, _, _ = s.shell("slipway status")
	s.lacks(status, "pending")
	s.settled()
}

func TestAnUpgradeInStages(t *testing.T) {
	s := newSite(t, 3, "ecw w w", lean+"kubernetes_version: 1.34")
	s.shape("ecw w w", lean+"kubernetes_version: 1.35")
	s.exits(1, "up --limit h2", "add h1 to --limit")
	s.ok("plan", "- image: ", "The API is down for a while")
	s.ok("up --limit h1")
	s.ok("up --limit h2")
	s.shape("ecw w w", lean+"kubernetes_version: 1.36")
	s.exits(1, "up", "1.35")
	s.shape("ecw w w", lean+"kubernetes_version: 1.35")
	s.ok("up", "h3: drain and replace")
	s.settled()
}

func TestFilesAreKeptRepairedAndDropped(t *testing.T) {
	const ca, own = "/etc/kubernetes/oidc-ca.pem", "/etc/motd"
	files := func(content string) string {
		return lean + fmt.Sprintf("files: [{path: %s, content: %s, role: [controlplane], restart: [kube-apiserver, kube-scheduler]}, "+
			"{path: %s, content: ours, mode: 644}]\n", ca, content, own)
	}
	s := newSite(t, 2, "ecw w", lean)
	s.Host(2).Edit(own, "theirs")
	s.shape("ecw w", files("one"))
	s.ok("up", "h2: /etc/motd was there before Slipway")
	s.same("the files", "one  ours theirs", strings.Join([]string{
		s.Host(1).File(ca), s.Host(2).File(ca), s.Host(2).File(own), s.Host(2).File(own + ".before-slipway"),
	}, " "))
	s.settled()

	before := s.containersOf(1, 2)
	s.Host(1).Edit(own, "drift")
	s.exits(2, "plan --detailed-exitcode", "-drift\n", "No component restarts.")
	s.ok("up")
	s.same("the containers", before+"ours", s.containersOf(1, 2)+s.Host(1).File(own))

	s.shape("ecw w", files("two")+"services: {scheduler: {extra_args: {"+standin.CrashingFlag+": now}}}")
	s.exits(1, "up", "the old container was put back")
	s.same("the file after a rollback", "one", s.Host(1).File(ca))
	s.shape("ecw w", files("two"))
	s.ok("plan", "# restart kube-apiserver on h1", "the only API server restarts", "the content is not shown")
	s.ok("up")
	s.settled()

	s.shape("ecw w", lean+"files: [{path: /etc/kubernetes/kubelet.yaml, content: a}]")
	s.exits(1, "up", "which Slipway writes itself")
	s.shape("ecw w", lean)
	s.ok("plan", "# destroy /etc/motd on h1\n")
	s.ok("up")
	s.same("what is left", "  ours", s.Host(1).File(ca)+" "+s.Host(1).File(own)+" "+s.Host(2).File(own))
	s.settled()
}
