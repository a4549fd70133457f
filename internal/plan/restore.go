package plan

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/docker"
	"github.com/slipway-k8s/slipway/internal/etcd"
	"github.com/slipway-k8s/slipway/internal/snapshot"
	"github.com/slipway-k8s/slipway/internal/state"
	"github.com/slipway-k8s/slipway/internal/step"
	"github.com/slipway-k8s/slipway/pki"
	"github.com/slipway-k8s/slipway/services"
)

// A Snapshot is one that has been fetched and verified, or else one that is to be taken from a survivor.
type Snapshot struct {
	Name     string // as --name takes it
	File     snapshot.File
	State    *state.State
	Survivor string
	Taken    time.Time // zero if it is not known
	// Rehearse makes a copy to look at, on empty hosts.
	Rehearse bool
}

func (s Snapshot) note(now time.Time) string {
	const lost = " All that has changed in the cluster since then is lost."
	switch {
	case s.Survivor != "":
		return "etcd goes on from the data on " + s.Survivor + ". Any write that had not reached that member is lost."
	case s.Taken.IsZero():
		return "The snapshot " + s.Name + " does not say when it was taken." + lost
	}
	age := fmt.Sprintf("The snapshot %s is %s old: it was taken at %s.", s.Name, duration.HumanDuration(max(0, now.Sub(s.Taken))), s.Taken.UTC().Format(time.RFC3339))
	if s.Rehearse {
		return age
	}
	return age + lost
}

// Fresh reports whether no host holds a cluster, nor any namespace.
func (w World) Fresh() bool {
	return w.Hosted.ClusterID == "" && !slices.ContainsFunc(slices.Collect(maps.Values(w.Hosts)), func(h *Host) bool { return h.ClusterID() != "" })
}

// Restore plans putting a snapshot's data on every etcd node. It leaves etcd, the control plane and the kubelets for [Up] to start.
func Restore(c *config.Config, w World, s Snapshot, wish Wish, now time.Time) (Plan, error) {
	p, err := restorePlanner(c, w, s, wish, now)
	if err != nil {
		return Plan{}, fmt.Errorf("the snapshot %s cannot be restored: %w", s.Name, err)
	}
	// Whatever is stopped must be known to be able to start again.
	var markers, drops, stops []step.Step
	for _, n := range p.present {
		for _, c := range p.Components[n.Name] {
			p.changes = append(p.changes, change{host: n.Name, component: c, step: step.Deploy{}})
		}
		if h := w.Hosts[n.Name]; h.Marker() == nil || h.Marker().Folders.Etcd == "" && n.Is(config.Etcd) {
			markers = append(markers, step.WriteFiles{Host: n.Name, Files: []docker.File{markerFile(p.marker(n, h))}})
		}
	}
	for _, n := range p.present {
		if w.Hosts[n.Name].HasRKE() {
			drops = append(drops, p.dropRKE(n.Name))
		}
		// A kubelet registers only when it starts, and the snapshot may not have its node.
		names := []string{services.Kubelet, services.Snapshots, services.ControllerManager, services.Scheduler, services.APIServer, services.Etcd}
		if h := w.Hosts[n.Name]; slices.ContainsFunc(names, h.has) {
			stops = append(stops, step.Retire{Host: n.Name, Names: slices.DeleteFunc(names, func(name string) bool { return !h.has(name) })})
		}
	}
	p.checksAndPulls()
	p.checkMembersRoom(s)
	unpacks, swaps := p.unpackAndSwap(s)
	// RKE's cluster stays its own until nothing is likely to fail any more.
	if w.Fresh() && drops != nil {
		p.add("Unpack the snapshot", 0, unpacks...)
		unpacks = nil
	}
	if w.Fresh() {
		p.State.Restoring = s.Name
		p.add("Save the state", 0, step.SaveState{State: p.State, Reason: "for a cluster on new hosts", KeepOld: true})
	}
	if p.Hosted != nil {
		p.add("Copy the state", 0, step.Place{Object: p.Hosted.State(p.State.Encode())})
	}
	p.add("Mark new hosts", 0, markers...)
	if s.Survivor != "" {
		p.salvage(s)
	}
	p.add("Unpack the snapshot", 0, unpacks...)
	spare := p.keepSpare(s)
	p.record("a restore begins", func(next *state.State) { next.Restoring = cmp.Or(spare.Path, s.Name) })
	p.add("Remove RKE", 0, drops...)
	p.add("Stop the cluster", 0, stops...)
	p.add("Swap the data", 0, swaps...)
	p.restoreHosted(s)
	p.record("the data is restored", func(next *state.State) { restored(next, s.State, now) })
	if spare.Path != "" {
		p.add("Delete the spare snapshot", 0, step.DropSpare(spare))
	}
	// After a restore that was cut off, the older copy may be the only one of the data from before it.
	if !w.Fresh() && (w.State == nil || w.State.Restoring == "") {
		p.deleteOldData()
	}
	p.Notes = append(p.Notes, s.note(now))
	if lost := p.lostNodes(); lost != nil && !s.Rehearse {
		p.planLater("delete the nodes "+step.Few(lost), "they are not in cluster.yml; their hosts are left alone")
	}
	p.planLater("start the cluster", "this is planned once the data is in place")
	return p.Plan, p.err
}

