//go:build lab

package e2e

import (
	"archive/zip"
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

// replacesMember requires a run to ask before it replaces a host's member, and to keep the member's data aside.
func (c *cluster) replacesMember(t *testing.T, host int) {
	t.Helper()
	c.slipway("up").fails(t, fmt.Sprintf("h%d: remove the etcd member", host), "its data is damaged", "--yes")
	c.up(t, "--yes")
	on(t, host, "ls -d /var/lib/etcd/member.before-*")
	c.members(t, "h1 h2 h3", "h1 h2 h3")
}

// corruptionFlags returns what turns on the check at a member's start, and the flag for the period of the later checks.
// etcd 3.6 has renamed both.
func corruptionFlags(t *testing.T) (atStart, period string) {
	t.Helper()
	if strings.Contains(on(t, 1, "docker exec etcd etcd --version"), "Version: 3.5.") {
		return "experimental-initial-corrupt-check=true", "experimental-corrupt-check-time"
	}
	return "InitialCorruptCheck=true", "corrupt-check-time"
}

func TestFaults(t *testing.T) {
	c, s := newCluster(t, "ecw", "ecw", "ecw"), steps{t}
	s.do("defrag clears a space alarm", func(t *testing.T) {
		c.merge(t, "services: {etcd: {extra_args: {quota-backend-bytes: '16000000'}}}")
		c.up(t)
		c.keepSecret(t)
		on(t, 1, "while head -c 900000 /dev/zero | docker exec -i etcd etcdctl put filler; do :; done")
		c.kubectl("create", "configmap", "after").fails(t, "space exceeded")
		c.slipway("status").failsWith(t, "etcd defrag")
		c.slipway("up").fails(t, "etcd defrag")
		c.slipway("etcd", "defrag").ok(t)
		c.kubectl("create", "configmap", "after").ok(t)
		c.withoutOutage(t, []int{1, 2, 3}, func() { c.slipway("etcd", "defrag").ok(t) })
	})
	s.do("a snapshot is said to be only where it is", func(t *testing.T) {
		for _, host := range []int{2, 3} {
			on(t, host, "mount -t tmpfs -o size=8k none /opt/rke/etcd-snapshots")
			defer on(t, host, "umount /opt/rke/etcd-snapshots")
		}
		contains(t, c.slipway("etcd", "snapshot-save", "--name", "partly").stderr, "partly.zip on h1\n")
	})
	s.do("a damaged copy of the state is repaired, and does not spread", func(t *testing.T) {
		state := c.read(t, "cluster.slipstate")
		on(t, 1, `sed -i 's/"secret": "A/"secret": "B/; t; s/"secret": "./"secret": "A/' /var/lib/slipway/state.json`)
		contains(t, c.up(t).stderr, "h1: its copy of the state is not used")
		same(t, "the state", state, c.read(t, "cluster.slipstate"))
		same(t, "h1's copy", strings.TrimSpace(state), on(t, 1, "cat /var/lib/slipway/state.json"))
	})
	s.do("a member whose database is garbage is replaced", func(t *testing.T) {
		on(t, 3, "docker stop etcd; head -c 1000000 /dev/urandom >/var/lib/etcd/member/snap/db")
		c.replacesMember(t, 3)
	})
	s.do("a member with one wrong value is found, and replaced", func(t *testing.T) {
		on(t, 1, "docker exec etcd etcdctl put canary value-as-written")
		// The member is only paused, so that etcd's own check at its start does not come first.
		eventually(t, time.Minute, func() result { return tryOn(2, "grep -c value-as-written /var/lib/etcd/member/snap/db") }, anything)
		on(t, 2, `docker pause etcd; db=/var/lib/etcd/member/snap/db
			for at in $(grep -abo value-as-written $db | cut -d : -f 1); do printf VALUE | dd of=$db bs=1 seek=$at conv=notrunc; done
			docker unpause etcd`)
		c.unhealthy(t, "etcd-h2 has other data than the rest")
		c.slipway("etcd", "snapshot-save", "--name", "good", "--output", "good.zip").ok(t)
		saved := must(zip.OpenReader(filepath.Join(c.dir, "good.zip")))
		defer saved.Close()
		if bytes.Contains(must(io.ReadAll(must(saved.File[0].Open()))), []byte("VALUE-as-written")) {
			t.Error("the snapshot has the wrong value")
		}
		c.replacesMember(t, 2)
		atStart, _ := corruptionFlags(t)
		contains(t, on(t, 2, "docker inspect -f '{{.Args}}' etcd"), atStart)
	})
	s.long("etcd's own alarm, raised by a leader that is the one at fault", func(t *testing.T) {
		_, period := corruptionFlags(t)
		c.merge(t, "services: {etcd: {extra_args: {"+period+": 3s}}}")
		c.up(t)
		on(t, 1, "docker exec etcd etcdctl put canary2 second-as-written")
		var status struct {
			Etcd []struct {
				Name   string
				Leader bool
			}
		}
		must(0, json.Unmarshal([]byte(c.slipway("status", "-o", "json").stdout), &status))
		leader := 0
		for i, m := range status.Etcd {
			if m.Leader {
				leader = i + 1
			}
		}
		eventually(t, time.Minute, func() result { return tryOn(leader, "grep -c second-as-written /var/lib/etcd/member/snap/db") }, anything)
		on(t, leader, `db=/var/lib/etcd/member/snap/db
			for at in $(grep -abo second-as-written $db | cut -d : -f 1); do printf SECOND | dd of=$db bs=1 seek=$at conv=notrunc; done`)
		eventually(t, time.Minute, func() result { return tryOn(1, "docker exec etcd etcdctl alarm list | grep CORRUPT") }, anything)
		c.replacesMember(t, leader)
		same(t, "the value", "second-as-written", on(t, leader, "docker exec etcd etcdctl get canary2 --print-value-only"))
	})
	s.long("a run that was suspended changes nothing more", func(t *testing.T) {
		c.merge(t, "services: {kube-api: {extra_env: [ROLL=1]}}")
		ids := `for host in 1 2 3; do lab on $host docker inspect -f '{{.Id}} {{.State.StartedAt}}' kube-apiserver; done`
		r := c.interrupt(t, "h2: replace kube-apiserver", `lab on 2 sh -c 'until docker inspect kube-apiserver-previous kube-apiserver; do :; done' >/dev/null 2>&1
			kill -STOP $pid; mkdir other; cp cluster.yml other/
			for try in $(seq 60); do slipway up --config other/cluster.yml >other/log 2>&1 && break; sleep 2; done
			`+ids+` >before; kill -CONT $pid`)
		r.fails(t, "lost its lock")
		contains(t, c.read(t, "other/log"), "The cluster is ready")
		same(t, "the API servers", strings.TrimSpace(c.read(t, "before")), c.run("", "sh", "-c", ids).ok(t))
	})
	s.long("a restore that was interrupted is named, and only the newest old data stays", func(t *testing.T) {
		c.killAt(t, "h1: swap etcd's data", 0, "etcd snapshot-restore --yes --name good")
		r := c.slipway("status")
		r.failsWith(t, "a restore was interrupted", "snapshot-restore --name good")
		lacks(t, r.stdout, "no quorum")
		c.slipway("etcd", "recover", "--yes", "--from", "h1").fails(t, "a restore was interrupted")
		c.slipway("etcd", "snapshot-restore", "--yes", "--name", "good").ok(t)
		c.hasSecret(t)
	})
	s.do("a quorum that cannot be read from here is not taken for lost", func(t *testing.T) {
		for host := 1; host <= 3; host++ {
			const rule = " OUTPUT -p tcp --dport 2379 -m owner --uid-owner admin -j REJECT"
			on(t, host, "iptables -I"+rule)
			defer on(t, host, "iptables -D"+rule)
		}
		c.slipway("etcd", "recover", "--yes", "--from", "h1").fails(t, "has a quorum there", "cannot be read from here")
	})
	s.do("one survivor, which has had a power cut too", func(t *testing.T) {
		c.slipway("etcd", "recover", "--yes", "--from", "h1").fails(t, "has a quorum")
		c.kubectl("create", "configmap", "newest").ok(t)
		on(t, 2, "docker exec etcd etcdctl get /registry/configmaps/default/newest --keys-only | grep newest; sync")
		for _, host := range []string{"1", "3", "2"} {
			lab(t, "kill", host)
		}
		lab(t, "start", "2")
		c.slipway("up").fails(t, "no quorum", "etcd recover")
		c.slipway("etcd", "recover", "--from", "h2").fails(t, "remove the hosts that are gone")
		c.shape(t, "- ecw -")
		c.slipway("etcd", "recover", "--from", "h2").fails(t, "h2: swap etcd's data", "h2: delete member.before-", "--yes")
		contains(t, c.slipway("etcd", "recover", "--dry-run", "--from", "h2").ok(t), "salvage etcd's data", "delete the nodes h1, h3")
		r := c.slipway("etcd", "recover", "--yes", "--from", "h2")
		r.ok(t)
		t.Logf("the recovery took %s", r.took.Round(time.Second))
		c.members(t, "h2", "h2")
		c.kubectl("get", "configmap", "newest").ok(t)
		c.hasSecret(t)
		same(t, "the copies of old data", "1", on(t, 2, "ls -d /var/lib/etcd/member.before-* | wc -l"))
	})
	s.long("the old cluster's hosts come back unwiped", func(t *testing.T) {
		lab(t, "start", "1")
		lab(t, "start", "3")
		eventually(t, 2*time.Minute, func() result { return tryOn(1, "docker exec etcd etcdctl endpoint health") }, anything)
		if r := tryOn(1, "docker exec -e ETCDCTL_ENDPOINTS=https://10.77.0.12:2379 etcd etcdctl --command-timeout=2s member list"); r.code == 0 {
			t.Fatal("an old host reaches the new etcd:\n", r)
		}
		c.shape(t, "ecw ecw ecw")
		c.slipway("up", "--yes").fails(t, "two etcd clusters", "restored one on h2", "on h1, h3, run `docker rm -f")
		c.slipway("status").failsWith(t, "two etcd clusters")
		for _, host := range []int{1, 3} {
			on(t, host, "docker rm -f etcd kube-apiserver kube-controller-manager kube-scheduler")
		}
		c.up(t)
		c.members(t, "h1 h2 h3", "h1 h2 h3")
	})
}
