package config

import (
	"path"
	"slices"
	"strings"

	"golang.org/x/crypto/ssh"
	"k8s.io/apimachinery/pkg/util/validation"
)

func (c *Config) validateNodes(r *report) {
	c.Bastion.validate(r, "bastion_host")
	if len(c.Nodes) == 0 && c.Hosted == nil {
		r.errorf("nodes", "no hosts are listed: give each an address, a user and a role, "+
			"or name the file that has them with --overlay")
		return
	}
	type claim struct{ key, value string }
	owner := map[claim]int{}
	for i, n := range c.Nodes {
		if r.inWrongPool[i] {
			continue
		}
		n.validate(r, item("nodes", i))
		if !c.local {
			n.Login.validate(r, item("nodes", i), n.Address)
		}
		claims := []claim{
			{"address", n.Address}, {"internal_address", n.InternalAddress}, {"hostname_override", n.Name},
		}
		for _, claimed := range claims {
			first, taken := owner[claimed]
			// Many sites use the same private address.
			mayShare := n.Edge && c.Nodes[first].Edge && claimed.key != "hostname_override"
			if taken && claimed.value != "" && !mayShare {
				r.errorf(item("nodes", i)+"."+claimed.key,
					"%s is also used by nodes[%d] (%s): each node needs its own value",
					claimed.value, first, r.lineOf(item("nodes", first)))
				break
			}
			owner[claimed] = i
		}
	}
	for _, role := range []Role{Etcd, ControlPlane} {
		runsElsewhere := c.Hosted != nil || role == Etcd && c.Services.Etcd.External()
		if len(c.NodesWith(role)) == 0 && !runsElsewhere {
			r.errorf("nodes", "no node has the role %s: give this role to at least one node", role)
		}
	}
	if n := len(c.NodesWith(Etcd)); n > 0 && n%2 == 0 {
		r.advisef("nodes", "%d etcd nodes survive no more failures than %d would: use an odd number", n, n-1)
	}
}

func (n Node) validate(r *report, at string) {
	switch {
	case n.Address == "":
		r.errorf(at+".address", "is missing: give the host's name or IP address")
	case !isHost(strings.ReplaceAll(n.Address, "_", "-")):
		r.errorf(at+".address", "%q is not a host name or an IP address; the port and the user have keys of their own",
			n.Address)
	case !isDomain(n.Name):
		r.errorf(at+".hostname_override", "%q is not a valid node name: use letters, digits, dashes and dots", n.Name)
	case len(n.Name) > validation.LabelValueMaxLength:
		r.errorf(at+".hostname_override",
			"%q is too long for the node's hostname label: give a name of up to 63 characters", n.Name)
	}
	// An address with underscores can be a name in ~/.ssh/config, but the other hosts cannot use it.
	isSSHAlias := isDomain(n.Name) && strings.Contains(n.Address, "_")
	if !isHost(n.InternalAddress) && (n.InternalAddress != n.Address || isSSHAlias) {
		r.errorf(at+".internal_address", "%q is not a host name or an IP address", n.InternalAddress)
	}
	validateSocket(r, at+".docker_socket", n.DockerSocket)
	if len(n.Roles) == 0 {
		r.errorf(at+".role", "is missing: list any of controlplane, etcd and worker")
	}
	validateRoles(r, at+".role", n.Roles)
	validateMarks(r, at, n.Labels, n.Taints)
}

func validateSocket(r *report, at, socket string) {
	if !path.IsAbs(socket) {
		r.errorf(at, "%q is not an absolute path", socket)
	}
}

func validateRoles(r *report, at string, roles []Role) {
	for i, role := range roles {
		if !slices.Contains([]Role{Etcd, ControlPlane, Worker}, role) {
			r.errorf(item(at, i), "%q is not a role: use controlplane, etcd or worker", role)
		}
	}
}

// validateMarks checks the labels and taints of a node or a pool.
func validateMarks(r *report, at string, labels map[string]string, taints []Taint) {
	if labels["kubernetes.io/os"] == "windows" {
		r.errorf(at+".labels.kubernetes.io/os", noWindows)
	}
	for key, value := range labels {
		validateLabel(r, at+".labels."+key, key, value)
	}
	for i, taint := range taints {
		at := item(at+".taints", i)
		validateLabel(r, at, taint.Key, taint.Value)
		if !slices.Contains([]string{"NoSchedule", "PreferNoSchedule", "NoExecute"}, taint.Effect) {
			r.errorf(at+".effect", "%q is not an effect: use NoSchedule, PreferNoSchedule or NoExecute", taint.Effect)
		}
		if slices.ContainsFunc(taints[:i], taint.replaces) {
			r.errorf(at, "the node already has a taint %s with the effect %s: keep one", taint.Key, taint.Effect)
		}
	}
}

func validateLabel(r *report, at, key, value string) {
	if reasons := validation.IsQualifiedName(key); len(reasons) > 0 {
		r.errorf(at, "%q is not a valid key: %s", key, strings.Join(reasons, "; "))
	}
	if len(validation.IsValidLabelValue(value)) > 0 {
		r.errorf(at, "%q is not a valid value: use up to 63 letters, digits, dashes, dots and underscores", value)
	}
}

func (l Login) validate(r *report, at, address string) {
	if l.User == "" && (r.sshUser == nil || r.sshUser(address) == "") {
		r.errorf(at+".user", "is missing: set the SSH user; on a node, this user must be in the docker group")
	}
	l.validateConnection(r, at)
}

func (l Login) validateConnection(r *report, at string) {
	if l.Port != "" && !isPort(l.Port) {
		r.errorf(at+".port", "%q is not a port from 1 to 65535", l.Port)
	}
	_, _, _, _, err := ssh.ParseAuthorizedKey([]byte(l.HostKey))
	if err != nil && l.HostKey != "" && !strings.HasPrefix(l.HostKey, "SHA256:") {
		r.errorf(at+".host_key",
			"is not a public key or a SHA256: fingerprint; copy /etc/ssh/ssh_host_ed25519_key.pub from the host")
	}
	l.Bastion.validate(r, at+".bastion_host")
}

func (b *Bastion) validate(r *report, at string) {
	if b == nil {
		return
	}
	// A name in ~/.ssh/config may have underscores.
	if !isHost(strings.ReplaceAll(b.Address, "_", "-")) {
		r.errorf(at+".address", "%q is not a host name or an IP address", b.Address)
	}
	b.Login.validate(r, at, b.Address)
}