func (p *planner) deleteOldData() {
	var steps []step.Step
	for _, pod := range p.keepers() {
		steps = append(steps, step.DeleteOldData{Place: pod, Dir: config.EtcdMount})
	}
	dir := services.FoldersOf(p.Config).Etcd
	for _, n := range p.Config.NodesWith(config.Etcd) {
		if old := p.world.Hosts[n.Name].entries(dir, "member.before-*"); len(old) > 0 && p.hasEtcdData(n.Name) {
			steps = append(steps, step.DeleteOldData{Place: n.Name, Dir: dir, Paths: old})
		}
	}
	p.add("Delete older data", 0, steps...)
}

func (p *planner) lostNodes() (names []string) {
	for _, n := range p.saved.Nodes {
		if n.Leaving {
			names = append(names, n.Name)
		}
	}
	return names
}

// shutOutOldHosts notes the etcd and control-plane hosts that a restore does without, and gives etcd a new CA if there are any.
// Such a host may come back with the old data, and its API server must then not reach the new.
func shutOutOldHosts(c *config.Config, w World, now time.Time) (err error) {
	s, missing := w.State, false
	s.LeftOut = slices.DeleteFunc(slices.Clone(s.LeftOut), func(name string) bool { return w.Hosts[name] != nil })
	for _, n := range s.Nodes {
		h := w.Hosts[n.Name]
		if !slices.Contains(n.Roles, config.Etcd) && !slices.Contains(n.Roles, config.ControlPlane) || h != nil && h.ClusterID() != "" {
			continue
		}
		if missing = true; h == nil {
			s.LeftOut = append(s.LeftOut, n.Name)
		}
	}
	if !missing || s.PKI.Next != nil || s.PKI.Authorities[pki.EtcdCA].Issuer.Supplied {
		return nil
	}
	if s.PKI, err = s.PKI.TrustNext(pki.Set{}, services.Policy(Inherit(c, s)), now, pki.EtcdCA); err == nil {
		s.PKI = s.PKI.Promote()
		dropOldEtcdCA(s)
	}
	return err
}

func restorePlanner(c *config.Config, w World, from Snapshot, wish Wish, now time.Time) (*planner, error) {
	then := from.State
	if err := checkRehearsal(c, w, from.Rehearse); err != nil {
		return nil, err
	}
	if w.State != nil && !w.State.Inherits(then) {
		return nil, fmt.Errorf("it is of the cluster %s, not of %s\nto put it on these hosts, first take that cluster off them with `slipway remove`", then.ClusterID, w.State.ClusterID)
	}
	for _, n := range c.EdgeNodes() {
		if w.Fresh() && w.Hosts[n.Name] == nil {
			return nil, refuse(n.Name, "it is offline, so it would come back as a node of the old cluster\ndrop it from the file, and wipe it before you add it again")
		}
	}
	wish.Gained = then.Encryption
	if w.State != nil {
		wish.Gained = slices.Concat(wish.Gained, w.State.Encryption)
	}
	if w.State = stateForRestore(w, then, now); !w.State.Established {
		return nil, errors.New("these hosts hold a part of a cluster that never had data\ntake it off them with `slipway remove`")
	}
	if err := errors.Join(CheckOwner(c, w), CheckHostCluster(c, w, true), checkNobodyLeaves(c, w)); err != nil {
		return nil, err
	}
	policy := services.Policy(Inherit(c, w.State))
	if err := endAdoption(w.State, policy, now); err != nil {
		return nil, err
	}
	if err := shutOutOldHosts(c, w, now); err != nil {
		return nil, err
	}
	w.State.Nodes = nodesForRestore(c, w)
	if from.Rehearse && w.Fresh() {
		if err := beginRehearsal(w.State, policy, now); err != nil {
			return nil, err
		}
	}
	wish.CA = slices.ContainsFunc(slices.Collect(maps.Values(w.State.PKI.Authorities)), func(a pki.Authority) bool { return a.Issuer.Expired(now) })
	d, err := Desire(c, w, wish, now)
	if err != nil {
		return nil, err
	}
	p := newPlanner(d, w, Options{SkipPortCheck: true})
	version, err := config.ParseVersion(then.Version)
	lost := services.DroppedBy(then.EncryptionConfig(), p.State.EncryptionConfig())
	if then.Rotations.Encryption.Phase == "" && (then.CustomEncryption != "" || p.State.CustomEncryption != "") {
		lost = services.UnreadableAfter(then.EncryptionConfig(), p.State.EncryptionConfig())
	}
	switch {
	case err != nil:
		return nil, err
	case lost != "":
		return nil, fmt.Errorf("its data was written with %s\nput that back in custom_config", lost)
	case p.Version.Compare(version) < 0 || p.Version.Minor > version.Minor+1:
		return nil, fmt.Errorf("it is of Kubernetes %s\nset kubernetes_version to that", version)
	case p.etcdVersion() != nil && p.etcdVersion().Minor() < then.EtcdMinor:
		return nil, fmt.Errorf("its data is of etcd 3.%d, which etcd %s cannot read\n"+
			"name an image of 3.%[1]d in system_images.etcd, or take the snapshot from before the upgrade", then.EtcdMinor, p.etcdVersion())
	}
	// What would stop the run afterwards must do so now, while the cluster is as it was.
	return p, errors.Join(d.unissued, p.checkFixed(), p.checkHosts(), p.checkGuards(), p.checkEdges(), p.checkHosted())
}

