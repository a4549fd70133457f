package plan

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/docker"
	"github.com/slipway-k8s/slipway/internal/state"
	"github.com/slipway-k8s/slipway/internal/step"
	"github.com/slipway-k8s/slipway/services"
)

// ClusterNames lists the names that the hosts carry. They have two only while a renaming is under way.
func (w World) ClusterNames() []string {
	var names []string
	for _, h := range w.Hosts {
		if m := h.Marker(); m != nil && m.ClusterName != "" {
			names = append(names, m.ClusterName)
		}
	}
	if names == nil && w.State != nil && w.State.Name != "" && !w.Fresh() {
		return []string{w.State.Name}
	}
	return slices.Compact(slices.Sorted(slices.Values(names)))
}

// CheckName refuses hosts whose cluster goes by other names than the one in cluster.yml. With no names there is nothing to go by.
func CheckName(c *config.Config, names []string) error {
	if len(names) == 0 || slices.Contains(names, c.ClusterName) {
		return nil
	}
	return fmt.Errorf("these hosts hold the cluster %q, and %s is for the cluster %q; nothing was changed\n"+
		"check the nodes' addresses; to give this very cluster the new name, run `slipway up --rename`",
		strings.Join(names, `" or "`), c.Path(), c.ClusterName)
}

// NodeOn names the node that a machine is, or is empty if it is none. The guess only saves a search.
// A host whose marker does not say is known by the name that its kubelet was given.
func (w World) NodeOn(h *Host, guess string) string {
	if m := h.Marker(); m != nil && m.Node != "" {
		return m.Node
	}
	kubelet := h.proven(services.Kubelet)
	is := func(name string) bool { return kubelet.HasFlag("--hostname-override=" + name) }
	if is(guess) {
		return guess
	}
	if w.State != nil && kubelet.Ours() {
		if i := slices.IndexFunc(w.State.Nodes, func(n state.Node) bool { return is(n.Name) }); i >= 0 {
			return w.State.Nodes[i].Name
		}
	}
	return ""
}

// IsDeparting reports whether the machine at a dropped node's address is still that node, and so may be cleaned.
// The address may have gone to another machine since, even to one that cluster.yml lists.
func IsDeparting(w World, h *Host, node string) bool {
	if is := w.NodeOn(h, node); is != "" {
		return is == node && h.ClusterID() == w.State.ClusterID
	}
	helper := h.Containers[docker.HelperName]
	for name, other := range w.Hosts {
		if name != node && helper.ID != "" && other.Containers[docker.HelperName].ID == helper.ID {
			return false
		}
	}
	return h.ClusterID() == w.State.ClusterID || h.ClusterID() == "" && helper.Ours()
}

// CheckMachines refuses a node whose address leads to the machine of another node.
func CheckMachines(c *config.Config, w World) error {
	var errs []error
	helpers := map[string]string{}
	for _, n := range c.Nodes {
		h := w.Hosts[n.Name]
		if h == nil {
			continue
		}
		id := h.Containers[docker.HelperName].ID
		if other, taken := helpers[id]; taken && id != "" {
			errs = append(errs, refuse(n.Name, "%s is the same machine as %s\ncorrect its address, or list the machine once", n.Address, other))
			continue
		}
		helpers[id] = n.Name
		// Until etcd holds data, no name is fixed.
		if w.State != nil && w.State.Established {
			errs = append(errs, w.checkMachine(n, h))
		}
	}
	return errors.Join(errs...)
}

func (w World) checkMachine(n config.Node, h *Host) error {
	is := w.NodeOn(h, n.Name)
	known, isKnown := w.State.Node(n.Name)
	switch {
	case is == n.Name:
	case is != "" && isKnown:
		return refuse(n.Name, "the machine at %s is %s, not %s\ncorrect the address", n.Address, is, n.Name)
	case is != "":
		return refuse(n.Name, "the machine at %s is the node %s, and a node cannot be renamed\n"+
			"set `hostname_override: %[2]s`; or drop the node and run up, and then add it under its new name", n.Address, is)
	case h.ClusterID() == "" && !w.Fresh() && known.InternalAddress == n.InternalAddress && lacksAddressOf(known, h):
		return refuse(n.Name, "the machine at %s does not have %s, so it is not the one that the cluster knows as %s\n"+
			"correct the address; to replace the machine, drop the node and run up first", n.Address, n.InternalAddress, n.Name)
	}
	return nil
}

// lacksAddressOf is true of a machine that does not have the internal address which the node's machine had as its own.
func lacksAddressOf(n state.Node, h *Host) bool {
	if h.Facts == nil || len(n.IPs) == 0 || n.IPs[0].String() != n.InternalAddress {
		return false
	}
	return h.Facts.Address != n.IPs[0]
}

// ReturningHosts names those that a restore left out, and that still have their old etcd or API server.
func (w World) ReturningHosts() []string {
	if w.State == nil {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(w.State.LeftOut), func(name string) bool {
		h := w.Hosts[name]
		return h == nil || !h.has(services.Etcd) && !h.has(services.APIServer)
	})
}

// CheckOneEtcd refuses hosts among which there are two etcd clusters: each API server would show another's data.
func CheckOneEtcd(w World) error {
	const stop = "docker rm -f etcd kube-apiserver kube-controller-manager kube-scheduler"
	if returning := w.ReturningHosts(); len(returning) > 0 {
		var current []string
		for _, m := range w.Etcd {
			if !slices.Contains(returning, m.Host) {
				current = append(current, m.Host)
			}
		}
		return fmt.Errorf("there are two etcd clusters: the restored one on %s, and the one from before the restore on %s\n"+
			"on %[2]s, run `%s`, and then run `slipway up`", cmp.Or(step.Few(current), "the other hosts"), step.Few(returning), stop)
	}
	if len(w.EtcdClusters) < 2 {
		return nil
	}
	var groups []string
	for _, hosts := range w.EtcdClusters {
		groups = append(groups, "one on "+step.Few(hosts))
	}
	return fmt.Errorf("there are two etcd clusters: %s\non the hosts whose data is the older, run `%s`, and then run `slipway up`",
		strings.Join(groups, ", and "), stop)
}
