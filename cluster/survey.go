package cluster

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/docker"
	"github.com/slipway-k8s/slipway/hosts"
	"github.com/slipway-k8s/slipway/internal/plan"
	"github.com/slipway-k8s/slipway/internal/state"
	"github.com/slipway-k8s/slipway/internal/step"
	"github.com/slipway-k8s/slipway/services"
)

// survey reaches the file's hosts and those that it has dropped, and settles which state counts.
// To change things it takes the locks, and the context that it returns ends if one is lost.
func (s *session) survey(ctx context.Context, toChange bool) (context.Context, error) {
	if err := s.lookAtHostCluster(ctx); err != nil {
		return ctx, err
	}
	err := s.connectAll(ctx)
	if err != nil {
		// A host that answers and refuses is a mistake to correct, and not one to work around.
		if len(s.nodes) == 0 && s.config.Hosted == nil || !allUnreachable(err) || s.isNew() {
			return ctx, err
		}
		s.unreachable = err
		s.options.Log.Warnf("%v\ngoing on with what is safe without it", err)
	}
	if err := errors.Join(plan.CheckStrangers(s.world), plan.CheckHostCluster(s.config, s.world, s.restoring)); err != nil {
		return ctx, err
	}
	if s.mustExist && s.isNew() {
		return ctx, errNoCluster
	}
	if toChange {
		if err := s.checkBeforeHelpers(ctx); err != nil {
			return ctx, err
		}
		if ctx, err = s.occupyHostCluster(ctx); err != nil {
			return ctx, err
		}
		if ctx, err = s.occupy(ctx, s.nodes, true); err != nil {
			return ctx, err
		}
	}
	if err := s.gatherFacts(ctx, s.nodes); err != nil {
		return ctx, err
	}
	local := s.world.State
	if err := s.chooseState(ctx, local); err != nil {
		return ctx, err
	}
	// A snapshot brings a state of its own, against which the hosts are then checked.
	if err := plan.CheckOwner(s.config, s.world); err != nil && (!s.restoring || s.world.State != nil) {
		return ctx, err
	}
	if err := s.checkIdentity(ctx, local); err != nil {
		return ctx, err
	}
	if err := plan.CheckStaleFile(s.config, local, s.world.State); err != nil {
		return ctx, err
	}
	if reached, err := s.reachDeparting(ctx, toChange); err != nil || !reached {
		return ctx, err
	}
	if err := s.chooseState(ctx, local); err != nil {
		return ctx, err
	}
	return ctx, plan.CheckStaleFile(s.config, local, s.world.State)
}

// look is survey for a command that only reports: it takes no lock, and does without any host.
func (s *session) look(ctx context.Context) error {
	if err := s.resolveLogins(ctx); err != nil {
		s.options.Log.Warn(err)
	}
	if err := s.lookAtHostCluster(ctx); err != nil {
		return err
	}
	unreachable := s.connectAll(ctx)
	s.unreachable = unreachable
	if err := s.gatherFacts(ctx, s.nodes); err != nil {
		s.options.Log.Warn(err)
	}
	copies, err := s.stateCopies(ctx, s.world.State)
	if err == nil {
		s.world.State, err = plan.Newest(s.world.State, copies)
	}
	switch {
	case err != nil:
		return err
	case s.world.State == nil && unreachable != nil: // such a host may have a copy
		return errors.Join(unreachable, s.needState())
	case s.world.State == nil:
		return cmp.Or(plan.CheckStrangers(s.world), errors.New("there is no state here or on the hosts: run `slipway up` first"))
	case unreachable != nil:
		s.options.Log.Warn(unreachable)
	}
	return nil
}

func allUnreachable(err error) bool {
	joined, _ := err.(interface{ Unwrap() []error }) //nolint:errorlint // only the list of hosts' failures is meant
	return joined != nil && !slices.ContainsFunc(joined.Unwrap(), func(err error) bool { return !errors.Is(err, hosts.ErrUnreachable) })
}

func (s *session) isNew() bool { return s.world.State == nil && s.world.Fresh() }

// stateCopies reads the good copies, other than those equal to the given state. A plan writes a damaged one anew.
func (s *session) stateCopies(ctx context.Context, known *state.State) ([]plan.Copy, error) {
	places := map[string][]string{} // by the hash of their copy
	if s.world.Hosted.State != nil {
		places[docker.Sum(string(s.world.Hosted.State))] = []string{hostCluster}
	}
	for _, name := range slices.Sorted(maps.Keys(s.world.Hosts)) {
		if facts := s.world.Hosts[name].Facts; facts != nil && facts.Files[services.StatePath] != "" {
			sum, _, _ := strings.Cut(facts.Files[services.StatePath], " ")
			places[sum] = append(places[sum], name)
		}
	}
	if known != nil {
		delete(places, docker.Sum(known.Encode()))
	}
	var copies []plan.Copy
	for _, group := range slices.SortedFunc(maps.Values(places), slices.Compare) {
		text, err := s.readState(ctx, group[0])
		if err != nil {
			return nil, fmt.Errorf("%s: %w", group[0], err)
		}
		theirs, err := state.Decode(text)
		if _, newer := errors.AsType[*state.NewerError](err); newer {
			return nil, fmt.Errorf("%s: cannot use its copy of the state: %w", step.Few(group), err)
		} else if err != nil {
			s.warnOnce(fmt.Sprintf("%s: its copy of the state is not used, and `slipway up` repairs it: %v", step.Few(group), err))
		} else {
			copies = append(copies, plan.Copy{Places: group, State: theirs})
		}
	}
	return copies, nil
}