// stateForRestore is a copy of the one that the restored cluster goes on from.
func stateForRestore(w World, then *state.State, now time.Time) *state.State {
	base := *cmp.Or(w.State, then)
	switch {
	case w.Fresh():
		if base.ClusterID == then.ClusterID && base.Serial < then.Serial {
			base = *then
		}
		base = *base.Successor()
		base.Established, base.Version, base.EndpointUnproven = true, then.Version, true
		// The API servers' own certificates are how a copy is told from its original.
		if base.PKI.Authorities[pki.KubernetesCA].Issuer.Key != "" {
			base.PKI = base.PKI.Forget(func(name string) bool { return name == pki.APIServer })
		}
	case w.State == nil:
		// Any later copy that turns up must count as the older.
		base.Serial = max(base.Serial, now.Unix())
	}
	return &base
}

// checkNobodyLeaves keeps a restore from deleting data, as the removal of a node would.
func checkNobodyLeaves(c *config.Config, w World) error {
	const cure = "\nput that back for the restore, and drop it afterwards"
	var errs []error
	for _, name := range slices.Sorted(maps.Keys(w.Hosts)) {
		i, m := slices.IndexFunc(c.Nodes, func(n config.Node) bool { return n.Name == name }), w.Hosts[name].Marker()
		if i < 0 {
			errs = append(errs, refuse(name, "it is part of this cluster, and is not in the file"+cure+"; or power it off"))
		} else if m != nil && m.Folders.Etcd != "" && !c.Nodes[i].Is(config.Etcd) {
			errs = append(errs, refuse(name, "it has etcd's data, and the file has dropped its role etcd"+cure))
		}
	}
	return errors.Join(errs...)
}

// nodesForRestore forgets where nodes were that are gone or on a new host, so that their names and addresses are free.
func nodesForRestore(c *config.Config, w World) []state.Node {
	var nodes []state.Node
	for _, n := range w.State.Nodes {
		if !slices.ContainsFunc(c.Nodes, func(listed config.Node) bool { return listed.Name == n.Name }) {
			nodes = append(nodes, state.Node{Name: n.Name, Leaving: true})
		} else if h := w.Hosts[n.Name]; h == nil || h.ClusterID() != "" {
			nodes = append(nodes, n)
		}
	}
	return nodes
}

// bump is how far to move a snapshot's revision, to pass any that a client has seen, earlier restores' too. Every watcher then lists anew.
func bump(s, then *state.State) int64 { return max(0, s.Bumped-then.Bumped) + 1e9 }

// clearScratch removes what a restore or recovery has left that failed before it began.
func (p *planner) clearScratch() {
	var steps []step.Step
	folders := services.FoldersOf(p.Config)
	for _, host := range p.etcdHosts() {
		if h := p.world.Hosts[host]; p.Hosted == nil && h.Facts != nil && h.Facts.Exists[step.ScratchDir(folders)] {
			steps = append(steps, step.ClearScratch{Host: host, Folders: folders})
		}
	}
	p.add("Clear up after a restore", 0, steps...)
}

