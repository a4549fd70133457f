package preflight

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/internal/desired"
	"github.com/slipway-k8s/slipway/internal/phase"
	"github.com/slipway-k8s/slipway/internal/phase/member"
	"github.com/slipway-k8s/slipway/internal/plan"
	"github.com/slipway-k8s/slipway/internal/state"
	"github.com/slipway-k8s/slipway/services"
)

const unreachableFix = "bring back the hosts that cannot be reached, or remove them from cluster.yml"

// CheckChanges refuses the changes in cluster.yml that cannot be made to the cluster in its current state.
func CheckChanges(_ *plan.Builder, in phase.Input) error {
	if err := in.Desired.IssueError; err != nil {
		return err
	}
	if len(in.Unreachable) > 0 && !in.Actual.Established() {
		return errors.New("a new cluster needs every host\n" + unreachableFix)
	}
	if err := in.ControlPlane.CheckReachable(in); err != nil {
		return err
	}
	switch old := in.Actual.State; {
	case old == nil:
		return nil
	case !old.Established:
		return checkFirstMembers(in)
	case old.Restoring != "":
		return CheckNoRestore(old)
	}
	return errors.Join(CheckOneEtcd(in.Actual), CheckImmutable(in), CheckVersions(in))
}

// CheckNoRestore refuses a cluster in which a restore has begun, and has not ended.
func CheckNoRestore(s *state.State) error {
	if s.Restoring == "" {
		return nil
	}
	return fmt.Errorf("a restore was interrupted, so some hosts may have the old data and others the snapshot's\n"+
		"finish the restore: slipway etcd snapshot-restore --name %s", s.Restoring)
}

// CheckImmutable refuses a change to a setting that a running cluster must keep.
func CheckImmutable(in phase.Input) error {
	const fix = ": this cannot change in a running cluster, so put the old value back in cluster.yml"
	old := in.Actual.State
	was, now := old.Network, in.State.Network
	errs := []error{checkPlugin(in, fix)}
	for _, setting := range []struct{ name, was, now string }{
		{"cluster_cidr", was.Pods, now.Pods},
		{"service_cluster_ip_range", was.Services, now.Services},
		{"cluster_domain", was.Domain, now.Domain},
		{"cluster_dns_server", was.DNSServer, now.DNSServer},
		{"Flannel's backend", cmp.Or(was.Backend, "the default"), cmp.Or(now.Backend, "the default")},
		{"the path in an external etcd", old.Identity.ExternalEtcd, desired.ExternalEtcdPath(in.Config)},
	} {
		if setting.was != setting.now {
			errs = append(errs, fmt.Errorf("%s changes from %q to %q"+fix, setting.name, setting.was, setting.now))
		}
	}
	for _, n := range in.Online {
		marker, folders := in.Host(n.Name).Marker(), in.Folders()
		if marker == nil {
			continue
		}
		// A node may gain or lose the etcd role.
		if marker.Folders.Etcd == "" || !n.Is(config.Etcd) {
			folders.Etcd, folders.EtcdWAL = marker.Folders.Etcd, marker.Folders.EtcdWAL
		}
		if marker.Folders != folders {
			errs = append(errs, fmt.Errorf("the folders of %s change from %v to %v"+fix,
				n.Name, marker.Folders, folders))
		}
	}
	for _, n := range in.State.Nodes {
		if err := checkSameNode(in, n); err != nil {
			errs = append(errs, plan.Refuse(n.Name, err))
		}
	}
	return errors.Join(append(errs, checkEncryption(in))...)
}

// checkPlugin refuses every change of the pod network but the move from Canal to Flannel.
func checkPlugin(in phase.Input, fix string) error {
	old := in.Actual.State
	was, now := old.Network.Plugin, in.State.Network.Plugin
	switch {
	case was == now, was == config.Canal && in.State.WasCanal:
		return nil
	case old.WasCanal && now == config.Canal:
		return errors.New("network.plugin is canal, but the cluster has begun its move to Flannel, which cannot be " +
			"undone\nset network.plugin to flannel")
	case was == config.Canal && now == config.Flannel && in.Config.Unset("network.plugin"):
		return errors.New("the cluster runs Canal, and cluster.yml has no network.plugin\n" +
			"set network.plugin to canal, or to flannel to move the cluster to Flannel")
	case was == config.Canal && now == config.Flannel:
		return errors.New("the cluster can move from Canal to Flannel only once its adoption is finished\n" +
			"set network.plugin to canal until `slipway adopt --finish` is done")
	}
	return fmt.Errorf("network.plugin changes from %q to %q%s", was, now, fix)
}

