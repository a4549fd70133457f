//go:build lab

package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// A desk is a workstation with a home of its own. `plan` logs in from it, to real sshds on host 1.
type desk struct {
	*cluster
	t *testing.T
}

func newDesk(t *testing.T) desk {
	d := desk{&cluster{dir: t.TempDir()}, t}
	d.sh("mkdir .ssh").ok(t)
	return d
}

func (d desk) sh(script string) result {
	return d.run("", "env", "-u", "SSH_AUTH_SOCK", "HOME="+d.dir, "sh", "-ec", script)
}

func (d desk) keygen(name, options string) string {
	d.sh("ssh-keygen -q -N '' -f " + name + " " + options).ok(d.t)
	return d.read(d.t, name+".pub")
}

// file writes a cluster.yml of one node with these keys, and more at the top.
func (d desk) file(node, top string) {
	d.write(d.t, "cluster.yml", fmt.Sprintf("nodes: [{role: [etcd, controlplane], hostname_override: n, %s}]\n%s\n", node, top))
}

func (d desk) plan() result { return d.sh("slipway plan") }

func (d desk) withAgent(script string) result {
	d.write(d.t, "script", script)
	return d.sh("ssh-agent sh -e script")
}

// sshd starts one on host 1 that accepts these keys, until the test ends. It returns a count of its logins.
func sshd(t *testing.T, port int, keys, settings string) (logins func() string) {
	t.Helper()
	dir := fmt.Sprint("/run/sshd-", port)
	on(t, 1, "mkdir -p "+dir)
	for name, content := range map[string]string{
		"keys":   keys,
		"config": fmt.Sprintf("%s\nPort %d\nPidFile %s/pid\nAuthorizedKeysFile %[3]s/keys\nPasswordAuthentication no\nPerSourcePenalties no\n", settings, port, dir),
	} {
		execute(t.Context(), "", content, "lab", "on", "1", "tee", dir+"/"+name).ok(t)
	}
	on(t, 1, fmt.Sprintf("/usr/sbin/sshd -f %s/config -E %[1]s/log; until [ -s %[1]s/pid ]; do :; done", dir))
	t.Cleanup(func() {
		on(t, 1, fmt.Sprintf("pid=$(cat %s/pid); kill $pid; while kill -0 $pid 2>/dev/null; do :; done; rm -r %[1]s", dir))
	})
	return func() string { return on(t, 1, "grep -c Accepted "+dir+"/log") }
}

const onPort = "address: 10.77.0.11, port: 2201, user: admin"