const hostCluster = "the host cluster"

func (s *session) readState(ctx context.Context, place string) ([]byte, error) {
	if place == hostCluster {
		return s.world.Hosted.State, nil
	}
	var text bytes.Buffer
	err := s.env.Hosts[place].Docker.Download(ctx, services.StatePath, &text)
	return text.Bytes(), err
}

// chooseState takes the hosts' state if the workstation's is lost or behind. A step of the plan saves it.
func (s *session) chooseState(ctx context.Context, local *state.State) error {
	copies, err := s.stateCopies(ctx, local)
	if err != nil {
		return err
	}
	newest, err := plan.Newest(local, copies)
	if err != nil {
		return err
	}

	if s.world.State = newest; newest == local || s.recovered {
		return nil
	}
	s.recovered, s.world.Unsaved = true, "recovered from the hosts"
	if local == nil {
		s.options.Log.Warnf("there is no %s, so the hosts' copy of the state is used", s.files.State)
		s.notes = append(s.notes, "There is no state here to show that "+s.config.Path()+" is current. If it is older than the cluster, this undoes someone's work.")
	} else {
		s.notes = append(s.notes, "Your files are older than the cluster: someone has run Slipway since. This may undo their work, so update "+s.config.Path()+" first.")
		s.options.Log.Warnf("%s is stale: someone has run Slipway since, so the hosts' newer state is used; check that the cluster file is current too", s.files.State)
	}
	return nil
}

func (s *session) loginOf(l state.Login) config.Login {
	c := s.config
	login := config.Login{
		Port: l.Port, User: l.User, SSHKeyPath: cmp.Or(l.KeyPath, c.SSHKeyPath), SSHCertPath: c.SSHCertPath, SSHAgentAuth: c.SSHAgentAuth, HostKey: l.HostKey,
	}
	// An inline key is not in the state; the best guess is that the nodes share one.
	if login.SSHKeyPath == "" && len(c.Nodes) > 0 {
		login.SSHKey = c.Nodes[0].SSHKey
	}
	if l.Bastion != nil {
		login.Bastion = &config.Bastion{Address: l.Bastion.Address, Login: s.loginOf(*l.Bastion)}
	}
	return login
}

// reachDeparting adds the hosts that the state has and the file has not. One that does not answer at all, or is not ours any more, is removed as dead.
func (s *session) reachDeparting(ctx context.Context, toChange bool) (reached bool, err error) {
	// A restore onto new hosts leaves the old ones alone: they may be the original, still at work.
	if s.checkExists() != nil || s.restoring && s.world.Fresh() {
		return false, nil
	}
	listed := map[string]bool{}
	for _, n := range s.config.Nodes {
		listed[n.Name], listed[n.InternalAddress] = true, true
	}
	var nodes []config.Node
	for _, n := range s.world.State.Nodes {
		if n.Address != "" && !listed[n.Name] && !listed[n.InternalAddress] {
			nodes = append(nodes, config.Node{
				Name: n.Name, Address: n.Address, InternalAddress: n.InternalAddress, Roles: n.Roles, DockerSocket: n.DockerSocket, Login: s.loginOf(n.Login),
			})
		}
	}
	if len(nodes) == 0 {
		return false, nil
	}
	if nodes, err = s.connect(ctx, nodes); err != nil && !allUnreachable(err) {
		return false, fmt.Errorf("%w\nthe file has dropped this host, and it must be cleaned; to remove it as dead, power it off", err)
	} else if err != nil {
		s.options.Log.Warnf("%v\nit is removed as dead, and not cleaned: wipe it before it comes back", err)
	}
	isStranger := func(n config.Node) bool {
		h := s.world.Hosts[n.Name]
		ours := plan.IsDeparting(s.world, h, n.Name)

		if !ours {
			delete(s.world.Hosts, n.Name)
			delete(s.env.Hosts, n.Name)
		}
		return !ours
	}
	nodes = slices.DeleteFunc(nodes, isStranger)
	if toChange {
		// Their helpers are about to go, and these locks with them.
		if _, err := s.occupy(ctx, nodes, false); err != nil {
			return false, err
		}
	}
	if err := s.gatherFacts(ctx, nodes); err != nil {
		return false, err
	}
	// The marker may say what no container did.
	s.departing = slices.DeleteFunc(nodes, isStranger)
	return len(s.departing) > 0, nil
}
