// Package guard keeps every command but `adopt` and a restore off the hosts that RKE runs.
package guard

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/internal/actual"
	"github.com/slipway-k8s/slipway/internal/plan"
	"github.com/slipway-k8s/slipway/internal/state"
	"github.com/slipway-k8s/slipway/pki"
	"github.com/slipway-k8s/slipway/services"
)

const fix = "nothing was changed; `slipway adopt --check` shows what is needed to adopt that cluster"

// CheckHosts refuses RKE's hosts and RKE's state file, unless the run may take the cluster over or has begun to.
func CheckHosts(seen actual.Cluster) error {
	adopting := seen.State.Adopted() && seen.State.Adoption.Phase != state.Finished && !seen.Empty()
	if seen.Adoption.MayTakeOver || adopting {
		return nil
	}
	if seen.Adoption.StateFile != "" && seen.State == nil && seen.Empty() {
		return fmt.Errorf("%s belongs to a cluster that RKE made\n%s; if the cluster is gone, move the file away",
			seen.Adoption.StateFile, fix)
	}
	var errs []error
	for _, name := range slices.Sorted(maps.Keys(seen.Hosts)) {
		h := seen.Hosts[name]
		ofRKE := func(component string) bool { return h.Adoptable[component] }
		if slices.ContainsFunc(services.Names(), ofRKE) {
			errs = append(errs, plan.Refuse(name, errors.New("this host runs a cluster that RKE made\n"+fix)))
		}
	}
	return errors.Join(errs...)
}

// CheckCA refuses to take over a host on which RKE runs another cluster than the state's.
// With no state yet, the hosts are about to be compared with RKE's state.
func CheckCA(c *config.Config, seen actual.Cluster) error {
	var errs []error
	for _, n := range c.Nodes {
		h := seen.Hosts[n.Name]
		if seen.State == nil || h == nil || h.Facts == nil {
			continue
		}
		if seen.AwaitsTakeover(h) && !seen.State.IsCA(pki.KubernetesCA, h.Facts.Contents[services.CAPath(c)]) {
			errs = append(errs, plan.Refuse(n.Name, errors.New(
				"RKE runs another cluster on this host, or has changed the cluster's CA\n"+
					"check the node's address, and prefix_path")))
		}
	}
	return errors.Join(errs...)
}

// CheckUploads refuses to upload snapshots that hold RKE's own copy of the keys in the clear.
func CheckUploads(keys *state.State) error {
	if keys.Adopted() && keys.Adoption.Reversible() && keys.EncryptionConfig() == "" {
		return errors.New("RKE keeps every key in etcd itself, unencrypted, " +
			"so age_recipients cannot keep them out of the bucket yet\n" +
			"until `slipway adopt --finish`, leave out s3backupconfig, " +
			"or set services.etcd.backup_config.allow_unencrypted_keys to true")
	}
	return nil
}

// CheckLogs says where the logs are, if RKE runs the host.
func CheckLogs(name string, h *actual.Host) error {
	if !h.HasAdoptable() {
		return nil
	}
	return fmt.Errorf("%s: RKE runs this host, so use `docker logs` there; "+
		"`slipway adopt --check` shows what is needed to adopt the cluster", name)
}

// AdviceWithoutState is empty unless RKE's state file is where Slipway's is missing.
func AdviceWithoutState(seen actual.Cluster) string {
	if seen.Adoption.StateFile == "" {
		return ""
	}
	return "a cluster that RKE still runs needs `slipway adopt` first"
}
