package cluster

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/internal/plan"
	"github.com/slipway-k8s/slipway/internal/step"
)

// Remove takes the cluster off its hosts, with etcd's data and every key, and then deletes the state and the kubeconfig.
// It keeps those if a host was not cleaned; see [KeepsVolumes] too. It always needs the yes of [Options.Confirm].
func Remove(ctx context.Context, c *config.Config, o Options) error {
	s, err := open(c, o)
	if err != nil {
		return err
	}
	defer s.close(ctx)
	shown, err := s.previewRemoval(ctx)
	if err == nil {
		err = s.askFor(shown)
	}
	if err != nil {
		return errors.Join(s.unreachable, err)
	}
	s.agreed = func(step.Step) bool { return true }
	if s.world.Hosted.ClusterID != "" {
		if ctx, err = s.occupyHostCluster(ctx); err != nil {
			return err
		}
	}
	if ctx, err = s.occupy(ctx, s.nodes, true); err != nil {
		return errors.Join(s.unreachable, err)
	}
	// Another run may have ended meanwhile, and a host whose helper had stopped could not be read.
	p, err := s.planRemoval(ctx)
	if err != nil {
		return errors.Join(s.unreachable, err)
	}
	defer func() { s.world.State = nil }() // its expiry is of no concern
	if err := errors.Join(s.unreachable, s.applyLast(ctx, p)); err != nil {
		return fmt.Errorf("%w\nnot every host is clean, so the state is kept: run `slipway remove` again, "+
			"or first drop from the file any host that is gone for good", err)
	}
	if KeepsVolumes(c, o) {
		return s.files.DeleteKubeconfig()
	}
	return s.forget()
}

// PreviewRemove returns what [Remove] would do, and changes nothing. With an [IncompleteError], the plan is still returned.
func PreviewRemove(ctx context.Context, c *config.Config, o Options) (Plan, error) {
	s, err := open(c, o)
	if err != nil {
		return Plan{}, err
	}
	defer s.close(ctx)
	shown, err := s.previewRemoval(ctx)
	if err == nil && s.unreachable != nil {
		return shown, &IncompleteError{s.unreachable}
	}
	return shown, errors.Join(s.unreachable, err)
}

func (s *session) previewRemoval(ctx context.Context) (Plan, error) {
	if err := s.lookAtHostCluster(ctx); err != nil {
		return Plan{}, err
	}
	s.nodes, s.unreachable = s.connect(ctx, s.nodes)
	if err := plan.CheckStrangers(s.world); err != nil {
		return Plan{}, err
	}
	p, err := s.planRemoval(ctx)
	if err != nil {
		return Plan{}, err
	}
	shown := s.preview(p)
	if s.world.State != nil && !KeepsVolumes(s.config, s.options) {
		shown.Stages = append(shown.Stages, Stage{Name: "Forget the cluster", Steps: []Step{
			{Action: "delete", Subject: s.files.State + " and the kubeconfig", Destructive: true, Local: true},
		}})
	}
	return shown, nil
}

// planRemoval reads the hosts, and checks whose they are.
func (s *session) planRemoval(ctx context.Context) (plan.Plan, error) {
	if err := s.gatherFacts(ctx, s.nodes); err != nil {
		return plan.Plan{}, err
	}
	p, err := plan.Remove(s.world)
	if err != nil {
		return p, err
	}
	local := s.world.State
	defer func() { s.world.State = local }()
	copies, err := s.stateCopies(ctx, local)
	if err != nil {
		return p, err
	}
	// Copies that disagree still say whose the hosts are, and are no reason to keep a cluster.
	if local == nil && len(copies) > 0 {
		s.world.State = copies[0].State
	}
	if err := s.checkIdentity(ctx, local); err != nil {
		return p, err
	}
	hosted, err := s.hostedRemoval(ctx)
	p.Stages, p.Notes = append(p.Stages, hosted.Stages...), []string{s.whoseHosts(ctx, local == nil)}
	return p, err
}

// whoseHosts says what is about to be removed, by what the hosts carry.
func (s *session) whoseHosts(ctx context.Context, noState bool) string {
	if s.world.Fresh() {
		return "These hosts hold no cluster."
	}
	text := fmt.Sprintf("This removes the cluster %q from:", s.config.ClusterName)
	if noState {
		text = "There is no state here, so check that the hosts are the ones that you mean.\nThey hold "
		if s.clusterNames(ctx) == nil {
			text += "a cluster whose name cannot be read"
		} else {
			text += fmt.Sprintf("the cluster %q", s.config.ClusterName)
		}
		if theirs := s.world.State; theirs != nil {
			text += fmt.Sprintf(" (id %.8s, Kubernetes %s, %d nodes)", theirs.ClusterID, theirs.Version, len(theirs.Nodes))
		}
		text += ", which this removes from:"
	}
	if s.config.Hosted != nil {
		text += "\n  the namespace " + s.config.Hosted.Namespace + " of the host cluster"
	}
	for _, n := range s.nodes {
		text += fmt.Sprintf("\n  %s (%s)", n.Name, n.Address)
	}
	return text
}

// forget deletes the state of a removed cluster. If some of the cluster may be left, its keys are set aside instead.
func (s *session) forget() error {
	old := s.world.State
	if old == nil {
		return s.files.Delete()
	}
	var left []string
	for _, n := range old.Nodes {
		h := s.world.Hosts[n.Name]
		visited := slices.ContainsFunc(s.nodes, func(now config.Node) bool { return now.Address == n.Address })
		// A node that only a snapshot knew has no address.
		if !visited && (h == nil || h.ClusterID() == "") && n.Address != "" {
			left = append(left, fmt.Sprintf("%s (%s) is not in the file, and was not cleaned", n.Name, n.Address))
		}
	}
	left = append(left, s.leftInHostCluster()...)
	if old.Established && old.Identity.ExternalEtcd != "" {
		left = append(left, "the external etcd still has the data under "+old.Identity.ExternalEtcd)
	}
	if left == nil {
		return s.files.Delete()
	}
	path, err := s.files.Retire(old)
	s.options.Log.Warnf("%s; so the cluster's keys are kept, in %s", strings.Join(left, "; "), path)
	return err
}