func (p *planner) salvage(s Snapshot) {
	folders, h := services.FoldersOf(p.Config), p.world.Hosts[s.Survivor]
	// The data may be of an older etcd than the file's.
	image := cmp.Or(h.Containers[services.Etcd].Image, h.proven(services.Etcd).Image, p.Config.Images(p.Version).Etcd)
	p.add("Salvage the data", 0, step.Salvage{
		Host: s.Survivor, Folders: folders, Salvager: p.Salvager(image, step.ScratchDir(folders)), Into: s.File,
		Save: step.Snapshot{Name: s.Name, Hosts: p.etcdHosts(), State: p.sealed(s.State)},
	})
}

func (p *planner) unpackAndSwap(s Snapshot) (unpacks, swaps []step.Step) {
	folders, image := services.FoldersOf(p.Config), p.Config.Images(p.Version).Etcd
	for _, n := range p.Config.NodesWith(config.Etcd) {
		flags := p.restoreFlags(s, p.Identity.EtcdMembers[n.Name], services.PeerURL(n), p.InitialCluster())
		unpacks = append(unpacks, step.Unpack{Host: n.Name, Snapshot: s.File, Folders: folders, Image: image, Flags: flags})
		swaps = append(swaps, step.Swap{Host: n.Name, Folders: folders})
	}
	return unpacks, swaps
}

func (p *planner) restoreFlags(s Snapshot, name, peerURL, members string) []string {
	return []string{
		"--name=" + name, "--initial-advertise-peer-urls=" + peerURL, "--initial-cluster=" + members,
		// A token of its own keeps a member that missed the restore from being taken for one of these.
		fmt.Sprintf("--initial-cluster-token=%s-%d", p.ID, p.State.Serial),
		fmt.Sprint("--bump-revision=", bump(p.State, s.State)), "--mark-compacted",
	}
}

func restored(s, then *state.State, now time.Time) {
	s.Restoring, s.Restored, s.Version, s.AddOnStamp = "", true, then.Version, stamp(now)
	s.Adoption.AddOns, s.Adoption.Replacing = then.Adoption.AddOns, then.Adoption.Replacing
	s.Bumped = then.Bumped + bump(s, then)
	otherKey := then.Rotations.Encryption.Phase != "" || then.EncryptionConfig() != s.EncryptionConfig()
	if phase := &s.Rotations.Encryption.Phase; otherKey && (*phase == "" || *phase == state.Drop) {
		*phase = state.Rewrite
	}
	// The data has nodes that the file has not. Their hosts may be anyone's by now, so only the Node objects go.
	var gone []state.Node
	for _, n := range then.Nodes {
		if _, known := s.Node(n.Name); !known {
			gone = append(gone, state.Node{Name: n.Name, Leaving: true})
		}
	}
	s.Nodes = append(s.Nodes, gone...)
	slices.SortFunc(s.Nodes, func(a, b state.Node) int { return strings.Compare(a.Name, b.Name) })
}

// CheckSurvivor refuses to rebuild an etcd that works, or from a host that has nothing to rebuild it from.
func CheckSurvivor(c *config.Config, w World, host string) error {
	if err := cmp.Or(CheckNoRestore(w.State), CheckOneEtcd(w)); err != nil {
		return err
	}
	switch h := w.Hosts[host]; {
	// A member that has a leader has a quorum, though the others may be out of this workstation's reach.
	case slices.ContainsFunc(w.Etcd, func(m etcd.Member) bool { return m.Healthy }):
		return errors.New("etcd has a quorum, so there is nothing to recover\n`slipway up` mends or replaces members that are down")
	case h == nil || h.Facts == nil || !h.Facts.Exists[services.FoldersOf(c).EtcdData()]:
		return fmt.Errorf("%s has none of etcd's data\nchoose another host, or run `slipway etcd snapshot-restore`", host)
	}
	return nil
}

// lost is true of a node that restored data still shows as Ready, and whose host is gone.
func (p *planner) lost(n state.Node) bool {
	return n.Leaving && p.State.Restored && p.world.Hosts[n.Name] == nil
}

// deleteLostNodes comes before the scheduler can put pods there.
func (p *planner) deleteLostNodes() {
	var steps []step.Step
	for _, n := range p.State.Nodes {
		if p.lost(n) {
			steps = append(steps, step.DeleteNode{Host: n.Name, Reason: "only the restored data has it"})
		}
	}
	p.add("Delete lost nodes", 0, steps...)
}