// checkSameNode refuses a node that changes its name or its machine in one run, since two different nodes would
// then be taken for the same node.
func checkSameNode(in phase.Input, n state.Node) error {
	const fix = "\nremove the node from cluster.yml and run `slipway up`; then add the node with its new settings"
	if n.Leaving {
		for _, other := range in.State.Nodes {
			// Two edge nodes may have one address. But a new one that has never been reached is likely the same machine.
			renamesSite := other.IsEdge() && other.IPs == nil && other.Address == n.Address
			if !other.Leaving && (n.SharesHost(other) || renamesSite) {
				return fmt.Errorf("the node cannot be renamed to %s"+fix, other.Name)
			}
		}
		return nil
	}
	was, known := in.Actual.State.Node(n.Name)
	if !known || was.InternalAddress == n.InternalAddress || n.IsEdge() {
		return nil
	}
	h := in.Host(n.Name)
	sameIP := len(was.IPs) > 0 && len(n.IPs) > 0 && was.IPs[0] == n.IPs[0]
	if h == nil || !sameIP || in.Actual.NodeOn(h, n.Name) != n.Name {
		return fmt.Errorf("the node's internal address cannot change from %s to %s"+fix,
			was.InternalAddress, n.InternalAddress)
	}
	if slices.Contains(was.Roles, config.Etcd) {
		return fmt.Errorf("etcd knows this member as %s, and a member's address cannot change\n"+
			"keep the new address, and add `internal_address: %[1]s`", was.InternalAddress)
	}
	return nil
}

// checkFirstMembers guards a first run that failed after etcd had started: etcd's data has fixed who the members are.
func checkFirstMembers(in phase.Input) error {
	members := func(nodes []state.Node) (list []string) {
		for _, n := range nodes {
			if slices.Contains(n.Roles, config.Etcd) {
				list = append(list, n.Name+" "+n.InternalAddress)
			}
		}
		return list
	}
	if slices.Equal(members(in.Actual.State.Nodes), members(in.State.Nodes)) {
		return nil
	}
	for _, h := range in.Actual.Hosts {
		if h.Has(services.Etcd) {
			return errors.New("the etcd nodes have changed since a first run that started etcd\n" +
				"the cluster holds no data yet: run `slipway remove`, then `slipway up`")
		}
	}
	return nil
}

// CheckVersions refuses a downgrade, a skipped minor, and an upgrade that cannot finish.
func CheckVersions(in phase.Input) error {
	current, err := in.Actual.Version()
	if err != nil {
		return err
	}
	recorded, err := config.ParseVersion(in.State.Version)
	if err != nil {
		return err
	}
	running := append(in.Actual.RunningVersions(services.APIServer, services.Kubelet), recorded)
	oldest, target := slices.MinFunc(running, config.Version.Compare), in.Desired.Version
	switch {
	case target.Compare(current) < 0:
		return fmt.Errorf("kubernetes_version is %s, and the cluster runs %s: Kubernetes cannot be downgraded\n"+
			"put the version back, or restore a snapshot from before the upgrade", target, current)
	case target.Minor > oldest.Minor+1:
		return fmt.Errorf("kubernetes_version is %s, and the cluster runs %s: a minor version cannot be skipped\n"+
			"upgrade to 1.%d first", target, oldest, oldest.Minor+1)
	case in.Desired.Upgrading() && len(in.Unreachable) > 0:
		return errors.New("an upgrade needs every host\n" + unreachableFix)
	case in.Desired.Upgrading() && in.Options.UpdateOnly:
		return errors.New("an upgrade begins with the control plane, so leave out --update-only")
	}
	return member.CheckVersion(in)
}

// checkEncryption refuses a custom_config under which some API server could not read what is stored.
func checkEncryption(in phase.Input) error {
	old := in.Actual.State
	if old.CustomEncryption == in.State.CustomEncryption {
		return nil
	}
	before, after := old.EncryptionConfig(), in.State.EncryptionConfig()
	if in.ControlPlane.APIServersUse(in, after) {
		return nil // this takes back a change that no API server accepted
	}
	lost := services.UnreadableAfter(before, after)
	if old.Rotations.Encryption.Phase != "" {
		lost = services.DroppedBy(before, after)
	}
	if lost != "" {
		return fmt.Errorf("secrets_encryption_config would drop %s, with which stored data is written\n"+
			"keep the old key in custom_config, after the new key, and run `slipway up` to rewrite the Secrets; "+
			"then remove the old key", lost)
	}
	// A single API server on a host stops before its successor starts, so no two ever disagree.
	if len(in.Config.NodesWith(config.ControlPlane)) == 1 {
		return nil
	}
	if unknown := services.UnreadableAfter(after, before); unknown != "" {
		return fmt.Errorf("secrets_encryption_config would write with %s before every API server can read it\n"+
			"first list the new key after the current key, and run `slipway up`; then move the new key to the front",
			unknown)
	}
	if services.SecretsWriterChanges(before, after) && !in.ControlPlane.APIServersUse(in, before) {
		return errors.New("the last change to secrets_encryption_config has not reached every API server\n" +
			"put the previous configuration back, and let `slipway up` finish")
	}
	return nil
}