func TestSSHKeys(t *testing.T) {
	lab(t, "up", "1")
	t.Run("every type, from a file or inline", func(t *testing.T) {
		d, kinds, keys := newDesk(t), []string{"-t ed25519", "-t ecdsa -b 384", "-t rsa -b 2048", "-t rsa -b 2048 -m PEM", "-t ecdsa -m PKCS8"}, ""
		for i, kind := range kinds {
			keys += d.keygen(fmt.Sprint("key", i), kind)
		}
		sshd(t, 2201, keys, "")
		for i := range kinds {
			d.file(onPort, fmt.Sprint("ssh_key_path: ~/key", i))
			d.plan().ok(t)
			d.file(fmt.Sprintf("%s, ssh_key: %q", onPort, d.read(t, fmt.Sprint("key", i))), "ssh_key_path: missing")
			d.plan().ok(t)
		}
	})
	t.Run("a passphrase", func(t *testing.T) {
		d := newDesk(t)
		sshd(t, 2201, d.keygen("key", "-t ed25519"), "")
		d.sh("cp key open; ssh-keygen -q -p -N sesame -f key; rm key.pub").ok(t)
		d.file(onPort, "ssh_key_path: key\nbastion_host: {"+onPort+"}")
		d.plan().fails(t, "the key key needs a passphrase", "no terminal")
		d.withAgent("ssh-add -q open; slipway plan").ok(t)
		// script gives it a terminal, and the answer is typed once the question shows.
		screen := d.sh(`: >screen; { until grep -q Passphrase screen; do sleep 0.1; done; sleep 0.5; echo sesame; } | script -fqec 'slipway plan' screen`).ok(t)
		if strings.Count(screen, "Passphrase for the key key") != 1 || strings.Contains(screen, "sesame") {
			t.Errorf("want one question, and no echo:\n%s", screen)
		}
	})
	t.Run("the configured key goes before ten in the agent", func(t *testing.T) {
		d := newDesk(t)
		for i := range 10 {
			d.keygen(fmt.Sprint("other", i), "-t ed25519")
		}
		sshd(t, 2201, d.keygen("key", "-t ed25519"), "MaxAuthTries 6")
		d.file(onPort, "ssh_key_path: key\nssh_agent_auth: true")
		d.withAgent("ssh-add -q other? key; slipway plan").ok(t)
		d.file(onPort, "ssh_key_path: missing")
		d.withAgent("ssh-add -q key; slipway plan").fails(t, "missing")
		d.withAgent("ssh-add -q key; slipway plan --ssh-agent-auth").ok(t)
	})
	t.Run("a top-level certificate opens node and bastion", func(t *testing.T) {
		d := newDesk(t)
		d.keygen("key", "-t rsa -b 2048")
		sshd(t, 2201, d.keygen("ca", "-t ed25519"), "TrustedUserCAKeys /run/sshd-2201/keys\nAuthorizedKeysFile none")
		d.sh("ssh-keygen -q -s ca -I test -n admin key.pub; mv key-cert.pub signed").ok(t)
		top := "ssh_key_path: key\nbastion_host: {" + onPort + "}\n"
		d.file(onPort, top)
		d.plan().fails(t, "bastion 10.77.0.11", "refused the login")
		d.file(onPort, top+"ssh_cert_path: signed")
		d.plan().ok(t)
	})
}

func TestSSHConfig(t *testing.T) {
	lab(t, "up", "1")
	d := newDesk(t)
	key := d.keygen(".ssh/work", "-t ed25519")
	first, second := sshd(t, 2202, key, ""), sshd(t, 2203, key, "")
	sshd(t, 2201, key, "ListenAddress 127.0.0.1")
	d.sh("mkdir .ssh/conf.d").ok(t)
	d.write(t, ".ssh/config", `Include conf.d/*
Match exec false
  User nobody-here
Match host 127.0.0.1
  Port 2201
Host !outer !localhost *
  ProxyJump outer,admin@localhost:2203
Host *
  User admin
  IdentityFile ${HOME}/.ssh/%u
`)
	d.sh(`cp .ssh/work ".ssh/$(id -un)"`).ok(t)
	d.write(t, ".ssh/conf.d/lab", `Host outer
  HostName 10.77.0.11
  Port 2202
Host jumped piped
  HostName 127.0.0.1
Host piped
  ProxyCommand ssh -F none -o StrictHostKeyChecking=accept-new -o UserKnownHostsFile=$HOME/piped -i $HOME/.ssh/work -p 2202 -W %h:%p %r@10.77.0.11
`)
	d.file("address: jumped", "")
	d.plan().ok(t)
	same(t, "logins at the two hops", "1 1", first()+" "+second())
	d.file("address: piped", "")
	d.plan().ok(t)
	same(t, "logins at the two hops", "2 1", first()+" "+second())
	d.file("address: jumped, user: nobody-here", "")
	d.plan().fails(t, "nobody-here@127.0.0.1:2201 refused")
	d.file("address: piped, port: 1", "")
	d.plan().fails(t, "ProxyCommand said", "Connection refused")
}

