package plan

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/internal/snapshot"
	"github.com/slipway-k8s/slipway/internal/state"
	"github.com/slipway-k8s/slipway/internal/step"
	"github.com/slipway-k8s/slipway/services"
)

// A Snapshot is one that has been fetched and verified.
type Snapshot struct {
	Name  string
	File  snapshot.File
	State *state.State
}

// Restore plans putting a snapshot's data on every etcd node. It leaves etcd, the control plane and the kubelets for [Up] to start.
func Restore(d *Desired, w World, s Snapshot) (Plan, error) {
	p := newPlanner(d, w, Options{SkipPortCheck: true})
	if err := p.checkRestore(s.State); err != nil {
		return Plan{}, fmt.Errorf("the snapshot %s cannot be restored: %w", s.Name, err)
	}
	folders, image := services.FoldersOf(d.Config), d.Config.Images(d.Version).Etcd
	var markers, unpacks, swaps, stops []step.Step
	for _, n := range d.Config.NodesWith(config.Etcd) {
		h := w.Hosts[n.Name]
		if stale := h.stale(markerFile(p.marker(n, h))); len(stale) > 0 {
			markers = append(markers, step.WriteFiles{Host: n.Name, Files: stale})
		}
		// A token of its own keeps a member that missed the restore from being taken for one of these.
		unpacks = append(unpacks, step.Unpack{Host: n.Name, Snapshot: s.File, Folders: folders, Image: image, Flags: []string{
			"--name=" + d.Identity.EtcdMembers[n.Name], "--initial-advertise-peer-urls=" + services.PeerURL(n),
			"--initial-cluster=" + d.InitialCluster(), fmt.Sprintf("--initial-cluster-token=%s-%d", d.ID, d.State.Serial),
		}})
		swaps = append(swaps, step.Swap{Host: n.Name, Folders: folders})
	}
	for _, n := range d.State.Nodes {
		// A kubelet registers only when it starts, and the snapshot may not have its node.
		names := []string{services.Kubelet, services.ControllerManager, services.Scheduler, services.APIServer, services.Etcd}
		if h := w.Hosts[n.Name]; h != nil {
			stops = append(stops, step.Retire{Host: n.Name, Names: slices.DeleteFunc(names, func(name string) bool { return !h.has(name) })})
		}
	}
	// Whatever is stopped must be known to be able to start again.
	for _, n := range p.present {
		for _, c := range d.Components[n.Name] {
			p.changes = append(p.changes, change{host: n.Name, component: c, step: step.Deploy{}})
		}
	}
	p.checksAndPulls()
	p.add("Mark new hosts", 0, markers...)
	p.add("Unpack the snapshot", 0, unpacks...)
	p.record("a restore begins", func(next *state.State) { next.Restoring = s.Name })
	p.add("Stop the cluster", 0, stops...)
	p.add("Swap the data", 0, swaps...)
	p.record("the data is restored", func(next *state.State) {
		next.Restoring, next.Version = "", s.State.Version
		// The data has nodes that have been removed since.
		for _, n := range s.State.Nodes {
			if _, known := d.State.Node(n.Name); !known && !slices.ContainsFunc(d.State.Nodes, n.SharesHost) {
				n.Leaving = true
				next.Nodes = append(next.Nodes, n)
			}
		}
		slices.SortFunc(next.Nodes, func(a, b state.Node) int { return strings.Compare(a.Name, b.Name) })
	})
	return p.Plan, nil
}

func (p *planner) checkRestore(then *state.State) error {
	version, err := config.ParseVersion(then.Version)
	lost := services.UnreadableAfter(services.EncryptionConfig(then.Encryption, then.CustomEncryption),
		services.EncryptionConfig(p.Encryption, p.State.CustomEncryption))
	switch {
	case err != nil:
		return err
	case then.ClusterID != p.ID:
		return fmt.Errorf("it is of the cluster %s, not of %s", then.ClusterID, p.ID)
	case lost != "":
		return fmt.Errorf("its data was written with %s\nput that back in custom_config", lost)
	case p.Version.Compare(version) < 0 || p.Version.Minor > version.Minor+1:
		return fmt.Errorf("it is of Kubernetes %s\nset kubernetes_version to that", version)
	}
	// What would stop the run afterwards must do so now, while the cluster is as it was.
	return errors.Join(p.checkFixed(), p.checkHosts())
}
