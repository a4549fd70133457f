package onhosts

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/internal/etcd"
	"github.com/slipway-k8s/slipway/internal/phase"
	"github.com/slipway-k8s/slipway/internal/phase/member"
	"github.com/slipway-k8s/slipway/services"
)

func hasData(in phase.Input, host string) bool { return in.Host(host).HasEtcdData(in.Folders()) }

// whyJoin says why a node must join etcd. It is empty for a member that can stay as it is.
func whyJoin(in phase.Input, n config.Node) string {
	h, members := in.Host(n.Name), in.Actual.Etcd
	if h == nil {
		return ""
	}
	m, listed := members.Find(services.PeerURL(n))
	switch damage := member.Damage(members, m); {
	case !listed && (members != nil || !hasData(in, n.Name)):
		return "it is not a member"
	case !listed:
		return ""
	case m.Learner:
		return "an earlier run was interrupted while it joined"
	case !hasData(in, n.Name):
		return "its data is gone"
	case damage != "":
		return damage
	case h.EtcdDamage != "":
		return "its data is damaged: " + h.EtcdDamage
	}
	return ""
}

// A membership follows etcd's members through the changes of one run.
type membership struct {
	in      phase.Input
	members etcd.Members
	nodes   map[string]string // by peer URL: the node that has it, or had it
	staying map[string]bool   // by peer URL
	changes phase.Members
}

const restoreHint = "\nbring the hosts back; if they are lost, " +
	"run `slipway etcd recover --from SURVIVOR` or `slipway etcd snapshot-restore`"

func (planner) PlanMembers(in phase.Input) (phase.Members, error) {
	if !in.State.Established || in.Config.Services.Etcd.External() {
		return phase.Members{}, nil
	}
	m := expectedMembership(in)
	if len(m.members) == 0 {
		return phase.Members{}, errors.New("no host that can be reached has etcd's data" + restoreHint)
	}
	if !m.members.Quorum() {
		return phase.Members{}, fmt.Errorf(
			"etcd has no quorum without %s, and its members cannot change until it has a quorum"+restoreHint, m.dead())
	}
	m.removeDead()
	if err := m.join(); err != nil {
		return phase.Members{}, err
	}
	err := m.removeDeparting()
	return m.changes, err
}

// expectedMembership is the membership once the run has started the stopped members that can be started.
func expectedMembership(in phase.Input) *membership {
	m := &membership{
		in: in, members: slices.Clone(in.Actual.Etcd), nodes: map[string]string{}, staying: map[string]bool{},
	}
	for _, n := range in.State.Nodes {
		m.nodes[services.PeerURL(config.Node{InternalAddress: n.InternalAddress})] = n.Name
	}
	for _, n := range in.Config.NodesWith(config.Etcd) {
		m.staying[services.PeerURL(n)] = whyJoin(in, n) == ""
	}
	// If no member answered, every host that has data is taken to be a member.
	if m.members == nil {
		for _, url := range slices.Sorted(maps.Keys(m.nodes)) {
			host := m.nodes[url]
			mayBeMember := hasData(in, host) && in.Host(host).MayRunEtcd()
			if m.staying[url] || mayBeMember {
				m.members = append(m.members, etcd.Member{Name: host, PeerURL: url})
			}
		}
	}
	for i, one := range m.members {
		host := m.nodes[one.PeerURL]
		sound := one.Healthy && hasData(in, host) && member.Damage(in.Actual.Etcd, one) == ""
		canStart := m.staying[one.PeerURL] && in.Host(host) != nil
		m.members[i].Healthy = sound || canStart
	}
	return m
}

func (m *membership) dead() string { return strings.Join(m.members.Dead(), ", ") }

func (m *membership) remove(one etcd.Member, reason string) member.Remove {
	m.members = m.members.Without(one.PeerURL)
	return member.Remove{Host: cmp.Or(m.nodes[one.PeerURL], one.String()), PeerURL: one.PeerURL, Reason: reason}
}

func (m *membership) removeDead() {
	for _, one := range m.members {
		if m.staying[one.PeerURL] || one.Healthy && !one.Learner {
			continue
		}
		removal := m.remove(one, "it is down, or has lost its data")
		for _, n := range m.in.Online.With(config.Etcd) {
			if n.Name == removal.Host {
				removal.Reason = cmp.Or(whyJoin(m.in, n), removal.Reason)
				removal.Empty = one.Learner || !hasData(m.in, n.Name)
			}
		}
		m.changes.Dead = append(m.changes.Dead, removal)
	}
}

func (m *membership) join() error {
	for _, n := range m.in.Config.NodesWith(config.Etcd) {
		reason, url := whyJoin(m.in, n), services.PeerURL(n)
		if reason == "" {
			continue
		}
		if m.dead() != "" {
			return fmt.Errorf("%s cannot join etcd while the member %s is down\n"+
				"bring that member back, or remove its node from cluster.yml", n.Name, m.dead())
		}
		c, _ := m.in.Desired.Component(n.Name, services.Etcd)
		m.changes.Joining = append(m.changes.Joining, JoinMember{
			Host: n.Name, Component: c, Name: m.in.State.Identity.EtcdMembers[n.Name], PeerURL: url,
			Folders: m.in.Folders(), Reason: reason,
		})
		m.members = append(m.members, etcd.Member{PeerURL: url, Healthy: true})
		m.staying[url] = true
	}
	return nil
}

func (m *membership) removeDeparting() error {
	for _, one := range m.members {
		if m.staying[one.PeerURL] {
			continue
		}
		m.changes.Departing = append(m.changes.Departing, m.remove(one, "cluster.yml does not give it the role etcd"))
		if !m.members.Quorum() {
			return fmt.Errorf("without %s, etcd would lose its quorum, since %s is down\nbring that member back first",
				one, m.dead())
		}
		if down := m.in.Unreachable.With(config.ControlPlane); len(down) > 0 {
			return fmt.Errorf("%s cannot leave etcd while %s is down, since the API servers cannot be told\n"+
				"bring that host back, or remove it from cluster.yml", one, down[0].Name)
		}
	}
	return nil
}
