package plan

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/internal/state"
	"github.com/slipway-k8s/slipway/services"
)

// checkChanges refuses what cannot be done to a cluster that has data.
func (p *planner) checkChanges() error {
	switch old := p.world.State; {
	case p.unissued != nil:
		return p.unissued
	case len(p.absent) > 0 && (old == nil || !old.Established):
		return errors.New("a new cluster needs every host")
	case len(p.apiServersBut("")) == 0 && p.Hosted == nil:
		return errors.New("no control-plane host can be reached")
	case old == nil:
		return nil
	case !old.Established:
		return p.checkFirstMembers(old)
	case old.Restoring != "":
		return CheckNoRestore(old)
	}
	return errors.Join(CheckOneEtcd(p.world), p.checkFixed(), p.checkVersions())
}

// CheckNoRestore refuses a cluster in which a restore has begun, and has not ended.
func CheckNoRestore(s *state.State) error {
	if s.Restoring == "" {
		return nil
	}
	return fmt.Errorf("a restore was cut off, so the hosts' data may be mixed\nfinish it: slipway etcd snapshot-restore --name %s", s.Restoring)
}

// checkFixed refuses a change to what a cluster must keep.
func (p *planner) checkFixed() error {
	old := p.world.State
	var errs []error
	cannot := func(format string, args ...any) {
		errs = append(errs, fmt.Errorf(format+": this cannot be done to a running cluster, so put it back", args...))
	}
	was, now := old.Network, p.State.Network
	for _, c := range [][3]string{
		{"network.plugin", was.Plugin, now.Plugin}, {"cluster_cidr", was.Pods, now.Pods}, {"service_cluster_ip_range", was.Services, now.Services},
		{"cluster_domain", was.Domain, now.Domain}, {"cluster_dns_server", was.DNSServer, now.DNSServer},
		{"Flannel's backend", cmp.Or(was.Backend, "the default"), cmp.Or(now.Backend, "the default")},
		{"the path in an external etcd", old.Identity.ExternalEtcd, externalEtcd(p.Config)},
	} {
		if c[1] != c[2] {
			cannot("%s changes from %q to %q", c[0], c[1], c[2])
		}
	}
	for _, n := range p.present {
		folders := services.FoldersOf(p.Config)
		m := p.world.Hosts[n.Name].Marker()
		if m != nil && (m.Folders.Etcd == "" || !n.Is(config.Etcd)) {
			folders.Etcd, folders.EtcdWAL = m.Folders.Etcd, m.Folders.EtcdWAL
		}
		if m != nil && m.Folders != folders {
			cannot("the folders of %s change from %v to %v", n.Name, m.Folders, folders)
		}
	}
	return errors.Join(append(errs, p.checkIdentities(old), p.checkEncryption())...)
}

// checkIdentities refuses a node that changes its name or its machine in one run, which would be two nodes taken for one.
func (p *planner) checkIdentities(old *state.State) error {
	const cure = "\ndrop the node from the file and run up; then add it as it should be"
	var errs []error
	for _, n := range p.State.Nodes {
		was, _ := old.Node(n.Name)
		if n.Leaving {
			if i := slices.IndexFunc(p.State.Nodes, func(other state.Node) bool { return !other.Leaving && n.SharesHost(other) }); i >= 0 {
				errs = append(errs, refuse(n.Name, "it cannot be renamed to %s"+cure, p.State.Nodes[i].Name))
			}
			continue
		}
		sameIP := len(was.IPs) > 0 && len(n.IPs) > 0 && was.IPs[0] == n.IPs[0]
		h := p.world.Hosts[n.Name]
		switch sameMachine := h != nil && sameIP && p.world.NodeOn(h, n.Name) == n.Name; {
		case was.Name == "" || was.InternalAddress == n.InternalAddress:
		case !sameMachine:
			errs = append(errs, refuse(n.Name, "its internal address cannot change from %s to %s"+cure, was.InternalAddress, n.InternalAddress))
		case slices.Contains(was.Roles, config.Etcd):
			errs = append(errs, refuse(n.Name, "etcd knows this member as %s\nkeep the new address, and add `internal_address: %[1]s`", was.InternalAddress))
		}
	}
	return errors.Join(errs...)
}

// checkFirstMembers guards a first run that failed after etcd had started: its data has fixed who the members are.
func (p *planner) checkFirstMembers(old *state.State) error {
	members := func(nodes []state.Node) (list []string) {
		for _, n := range nodes {
			if slices.Contains(n.Roles, config.Etcd) {
				list = append(list, n.Name+" "+n.InternalAddress)
			}
		}
		return list
	}
	for _, h := range p.world.Hosts {
		if h.has(services.Etcd) && !slices.Equal(members(old.Nodes), members(p.State.Nodes)) {
			return errors.New("the etcd nodes have changed since a first run that started etcd\n" +
				"the cluster holds no data yet: run `slipway remove`, then `slipway up`")
		}
	}
	return nil
}
