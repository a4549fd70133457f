//go:build lab

package e2e

import (
	"fmt"
	"testing"
	"time"
)

// Each firewall starts as a fresh installation has it: open to SSH, and to nothing else.
const (
	startFirewalld = `mkdir -p /run/dbus; dbus-daemon --system --fork >/dev/null 2>&1
		setsid firewalld --nofork --nopid >/var/log/firewalld.out 2>&1 </dev/null &
		for try in $(seq 200); do firewall-cmd --state 2>/dev/null && exit; sleep 0.2; done
		cat /var/log/firewalld*; exit 1`
	startUFW = `ufw allow 22/tcp; ufw --force enable`

	// hostSettings is all that prepare could change on a lab host.
	hostSettings = `id admin; cat /proc/sys/fs/inotify/max_user_instances
		cat /etc/sysctl.d/*slipway* /etc/firewalld/zones/*.xml /etc/ufw/user*.rules 2>/dev/null || true
		nft list table inet firewalld 2>/dev/null || true; iptables -S | grep ufw || true`
)

// tryPort tries a TCP port of a host from the workstation, or with from above 0 from another host.
func (c *cluster) tryPort(from, host, port int) result {
	probe := fmt.Sprintf("timeout 3 bash -c 'exec 3<>/dev/tcp/10.77.0.%d/%d'", 10+host, port)
	if from == 0 {
		return c.run("", "sh", "-c", probe)
	}
	return tryOn(from, probe)
}

func (c *cluster) wantClosed(t *testing.T, from, host, port int) {
	t.Helper()
	on(t, host, fmt.Sprintf("ss -Hltn 'sport = :%d' | grep -q .", port))
	if c.tryPort(from, host, port).code == 0 {
		t.Errorf("port %d of h%d is open to %d, where 0 is the workstation", port, host, from)
	}
}

