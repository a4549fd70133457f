package plan

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/internal/etcd"
	"github.com/slipway-k8s/slipway/internal/step"
	"github.com/slipway-k8s/slipway/services"
)

// membership is how etcd's members must change. The dead go first, since no
// member can join beside one; the living go last, after their successors have joined.
type membership struct {
	dead, living []step.Step
	joins        []step.Step
	late         []step.Step // mend hosted members that nothing waits for
}

func (p *planner) hasEtcdData(host string) bool {
	h := p.world.Hosts[host]
	return h != nil && (h.Facts == nil && (h.has(services.Etcd) || h.HasRKE()) || h.Facts != nil && h.Facts.Exists[services.FoldersOf(p.Config).EtcdData()])
}

// whyJoin says why a node must join etcd. It is empty for a member in good standing.
func (p *planner) whyJoin(n config.Node) string {
	m, listed := p.world.Etcd.Find(services.PeerURL(n))
	switch {
	case !p.State.Established || !n.Is(config.Etcd) || p.world.Hosts[n.Name] == nil:
		return ""
	case listed && m.Learner:
		return "an earlier run was cut off while it joined"
	case listed && !p.hasEtcdData(n.Name):
		return "its data is gone"
	case listed && p.damageOf(m) != "":
		return p.damageOf(m)
	case listed && p.world.Hosts[n.Name].EtcdDamage != "":
		return "its data is damaged: " + p.world.Hosts[n.Name].EtcdDamage
	case !listed && (p.world.Etcd != nil || !p.hasEtcdData(n.Name)):
		return "it is not a member"
	}
	return ""
}

// owners maps each peer URL that is or was ours to its node.
func (p *planner) owners() map[string]string {
	owners := map[string]string{}
	for _, n := range p.State.Nodes {
		owners[services.PeerURL(config.Node{InternalAddress: n.InternalAddress})] = n.Name
	}
	return owners
}

// expectedMembers is the membership once the stopped members that can be started have been.
func (p *planner) expectedMembers() (members etcd.Members, staying map[string]bool) {
	members, staying = slices.Clone(p.world.Etcd), map[string]bool{}
	for _, n := range p.Config.NodesWith(config.Etcd) {
		staying[services.PeerURL(n)] = p.whyJoin(n) == ""
	}
	owners := p.owners()
	if members == nil {
		// None answered, so whoever has data is taken to be a member.
		for _, url := range slices.Sorted(maps.Keys(owners)) {
			if h := p.world.Hosts[owners[url]]; staying[url] || h != nil && p.hasEtcdData(owners[url]) && (h.has(services.Etcd) || h.HasRKE()) {
				members = append(members, etcd.Member{Name: owners[url], PeerURL: url})
			}
		}
	}
	for i, m := range members {
		sound := m.Healthy && p.hasEtcdData(owners[m.PeerURL]) && p.damageOf(m) == ""
		members[i].Healthy = sound || staying[m.PeerURL] && p.world.Hosts[owners[m.PeerURL]] != nil
	}
	return members, staying
}

// CheckMembers gives those of [Up]'s refusals that depend on etcd's members, and not on the API.
func CheckMembers(d *Desired, w World) error {
	p := newPlanner(d, w, Options{})
	if err := p.checkChanges(); err != nil {
		return err
	}
	return p.planMembership()
}

func (p *planner) planMembership() error {
	if !p.State.Established || p.Config.Services.Etcd.External() || p.Hosted != nil {
		return nil
	}
	const restore = "\nbring the hosts back; if they are lost, run `slipway etcd recover --from SURVIVOR` or `slipway etcd snapshot-restore`"
	members, staying := p.expectedMembers()
	if len(members) == 0 {
		return errors.New("no host that can be reached has etcd's data" + restore)
	}
	if !members.Quorum() {
		return fmt.Errorf("etcd has no quorum without %s, and its members cannot change until it has"+restore, strings.Join(members.Dead(), ", "))
	}

	owners := p.owners()
	leave := func(m etcd.Member, reason string) step.Leave {
		members = members.Without(m.PeerURL)
		return step.Leave{Host: cmp.Or(owners[m.PeerURL], m.String()), PeerURL: m.PeerURL, Reason: reason}
	}
	for _, m := range members {
		if !staying[m.PeerURL] && (m.Learner || !m.Healthy) {
			dead := leave(m, "it is down, or has lost its data")
			if i := slices.IndexFunc(p.present, func(n config.Node) bool { return n.Is(config.Etcd) && n.Name == dead.Host }); i >= 0 {
				dead.Reason, dead.Empty = cmp.Or(p.whyJoin(p.present[i]), dead.Reason), m.Learner || !p.hasEtcdData(dead.Host)
			}
			p.members.dead = append(p.members.dead, dead)
		}
	}
	for _, n := range p.Config.NodesWith(config.Etcd) {
		reason := p.whyJoin(n)
		if reason == "" {
			continue
		}
		if dead := members.Dead(); dead != nil {
			return fmt.Errorf("%s cannot join etcd while the member %s is down\nbring that one back, or drop its node from the file", n.Name, strings.Join(dead, ", "))
		}
		c, _ := p.Component(n.Name, services.Etcd)
		url := services.PeerURL(n)
		p.members.joins = append(p.members.joins, step.Join{
			Host: n.Name, Component: c, Name: p.Identity.EtcdMembers[n.Name], PeerURL: url, Folders: services.FoldersOf(p.Config), Reason: reason,
		})
		members, staying[url] = append(members, etcd.Member{PeerURL: url, Healthy: true}), true
	}
	for _, m := range members {
		if staying[m.PeerURL] {
			continue
		}
		if p.members.living = append(p.members.living, leave(m, "the file does not give it the role etcd")); !members.Quorum() {
			return fmt.Errorf("without %s, etcd would lose its quorum, since %s is down\nbring that one back first", m, strings.Join(members.Dead(), ", "))
		}
		if i := slices.IndexFunc(p.absent, func(n config.Node) bool { return n.Is(config.ControlPlane) }); i >= 0 {
			return fmt.Errorf("%s cannot leave etcd while %s is down, since the API servers cannot be told\nbring that host back, or drop it from the file", m, p.absent[i].Name)
		}
	}
	return nil
}
