package preflight

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/docker"
	"github.com/slipway-k8s/slipway/internal/actual"
	"github.com/slipway-k8s/slipway/internal/plan"
	"github.com/slipway-k8s/slipway/internal/state"
)

// CheckName refuses hosts whose cluster does not have the name in cluster.yml. Hosts that carry no name pass.
func CheckName(c *config.Config, names []string) error {
	if len(names) == 0 || slices.Contains(names, c.ClusterName) {
		return nil
	}
	return fmt.Errorf("these hosts hold the cluster %q, and %s is for the cluster %q; nothing was changed\n"+
		"check the nodes' addresses, and any --overlay; "+
		"to rename the cluster on these hosts, run `slipway up --rename`",
		strings.Join(names, `" or "`), c.Path(), c.ClusterName)
}

// CheckMachines refuses a node whose address leads to the machine of another node.
func CheckMachines(c *config.Config, seen actual.Cluster) error {
	var errs []error
	nodeOfHelper := map[string]string{}
	for _, n := range c.Nodes {
		h := seen.Hosts[n.Name]
		if h == nil {
			continue
		}
		id := h.Containers[docker.HelperName].ID
		if other, taken := nodeOfHelper[id]; taken && id != "" {
			errs = append(errs, plan.Refuse(n.Name, fmt.Errorf(
				"%s is the same machine as %s\ncorrect the node's address, or list the machine once",
				n.Address, other)))
			continue
		}
		nodeOfHelper[id] = n.Name
		// Until etcd holds data, no name is fixed.
		if !seen.Established() {
			continue
		}
		if err := checkMachine(seen, n, h); err != nil {
			errs = append(errs, plan.Refuse(n.Name, err))
		}
	}
	return errors.Join(errs...)
}

func checkMachine(seen actual.Cluster, n config.Node, h *actual.Host) error {
	found := seen.NodeOn(h, n.Name)
	known, isKnown := seen.State.Node(n.Name)
	newMachine := h.ClusterID() == "" && !seen.Empty()
	switch {
	case found == n.Name:
	case found != "" && isKnown:
		return fmt.Errorf("the machine at %s is %s, not %s\ncorrect the address", n.Address, found, n.Name)
	case found != "":
		return fmt.Errorf("the machine at %s is the node %s, and a node cannot be renamed\n"+
			"set `hostname_override: %[2]s`; or remove the node from cluster.yml, run `slipway up`, "+
			"and then add the node under its new name", n.Address, found)
	case newMachine && known.InternalAddress == n.InternalAddress && lacksAddressOf(known, h):
		return fmt.Errorf("the machine at %s does not have %s, so it is not the machine that the cluster knows as %s\n"+
			"correct the address; to replace the machine, first remove the node from cluster.yml and run `slipway up`",
			n.Address, n.InternalAddress, n.Name)
	}
	return nil
}

// lacksAddressOf is true of a machine that does not have the internal address which the node's machine had as its own.
func lacksAddressOf(n state.Node, h *actual.Host) bool {
	if h.Facts == nil || len(n.IPs) == 0 || n.IPs[0].String() != n.InternalAddress {
		return false
	}
	return h.Facts.Address != n.IPs[0]
}

// CheckOneEtcd refuses hosts among which there are two etcd clusters: each API server would show other data.
func CheckOneEtcd(seen actual.Cluster) error {
	const stop = "docker rm -f etcd kube-apiserver kube-controller-manager kube-scheduler"
	if returning := seen.ReturningHosts(); len(returning) > 0 {
		var current []string
		for _, m := range seen.Etcd {
			if !slices.Contains(returning, m.Host) {
				current = append(current, m.Host)
			}
		}
		return fmt.Errorf("there are two etcd clusters: the restored one on %s, "+
			"and the one from before the restore on %s\n"+
			"on %[2]s, run `%s`, and then run `slipway up`",
			cmp.Or(plan.ShortList(current), "the other hosts"), plan.ShortList(returning), stop)
	}
	if len(seen.EtcdClusters) < 2 {
		return nil
	}
	var groups []string
	for _, hosts := range seen.EtcdClusters {
		groups = append(groups, "one on "+plan.ShortList(hosts))
	}
	return fmt.Errorf("there are two etcd clusters: %s\n"+
		"on the hosts with the older data, run `%s`, and then run `slipway up`", strings.Join(groups, ", and "), stop)
}
