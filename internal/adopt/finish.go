package adopt

import (
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/docker"
	"github.com/slipway-k8s/slipway/internal/actual"
	"github.com/slipway-k8s/slipway/internal/phase"
	"github.com/slipway-k8s/slipway/internal/phase/addon"
	"github.com/slipway-k8s/slipway/internal/phase/persist"
	"github.com/slipway-k8s/slipway/internal/plan"
	"github.com/slipway-k8s/slipway/internal/rke"
	"github.com/slipway-k8s/slipway/internal/state"
	"github.com/slipway-k8s/slipway/pki"
	"github.com/slipway-k8s/slipway/services"
)

// Finish gives etcd its own CA, which restarts no pod, and then removes RKE.
func Finish(b *plan.Builder, in phase.Input) error {
	if in.State.Adoption.Phase != state.Finishing {
		return nil
	}
	if !in.ReachesEverything() {
		b.Warn("the adoption is not finished yet: run `slipway adopt --finish` again when every host can be reached")
		return nil
	}
	switch in.State.Rotations.CA.Phase {
	case state.Trust:
		persist.RecordAndReplan(b, in, "next, etcd's own CA issues its certificates", func(s *state.State) {
			s.Rotations.CA.Phase = state.Switch
		})
	case state.Switch:
		persist.RecordAndReplan(b, in, "next, etcd accepts only its own CA", func(s *state.State) {
			s.DropOldEtcdCA()
			s.Rotations.CA.Phase = state.Drop
		})
	default:
		deleteInsecureObjects(b)
		hasLeftovers := func(n config.Node) bool {
			return in.Host(n.Name).HasAdoptable() || in.Host(n.Name).Exists(docker.KeptDir)
		}
		removeRKE(b, in, in.Online.Where(hasLeftovers).Names())
		persist.RecordAndReplan(b, in, "the adoption is finished", func(s *state.State) {
			s.Adoption.Phase, s.Rotations.CA = state.Finished, state.Rotation{}
		})
	}
	return nil
}

// FinishAtOnce is [Finish] for the state of a restore, which stops everything anyway.
func FinishAtOnce(s *state.State, policy pki.Policy, now time.Time) error {
	if !s.Adopted() || s.Adoption.Phase == state.Finished {
		return nil
	}
	if s.SharesEtcdCA() && s.Rotations.CA.Phase == "" {
		if err := s.BeginEtcdCA(policy, now); err != nil {
			return err
		}
	}
	s.PKI, s.Adoption.Phase, s.Rotations.CA = s.PKI.Promote(), state.Finished, state.Rotation{}
	s.Adoption.Baseline = nil
	s.DropOldEtcdCA()
	return nil
}

// CleanRestoredData deletes RKE's insecure objects, which a snapshot from before the adoption brings back.
func CleanRestoredData(b *plan.Builder, in phase.Input) error {
	if in.State.Restored && in.State.Adopted() {
		deleteInsecureObjects(b)
	}
	return nil
}

func deleteInsecureObjects(b *plan.Builder) {
	b.Add("Delete RKE's insecure objects", addon.Delete{
		Objects: rke.InsecureObjects(), Subject: "RKE's bindings, jobs and stored state",
		Reason: "they give any node every Secret",
	})
}

// CleanDeparting removes RKE from the hosts of the nodes that cluster.yml no longer has.
func CleanDeparting(b *plan.Builder, in phase.Input) error {
	var hosts []string
	for _, n := range in.State.LeavingNodes() {
		if h := in.Host(n.Name); h != nil && h.HasAdoptable() {
			hosts = append(hosts, n.Name)
		}
	}
	removeRKE(b, in, hosts)
	return nil
}

// CleanForRestore removes RKE from every host, before a restore replaces the data.
func CleanForRestore(b *plan.Builder, in phase.Input) error {
	removeRKE(b, in, in.Online.Where(func(n config.Node) bool { return in.Host(n.Name).HasAdoptable() }).Names())
	return nil
}

// CleanForRemoval removes RKE's parked containers from the hosts of a cluster that is removed.
func CleanForRemoval(b *plan.Builder, seen actual.Cluster) {
	var steps []plan.Step
	for _, name := range slices.Sorted(maps.Keys(seen.Hosts)) {
		h := seen.Hosts[name]
		if marker := h.Marker(); marker != nil && h.HasAdoptable() {
			steps = append(steps, RemoveRKE{Host: name, Folders: marker.Folders, Unconverted: !h.Has(services.Kubelet)})
		}
	}
	b.Add("Remove RKE", steps...)
}

func removeRKE(b *plan.Builder, in phase.Input, hosts []string) {
	var steps []plan.Step
	for _, host := range hosts {
		steps = append(steps, RemoveRKE{
			Host: host, Folders: in.Folders(), Ours: append(persist.ComponentPaths(in, host), userPaths(in, host)...),
			Named: pathsInFlags(in.Desired.Components[host]), Unconverted: !in.Host(host).Has(services.Kubelet),
		})
	}
	b.Add("Remove RKE", steps...)
}

func pathsInFlags(components []services.Component) []string {
	var paths []string
	for _, c := range components {
		for _, word := range c.Spec.Command {
			if _, value, _ := strings.Cut(word, "="); strings.HasPrefix(value, "/") {
				paths = append(paths, value)
			}
		}
	}
	return paths
}

func userPaths(in phase.Input, host string) []string {
	var paths []string
	for _, f := range in.Desired.Files[host] {
		paths = append(paths, f.Path)
	}
	return paths
}