func TestHostKeys(t *testing.T) {
	lab(t, "up", "1")
	hostKey := func(kind string) string { return on(t, 1, "cut -d' ' -f1,2 /etc/ssh/ssh_host_"+kind+"_key.pub") }
	start := func(t *testing.T, settings string) desk {
		d := newDesk(t)
		sshd(t, 2201, d.keygen(".ssh/id_ed25519", "-t ed25519"), settings)
		d.file(onPort, "")
		return d
	}
	t.Run("a new one is recorded once, or refused when strict", func(t *testing.T) {
		d := start(t, "")
		d.sh("slipway plan --strict-host-keys").fails(t, "is not known", "SHA256:")
		d.plan().ok(t)
		d.sh("slipway plan --strict-host-keys").ok(t)
		// The system's configuration decides whether the name is hashed.
		_, key, _ := strings.Cut(d.read(t, ".ssh/known_hosts"), " ")
		same(t, "the keys in known_hosts", hostKey("ed25519")+"\n", key)
		d.sh("ssh-keygen -f .ssh/known_hosts -F '[10.77.0.11]:2201'").ok(t)
	})
	t.Run("a new one that cannot be recorded", func(t *testing.T) {
		d := start(t, "")
		d.file(onPort, "ssh_key_path: .ssh/id_ed25519")
		for script, cause := range map[string]string{
			"unshare -m sh -ec 'mount --bind -o ro .ssh .ssh; slipway plan'":          "read-only file system",
			"env -u HOME slipway plan":                                                "HOME is not set",
			"echo UserKnownHostsFile none >.ssh/config; slipway plan; rm .ssh/config": "UserKnownHostsFile is none",
		} {
			r := d.sh(script)
			r.ok(t)
			contains(t, r.stderr, "could not be recorded", cause)
		}
	})
	t.Run("a hashed entry of either type verifies", func(t *testing.T) {
		d := start(t, "")
		for _, kind := range []string{"ed25519", "ecdsa"} {
			d.write(t, ".ssh/known_hosts", "[10.77.0.11]:2201 "+hostKey(kind)+"\n")
			hashed := d.sh("ssh-keygen -q -H -f .ssh/known_hosts >/dev/null 2>&1; cat .ssh/known_hosts").ok(t)
			contains(t, hashed, "|1|")
			d.sh("slipway plan --strict-host-keys").ok(t)
		}
		d.write(t, ".ssh/known_hosts", "[10.77.0.11]:2201 "+d.keygen("other", "-t rsa -b 2048"))
		d.plan().fails(t, "has changed")
	})
	t.Run("a pinned one", func(t *testing.T) {
		d := start(t, "")
		fingerprint := strings.Fields(on(t, 1, "ssh-keygen -lf /etc/ssh/ssh_host_ecdsa_key.pub"))[1]
		for _, pin := range []string{hostKey("ecdsa"), fingerprint} {
			d.file(fmt.Sprintf("%s, host_key: %q", onPort, pin), "ssh_strict_host_keys: true")
			d.plan().ok(t)
		}
		for _, pin := range []string{d.keygen("other", "-t ed25519"), "SHA256:wrong"} {
			d.file(fmt.Sprintf("%s, host_key: %q", onPort, pin), "")
			d.plan().fails(t, "not the pinned key")
		}
	})
	t.Run("a host certificate, with its CA in the global file", func(t *testing.T) {
		on(t, 1, `cd /run; rm -f ca* host*; ssh-keygen -q -N '' -t ecdsa -f ca; ssh-keygen -q -N '' -t ed25519 -f host
			ssh-keygen -q -s ca -h -I host -n 10.77.0.11 host.pub`)
		d := start(t, "HostKey /run/host\nHostCertificate /run/host-cert.pub")
		d.write(t, ".ssh/config", "GlobalKnownHostsFile ~/global\n")
		d.write(t, "global", "@cert-authority [10.77.0.*]:2201 "+d.keygen("other", "-t ed25519"))
		d.plan().fails(t, "host certificate", "not accepted")
		d.write(t, "global", "@cert-authority [10.77.0.*]:2201 "+on(t, 1, "cat /run/ca.pub"))
		d.sh("slipway plan --strict-host-keys").ok(t)
		if _, err := os.Stat(filepath.Join(d.dir, ".ssh/known_hosts")); err == nil {
			t.Error("a certified host was recorded")
		}
	})
}

