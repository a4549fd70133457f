//go:build lab

package e2e

import (
	"fmt"
	"strings"
	"testing"
	"time"
)

// harden starts a second sshd with these options on a host, and points the host's node to it until undo is called.
func (c *cluster) harden(t *testing.T, host int, options ...string) (undo func()) {
	t.Helper()
	on(t, host, "/usr/sbin/sshd -p 2222 -E /var/log/hardened.log -o PidFile=/run/hardened.pid -o "+
		strings.Join(options, " -o ")+"; until [ -s /run/hardened.pid ]; do :; done")
	restore := c.set(t, fmt.Sprintf("/nodes/%d/port", host-1), "2222")
	return func() {
		restore()
		on(t, host, "kill $(cat /run/hardened.pid); while [ -e /run/hardened.pid ]; do :; done")
	}
}

func TestDockerWithoutSocketForwarding(t *testing.T) {
	lab(t, "up", "1")
	for _, setting := range []string{"AllowStreamLocalForwarding no", "DisableForwarding yes\nMaxSessions 1"} {
		t.Run(setting, func(t *testing.T) {
			d := newDesk(t)
			key := d.keygen(".ssh/id_ed25519", "-t ed25519")
			sshd(t, 2201, key, setting)
			d.file(onPort, "")
			r := d.plan()
			contains(t, r.ok(t), "create etcd")
			lacks(t, r.stderr, "forward", "stdio")

			on(t, 1, "id outsider || useradd --create-home --password '*' outsider")
			d.file("address: 10.77.0.11, port: 2201, user: outsider", "")
			d.plan().fails(t, "cannot open Docker's socket", "usermod -aG docker outsider")
			d.file(onPort+", docker_socket: /run/none.sock", "")
			d.plan().fails(t, "no Docker is running at /run/none.sock")
			// An agent that is killed leaves a socket behind, as Docker does.
			on(t, 1, `rm -f /run/stale.sock; eval "$(ssh-agent -s -a /run/stale.sock)"
				kill -9 "$SSH_AGENT_PID"; chmod 666 /run/stale.sock`)
			d.file(onPort+", docker_socket: /run/stale.sock", "")
			d.plan().fails(t, "no Docker is running at /run/stale.sock")
		})
	}
}

func TestAClusterWithoutAnyForwarding(t *testing.T) {
	long(t)
	c, s := newCluster(t, "ecw", "w"), steps{t}
	defer c.harden(t, 1, "DisableForwarding=yes")()
	defer c.harden(t, 2, "AllowTcpForwarding=no", "MaxSessions=2")()
	s.do("a closed port is found", func(t *testing.T) {
		const rule = "INPUT -i eth0 -p tcp --dport 6443 -j DROP"
		on(t, 1, "iptables -I "+rule)
		defer on(t, 1, "iptables -D "+rule)
		c.refuses(t, "port 6443/tcp of h1", "from h2")
	})
	s.do("up", func(t *testing.T) {
		c.up(t)
		c.settled(t)
		c.healthy(t)
		t.Log("status took", c.slipway("status").took)
		t.Log("logins at h1:", on(t, 1, "grep -c Accepted /var/log/hardened.log"))
	})
	s.do("a snapshot", func(t *testing.T) { c.slipway("etcd", "snapshot-save", "--name", "one").ok(t) })
	s.do("no relay outlives its run", func(t *testing.T) {
		left := func() result { return tryOn(1, "pgrep -fc '^dd bs|^docker --host' || true") }
		eventually(t, 10*time.Second, left, is("0"))
	})
	s.do("a stopped helper is named, and up starts it", func(t *testing.T) {
		on(t, 1, "docker stop slipway-helper")
		c.unhealthy(t, "slipway-helper is not running")
		c.up(t)
	})
	s.do("remove", func(t *testing.T) {
		c.slipway("remove", "--force").ok(t)
		same(t, "the containers", "", on(t, 1, "docker ps -aq")+on(t, 2, "docker ps -aq"))
	})
}