func TestPrepare(t *testing.T) {
	long(t)
	// Only new hosts get the firewalls and sudo, and no later test may find those.
	lab(t, "down")
	t.Cleanup(func() { lab(t, "down") })
	t.Setenv("LAB_FIREWALLS", "1")
	lab(t, "up", "4")
	c := &cluster{dir: t.TempDir(), hosts: 4}
	shape := func(roles ...string) {
		c.write(t, "cluster.yml", lab(t, append([]string{"config"}, roles...)...)+"\n")
	}
	// Each firewall has a control-plane host and a worker.
	shape("ecw", "cw", "w")
	for host, start := range map[int]string{1: startFirewalld, 2: startUFW, 3: startFirewalld, 4: startUFW} {
		on(t, host, start)
		on(t, host, "/usr/sbin/sshd -p 2222 -o PidFile=none") // a port that is not the cluster's
	}
	on(t, 1, "firewall-cmd --add-port=7777/tcp") // a reload would lose this rule
	settings := func() (all string) {
		for host := 1; host <= c.hosts; host++ {
			all += on(t, host, hostSettings) + "\n"
		}
		return all
	}
	s := steps{t}

	s.do("up refuses closed firewalls", func(t *testing.T) {
		refused := c.slipway("up")
		t.Log(refused)
		refused.fails(t, "h1: check: firewalld blocks 6443/tcp from h2, h3; 2379/tcp from h2", "traffic between pods",
			"h2: check: ufw blocks 6443/tcp from h1, h3", "6443/tcp from pods", "h3: check: firewalld blocks",
			"8472/udp from h1, h2", "slipway prepare")
		if c.has("cluster.slipstate") {
			t.Error("a state was written")
		}
	})
	s.do("prepare reports every host's problem, and changes nothing", func(t *testing.T) {
		on(t, 3, "echo 'admin ALL=(ALL) ALL' >/etc/sudoers.d/admin; echo admin:lab-password | chpasswd")
		on(t, 2, "ufw deny 10250/tcp")
		before := settings()
		c.slipway("prepare").fails(t, "h3: ", "sudo refuses the user admin",
			"h2: check: a rule of ufw", "--dport 10250")
		same(t, "the hosts", before, settings())
		on(t, 2, "ufw delete deny 10250/tcp")
		contains(t, c.onTerminal("wrong", "slipway prepare --dry-run").stdout, "check the password")
		contains(t, c.onTerminal("lab-password", "slipway prepare --dry-run").ok(t), "Open ports")
		on(t, 3, "echo 'admin ALL=(ALL) NOPASSWD: ALL' >/etc/sudoers.d/admin")
	})
	s.do("a dry run changes nothing", func(t *testing.T) {
		on(t, 3, "gpasswd -d admin docker; echo 128 >/proc/sys/fs/inotify/max_user_instances")
		before := settings()
		shown := c.slipway("prepare", "--dry-run").ok(t)
		t.Log(shown)
		contains(t, shown, "add admin to the group docker", "fs.inotify.max_user_instances=8192",
			"open 2379/tcp in firewalld's zone public to 10.77.0.12", "open ufw to 10.42.0.0/16, 10.43.0.0/16")
		same(t, "the hosts", before, settings())
	})
	s.do("prepare, and then nothing to do", func(t *testing.T) {
		first := c.slipway("prepare")
		t.Log(first)
		contains(t, first.ok(t), "The hosts are prepared")
		before := settings()
		contains(t, c.slipway("prepare").ok(t), "Nothing to do")
		same(t, "the hosts", before, settings())
		on(t, 1, "firewall-cmd --query-port=7777/tcp")
		same(t, "the limit", "8192", on(t, 3, "cat /proc/sys/fs/inotify/max_user_instances"))
	})
	s.do("the cluster works", func(t *testing.T) {
		lacks(t, c.up(t).stderr, "blocks", "does not answer")
		for _, pair := range [][2]int{{1, 2}, {2, 3}} {
			c.checkThroughFirewalls(t, pair[0], pair[1])
		}
		c.healthy(t)
		t.Log(c.slipway("check").ok(t))
		contains(t, c.slipway("prepare").ok(t), "Nothing to do")
	})
	s.do("other ports are still closed", func(t *testing.T) {
		for host := 1; host <= 3; host++ {
			c.tryPort(0, host, 22).ok(t)
			c.tryPort(1+host%3, host, 22).ok(t)
			c.wantClosed(t, 0, host, 2222)
			c.wantClosed(t, 1+host%3, host, 2222)
		}
		c.wantClosed(t, 0, 1, 2379)
		c.wantClosed(t, 3, 1, 2379)
		c.wantClosed(t, 3, 2, 10250)
	})
	s.do("the rules are permanent", func(t *testing.T) {
		on(t, 3, "firewall-cmd --reload")
		on(t, 2, "ufw reload")
		contains(t, c.slipway("prepare").ok(t), "Nothing to do")
		c.serviceAnswers(t, 2*time.Minute)
	})
	s.do("the old hosts are opened to a new node", func(t *testing.T) {
		shape("ecw", "cw", "w", "w")
		c.slipway("up").fails(t, "h1: check: firewalld blocks 8472/udp from h4", "h4: check: ufw blocks")
		c.slipway("prepare").ok(t)
		c.up(t)
		c.checkThroughFirewalls(t, 4, 1)
	})
	s.do("and closed to it once it has left", func(t *testing.T) {
		c.kubectl("delete", "pod", "server", "client").ok(t)
		shape("ecw", "cw", "w")
		contains(t, c.slipway("prepare").ok(t), "Nothing to do")
		c.up(t, "--yes")
		c.slipway("prepare").fails(t, "close 8472/udp in ufw to 10.77.0.14", "--yes")
		c.slipway("prepare", "--yes").ok(t)
		for host := 1; host <= 3; host++ {
			lacks(t, on(t, host, hostSettings), "10.77.0.14")
		}
		c.healthy(t)
	})
	s.do("a host that is down holds up no other host", func(t *testing.T) {
		lab(t, "kill", "3")
		on(t, 2, "ufw delete allow from 10.43.0.0/16")
		c.slipway("prepare").fails(t, "h3: ", "cannot reach SSH", "only what is safe")
		contains(t, on(t, 2, "ufw status"), "10.43.0.0/16")
	})
}

// checkThroughFirewalls has a pod reach a pod on another host, a Service and the API. It has the workstation reach a
// host port and a NodePort.
func (c *cluster) checkThroughFirewalls(t *testing.T, server, client int) {
	t.Helper()
	c.kubectl("delete", "--ignore-not-found", "pod/server", "pod/client", "service/outside",
		"pvc/local", "pv/local").ok(t)
	c.deploy(t, busybox, server, client)
	c.serviceAnswers(t, 2*time.Minute)
	address := c.kubectl("get", "pod", "server", "-o", "jsonpath={.status.podIP}").ok(t)
	same(t, "the pod's answer", "answer",
		c.kubectl("exec", "client", "--", "timeout", "8", "wget", "-q", "-O", "-", "http://"+address+":8080").ok(t))
	// The Service has two API servers behind it.
	for _, pod := range []string{"server", "client"} {
		const connect = "for try in 1 2 3 4 5 6; do nc -w 3 10.43.0.1 443 -e true; done"
		c.kubectl("exec", pod, "--", "sh", "-ec", connect).ok(t)
	}
	c.tryPort(0, server, 18080).ok(t)
	c.apply(t, `---
{apiVersion: v1, kind: Service, metadata: {name: outside},
  spec: {type: NodePort, selector: {app: server}, ports: [{port: 8080, nodePort: 30080}]}}`)
	for _, host := range []int{server, client} {
		eventually(t, time.Minute, func() result { return c.tryPort(0, host, 30080) }, anything)
	}
}
