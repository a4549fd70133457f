package config

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"
)

// A Pool has the settings that several nodes share.
type Pool struct {
	Roles           []Role            `json:"role" doc:"The roles of each node that names none."`
	Edge            bool              `json:"edge" doc:"Make the nodes edge nodes."`
	StaticPods      []StaticPod       `json:"static_pods" doc:"Static pods of the nodes. A node's own objects are added, and win."`
	Labels          map[string]string `json:"labels" doc:"Labels of the nodes. A node's own labels are added, and win."`
	Taints          []Taint           `json:"taints" doc:"Taints of the nodes. A node's own taints are added, and win."`
	DockerSocket    string            `json:"docker_socket" doc:"Docker's socket on the hosts."`
	UpgradeStrategy PoolStrategy      `json:"upgrade_strategy" doc:"How the pool's nodes are upgraded."`
	NodeServices
	Login

	staticPodSources []StaticPodSource
}

// A PoolStrategy is the part of [UpgradeStrategy] that a pool can set for itself.
type PoolStrategy struct {
	MaxUnavailableWorker string `json:"max_unavailable_worker" doc:"How many of the pool's workers may be upgraded at a time. If it is set, the pool is upgraded by itself, after the other workers."`
	Drain                *bool  `json:"drain" doc:"Drain a node before upgrading it. Default: the top-level setting."`
}

// StrategyFor returns upgrade_strategy with the settings of a node's pool.
func (c *Config) StrategyFor(n Node) UpgradeStrategy {
	strategy := c.UpgradeStrategy
	if pool := c.Pools[n.Pool]; pool != nil {
		own := pool.UpgradeStrategy
		strategy.MaxUnavailableWorker = cmp.Or(own.MaxUnavailableWorker, strategy.MaxUnavailableWorker)
		strategy.Drain = cmp.Or(own.Drain, strategy.Drain)
	}
	return strategy
}

// fillEmptyPools gives a value to each pool that has only a name.
func (c *Config) fillEmptyPools() {
	for name, pool := range c.Pools {
		c.Pools[name] = cmp.Or(pool, new(Pool))
	}
}

// applyPools gives each node the values of its pool. It must run before the defaults are filled in.
func (c *Config) applyPools(r *report) {
	valid := map[string]bool{}
	for name, pool := range c.Pools {
		before := len(r.errors)
		pool.validate(r, name)
		valid[name] = len(r.errors) == before
	}
	for i := range c.Nodes {
		n := &c.Nodes[i]
		c.validatePoolName(r, item("nodes", i)+".pool", n.Pool)
		if pool := c.Pools[n.Pool]; pool != nil {
			pool.applyTo(n)
		}
		// Every node of a wrong pool would repeat the pool's mistake.
		r.inWrongPool[i] = n.Pool != "" && !valid[n.Pool]
	}
}

func (p *Pool) applyTo(n *Node) {
	n.written = new(*n)
	if len(n.Roles) == 0 {
		n.Roles = slices.Clone(p.Roles)
	}
	n.Edge, n.Labels = n.Edge || p.Edge, overlaid(p.Labels, n.Labels)
	n.Taints = slices.Clone(n.Taints)
	for _, taint := range p.Taints {
		if !slices.ContainsFunc(n.written.Taints, taint.replaces) {
			n.Taints = append(n.Taints, taint)
		}
	}
	n.DockerSocket = cmp.Or(n.DockerSocket, p.DockerSocket)
	n.fillFrom(p.Login)
}

func (t Taint) replaces(other Taint) bool { return t.Key == other.Key && t.Effect == other.Effect }

// fillFrom takes a key or a certificate only if the login has none, in any form.
func (l *Login) fillFrom(pool Login) {
	l.Port, l.User, l.HostKey = cmp.Or(l.Port, pool.Port), cmp.Or(l.User, pool.User), cmp.Or(l.HostKey, pool.HostKey)
	l.SSHAgentAuth, l.Bastion = l.SSHAgentAuth || pool.SSHAgentAuth, cmp.Or(l.Bastion, pool.Bastion)
	if cmp.Or(string(l.SSHKey), l.SSHKeyEnv, l.SSHKeyFile, l.SSHKeyPath) == "" {
		l.SSHKey, l.SSHKeyPath = pool.SSHKey, pool.SSHKeyPath
		l.SSHKeyEnv, l.SSHKeyFile = pool.SSHKeyEnv, pool.SSHKeyFile
	}
	if l.SSHCert == "" && l.SSHCertPath == "" {
		l.SSHCert, l.SSHCertPath = pool.SSHCert, pool.SSHCertPath
	}
}

// overlaid returns the entries of both maps, of which the upper map's win. It changes neither map.
func overlaid[V string | []string](lower, upper map[string]V) map[string]V {
	if len(lower) == 0 {
		return upper
	}
	both := maps.Clone(lower)
	maps.Copy(both, upper)
	return both
}

func (c *Config) validatePoolName(r *report, at, name string) {
	switch {
	case name == "" || c.Pools[name] != nil:
	case len(c.Pools) == 0:
		r.errorf(at, "there is no pool %q: define it under the top-level key pools", name)
	default:
		r.errorf(at, "there is no pool %q: use one of %s", name, strings.Join(slices.Sorted(maps.Keys(c.Pools)), ", "))
	}
}

func (p *Pool) validate(r *report, name string) {
	at := child("pools", name)
	if len(validation.IsDNS1123Label(name)) > 0 {
		r.errorf(at, "%q is not a valid name for a pool: use up to 63 lower-case letters, digits and dashes", name)
	}
	validateRoles(r, at+".role", p.Roles)
	validateMarks(r, at, p.Labels, p.Taints)
	if p.DockerSocket != "" {
		validateSocket(r, at+".docker_socket", p.DockerSocket)
	}
	p.validateConnection(r, at)
	if pace := p.UpgradeStrategy.MaxUnavailableWorker; pace != "" {
		validateShare(r, at+".upgrade_strategy.max_unavailable_worker", pace)
	}
}

// validatePoolNames keeps --limit from meaning two things.
func (c *Config) validatePoolNames(r *report) {
	for _, n := range c.Nodes {
		for _, name := range []string{n.Name, n.Address} {
			if c.Pools[name] != nil {
				r.errorf(child("pools", name), "a node has the same name or address: rename the pool")
			}
		}
	}
}
