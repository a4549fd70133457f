package backup

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/internal/actual"
	"github.com/slipway-k8s/slipway/internal/desired"
	"github.com/slipway-k8s/slipway/internal/etcd"
	"github.com/slipway-k8s/slipway/internal/phase/preflight"
	"github.com/slipway-k8s/slipway/internal/plan"
	"github.com/slipway-k8s/slipway/services"
)

// CheckTarget refuses hosts, or a folder, that a source must not be restored to.
func CheckTarget(c *config.Config, seen actual.Cluster, from Source) error {
	if err := checkRehearsal(c, seen, from.Rehearse); err != nil {
		return err
	}
	if seen.State != nil && !seen.State.Inherits(from.State) {
		return fmt.Errorf("the snapshot is of the cluster %s, not of %s\n"+
			"to restore it on these hosts, first remove their current cluster with `slipway remove`",
			from.State.ClusterID, seen.State.ClusterID)
	}
	for _, n := range c.EdgeNodes() {
		if seen.Empty() && seen.Hosts[n.Name] == nil {
			return plan.Refuse(n.Name, errors.New("the edge node is offline, so it would come back as a node of the "+
				"old cluster\n"+
				"remove the node from cluster.yml, and wipe its host before you add it again"))
		}
	}
	return nil
}

// checkRehearsal keeps a rehearsal and a real cluster from sharing hosts, or a folder.
func checkRehearsal(c *config.Config, seen actual.Cluster, rehearse bool) error {
	isRehearsal := seen.State != nil && seen.State.Rehearsal
	switch {
	case !rehearse && isRehearsal:
		return errors.New("this cluster is a rehearsal, with keys of its own\n" +
			"add --rehearse, or first remove the rehearsal with `slipway remove`")
	case !rehearse || isRehearsal:
	case c.Tunnels():
		return errors.New("a rehearsal runs on ordinary hosts\nleave hosted and any edge nodes out of its cluster.yml")
	case !seen.Unused():
		return errors.New("these hosts hold a cluster, and a rehearsal needs empty ones\n" +
			"list other hosts in its cluster.yml")
	case seen.State != nil:
		return errors.New("this folder has a real cluster's state and kubeconfig, which a rehearsal would replace\n" +
			"put the rehearsal's cluster.yml in a folder of its own")
	}
	return nil
}

// CheckNobodyLeaves keeps a restore from deleting data, as the removal of a node would.
func CheckNobodyLeaves(c *config.Config, seen actual.Cluster) error {
	const fix = "\nput that back in cluster.yml for the restore, and remove it afterwards"
	var errs []error
	for _, name := range slices.Sorted(maps.Keys(seen.Hosts)) {
		i := slices.IndexFunc(c.Nodes, func(n config.Node) bool { return n.Name == name })
		switch {
		case i < 0:
			errs = append(errs, plan.Refuse(name, errors.New(
				"the host is part of this cluster, and is not in cluster.yml"+fix+"; or power the host off")))
		case seen.Hosts[name].MarkedForEtcd() && !c.Nodes[i].Is(config.Etcd):
			errs = append(errs, plan.Refuse(name, errors.New(
				"the host has etcd's data, and cluster.yml no longer gives it the role etcd"+fix)))
		}
	}
	return errors.Join(errs...)
}

// CheckReadable refuses a snapshot that the desired keys, Kubernetes or etcd could not read.
func CheckReadable(d *desired.Cluster, from Source) error {
	then := from.State
	taken, err := config.ParseVersion(then.Version)
	if err != nil {
		return err
	}
	lost := services.DroppedBy(then.EncryptionConfig(), d.State.EncryptionConfig())
	custom := then.CustomEncryption != "" || d.State.CustomEncryption != ""
	if custom && then.Rotations.Encryption.Phase == "" {
		lost = services.UnreadableAfter(then.EncryptionConfig(), d.State.EncryptionConfig())
	}
	switch etcd := d.EtcdVersion(); {
	case lost != "":
		return fmt.Errorf("its data was written with %s\nput that key back in custom_config", lost)
	case d.Version.Compare(taken) < 0 || d.Version.Minor > taken.Minor+1:
		return fmt.Errorf("the snapshot is of Kubernetes %s\nset kubernetes_version to %[1]s", taken)
	case etcd != nil && etcd.Minor() < then.EtcdMinor:
		return fmt.Errorf("its data is of etcd 3.%d, which etcd %s cannot read\n"+
			"set system_images.etcd to an image of 3.%[1]d, or restore the snapshot from before the upgrade",
			then.EtcdMinor, etcd)
	}
	return nil
}

// CheckSurvivor refuses to rebuild an etcd that works, or to rebuild it from a host that has no data.
func CheckSurvivor(c *config.Config, seen actual.Cluster, host string) error {
	if err := cmp.Or(preflight.CheckNoRestore(seen.State), preflight.CheckOneEtcd(seen)); err != nil {
		return err
	}
	// A member that has a leader has a quorum, though the other members may be out of this workstation's reach.
	if slices.ContainsFunc(seen.Etcd, func(m etcd.Member) bool { return m.Healthy }) {
		return errors.New("etcd has a quorum, so there is nothing to recover\n" +
			"`slipway up` repairs or replaces members that are down")
	}
	if !seen.Hosts[host].Exists(services.FoldersOf(c).EtcdData()) {
		return fmt.Errorf("%s has none of etcd's data\nchoose another host, or run `slipway etcd snapshot-restore`",
			host)
	}
	return nil
}
