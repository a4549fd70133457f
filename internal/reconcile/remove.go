package reconcile

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/internal/actual"
	"github.com/slipway-k8s/slipway/internal/adopt"
	"github.com/slipway-k8s/slipway/internal/controlplane/hosted"
	"github.com/slipway-k8s/slipway/internal/observe"
	"github.com/slipway-k8s/slipway/internal/phase/node"
	"github.com/slipway-k8s/slipway/internal/phase/preflight"
	"github.com/slipway-k8s/slipway/internal/plan"
)

// PlanRemove plans taking the cluster off the hosts that were observed. It refuses if they are not all of one cluster.
func PlanRemove(seen actual.Cluster) (plan.Plan, error) {
	var b plan.Builder
	adopt.CleanForRemoval(&b, seen)
	node.CleanAll(&b, seen)
	return b.Plan, checkOneCluster(seen)
}

func checkOneCluster(seen actual.Cluster) error {
	var ours string
	if seen.State != nil {
		ours = seen.State.ClusterID
	}
	var errs []error
	check := func(place, id string) {
		ours = cmp.Or(ours, id)
		if id != "" && id != ours {
			errs = append(errs, preflight.OtherCluster(place, id, ours))
		}
	}
	check("the namespace", seen.HostCluster.ClusterID)
	for _, name := range slices.Sorted(maps.Keys(seen.Hosts)) {
		check(name, seen.Hosts[name].ClusterID())
	}
	return errors.Join(errs...)
}

// Remove takes the cluster off its hosts, and then deletes the workstation's files. It always asks first.
func Remove(ctx context.Context, r *Run) error {
	s := r.Session
	shown, err := PreviewRemove(ctx, r)
	if err == nil {
		err = r.ask(shown.Plan)
	}
	if err == nil && s.Actual.HostCluster.ClusterID != "" {
		ctx, err = observe.LockControlPlane(ctx, s)
	}
	if err == nil {
		ctx, err = observe.LockHosts(ctx, s)
	}
	if err != nil {
		return errors.Join(s.Unreachable, err)
	}
	// Another run may have ended meanwhile, and a host whose helper had stopped could not be read.
	p, err := planRemoval(ctx, r)
	if err != nil {
		return errors.Join(s.Unreachable, err)
	}
	defer func() { s.Actual.State = nil }() // its certificates' expiry is of no concern
	r.agreed = everyStep
	if err := errors.Join(s.Unreachable, applyLast(ctx, r, p)); err != nil {
		return fmt.Errorf("%w\nnot every host is clean, so the state is kept: run `slipway remove` again, "+
			"or first remove from cluster.yml any host that is gone for good", err)
	}
	if keepsState(r) {
		return s.Env.Files.DeleteKubeconfig()
	}
	return deleteState(s)
}

func keepsState(r *Run) bool { return r.Session.Config.KeepsEtcdVolumes() && !r.options.DeleteVolumes }

// PreviewRemove returns what [Remove] would do, and changes nothing.
func PreviewRemove(ctx context.Context, r *Run) (Result, error) {
	s := r.Session
	if err := s.ReadControlPlane(ctx); err != nil {
		return Result{}, err
	}
	s.EndsTunnel = true
	s.Nodes, s.Unreachable = s.Connect(ctx, s.Nodes)
	if err := observe.CheckHosts(s.Actual); err != nil {
		return Result{}, err
	}
	p, err := planRemoval(ctx, r)
	if err != nil {
		return Result{}, err
	}
	if s.Actual.State != nil && !keepsState(r) {
		p.Stages = append(p.Stages, plan.Stage{Name: "Forget the cluster", Steps: []plan.Step{plan.Announcement{
			Action: "delete", Subject: s.Env.Files.State + " and the kubeconfig", Destroys: true, Local: true,
		}}})
	}
	return Result{Plan: p, Preview: true}, nil
}

// planRemoval reads the hosts, and checks whose they are.
func planRemoval(ctx context.Context, r *Run) (plan.Plan, error) {
	s := r.Session
	if err := s.ReadHosts(ctx, s.Nodes); err != nil {
		return plan.Plan{}, err
	}
	p, err := PlanRemove(s.Actual)
	if err != nil {
		return p, err
	}
	local := s.Actual.State
	defer func() { s.Actual.State = local }()
	copies, err := observe.StateCopies(ctx, s, local)
	if err != nil {
		return p, err
	}
	// Copies that disagree still say whose the hosts are, and are no reason to keep a cluster.
	if local == nil && len(copies) > 0 {
		s.Actual.State = copies[0].State
	}
	if err := observe.CheckIdentity(ctx, s, local); err != nil {
		return p, err
	}
	controlPlane, err := s.ControlPlane.PlanRemoval(ctx, s.Actual, r.options.DeleteVolumes)
	p.Stages = append(p.Stages, controlPlane...)
	p.Notes = []string{whoseHosts(ctx, s, local == nil)}
	return p, err
}

// whoseHosts says what is about to be removed, by what the hosts carry.
func whoseHosts(ctx context.Context, s *observe.Session, noState bool) string {
	if s.Actual.Empty() {
		return "These hosts hold no cluster."
	}
	text := fmt.Sprintf("This removes the cluster %q from:", s.Config.ClusterName)
	if noState {
		which := fmt.Sprintf("the cluster %q", s.Config.ClusterName)
		if observe.ClusterNames(ctx, s) == nil {
			which = "a cluster whose name cannot be read"
		}
		if theirs := s.Actual.State; theirs != nil {
			which += fmt.Sprintf(" (id %.8s, Kubernetes %s, %d nodes)",
				theirs.ClusterID, theirs.Version, len(theirs.Nodes))
		}
		text = "There is no state here, so check that the hosts are the ones that you mean.\n" +
			"They hold " + which + ", which this removes from:"
	}
	if namespace := s.Actual.HostCluster.Namespace; namespace != "" {
		text += "\n  the namespace " + namespace + " of the host cluster"
	}
	for _, n := range s.Nodes {
		text += fmt.Sprintf("\n  %s (%s)", n.Name, n.Address)
	}
	return text
}

// deleteState deletes the state of a removed cluster.
// If some of the cluster may be left, its keys are set aside instead.
func deleteState(s *observe.Session) error {
	old, files := s.Actual.State, s.Env.Files
	if old == nil {
		return files.Delete()
	}
	var left []string
	for _, n := range old.Nodes {
		h := s.Actual.Hosts[n.Name]
		cleaned := h != nil && h.ClusterID() != ""
		visited := slices.ContainsFunc(s.Nodes, func(now config.Node) bool { return now.Address == n.Address })
		// A node that only a snapshot knew has no address.
		if !cleaned && !visited && n.Address != "" {
			left = append(left, fmt.Sprintf("%s (%s) is not in cluster.yml, and was not cleaned", n.Name, n.Address))
		}
	}
	left = append(left, hosted.Leftovers(s.Actual)...)
	if old.Established && old.Identity.ExternalEtcd != "" {
		left = append(left, "the external etcd still has the data under "+old.Identity.ExternalEtcd)
	}
	if left == nil {
		return files.Delete()
	}
	path, err := files.Retire(old)
	s.Options.Log.Warnf("%s; so the cluster's keys are kept, in %s", strings.Join(left, "; "), path)
	return err
}