// The nodes are 50 loopback addresses of one host, which is enough for `plan`.
func TestFiftyNodesBehindABusyBastion(t *testing.T) {
	lab(t, "up", "1")
	d := newDesk(t)
	key := d.keygen(".ssh/id_ed25519", "-t ed25519")
	bastion, nodes := sshd(t, 2201, key, "MaxStartups 10:30:100"), sshd(t, 2202, key, "MaxStartups 100")
	file := "bastion_host: {" + onPort + "}\nnodes:\n"
	for i := range 50 {
		file += fmt.Sprintf("- {address: 127.0.1.%d, port: 2202, user: admin, role: [%s]}\n", i+1, []string{"etcd, controlplane", "worker"}[min(i, 1)])
	}
	d.write(t, "cluster.yml", file)
	d.plan().ok(t)
	same(t, "logins at the bastion and the nodes", "1 50", bastion()+" "+nodes())
}

func TestTwoChainedBastions(t *testing.T) {
	lab(t, "up", "4")
	c := newCluster(t, "ecw", "w")
	// The workstation reaches only h3, which alone reaches h4, which alone reaches the nodes' SSH.
	for host, allowed := range map[int]string{1: "10.77.0.14", 2: "10.77.0.14", 4: "10.77.0.13"} {
		on(t, host, `nft -f - <<END
			table inet fence {
				chain in {
					type filter hook input priority 0
					ct state established accept
					ip saddr 10.77.0.1 reject
					tcp dport 22 ip saddr != `+allowed+` reject
				}
			}
END`)
		t.Cleanup(func() { on(t, host, "nft delete table inet fence") })
	}
	c.slipway("plan").fails(t, "cannot reach SSH")
	c.merge(t, "bastion_host: {address: 10.77.0.14, user: admin, bastion_host: {address: 10.77.0.13, user: admin}}")
	c.set(t, "/nodes/1/bastion_host", "{address: 10.77.0.14, user: admin, bastion_host: {address: 10.77.0.13, user: admin}}")
	overOneConnectionEach := func(args ...string) {
		for host := 1; host <= 4; host++ {
			on(t, host, ": >/var/log/sshd.log")
		}
		c.run("", append([]string{"env", "HTTPS_PROXY=http://10.77.0.1:9", "HTTP_PROXY=http://10.77.0.1:9", "NO_PROXY=", "slipway"}, args...)...).ok(t)
		for host := 1; host <= 4; host++ {
			same(t, fmt.Sprint("logins at h", host), "1", on(t, host, "grep -ac Accepted /var/log/sshd.log"))
		}
	}
	overOneConnectionEach("up")
	if r := c.kubectl("--request-timeout=5s", "get", "nodes"); r.code == 0 {
		t.Fatal("the API can be reached without the tunnel")
	}
	// Half way, the outer bastion drops every connection.
	nodes := c.run("", "sh", "-ec", `
		slipway tunnel >ready 2>said & tunnel=$!
		trap 'kill $tunnel; wait $tunnel' EXIT
		until [ -s ready ]; do kill -0 $tunnel; sleep 0.1; done
		kubectl --kubeconfig kube_config_cluster.tunnel.yml get nodes -o name
		lab on 3 sh -c 'kill $(pgrep -u admin sshd)'
		kubectl --kubeconfig kube_config_cluster.tunnel.yml get nodes -o name`).ok(t)
	same(t, "the nodes", "node/h1 node/h2 node/h1 node/h2", strings.Join(strings.Fields(nodes), " "))
	if c.has("kube_config_cluster.tunnel.yml") {
		t.Error("the tunnel's kubeconfig is left")
	}
	if said := c.read(t, "said"); strings.Contains(said, "roll back") {
		t.Error("a tunnel has nothing to roll back: ", said)
	}
	t.Run("status, with no forwarding on the nodes", func(t *testing.T) {
		c.healthy(t)
		defer c.harden(t, 1, "DisableForwarding=yes")()
		defer c.harden(t, 2, "DisableForwarding=yes")()
		c.slipway("status").ok(t)
	})
	overOneConnectionEach("remove", "--force")
}
