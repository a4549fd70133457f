package prepare

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/hosts"
	"github.com/slipway-k8s/slipway/internal/observe"
	"github.com/slipway-k8s/slipway/internal/phase"
	"github.com/slipway-k8s/slipway/internal/plan"
	"github.com/slipway-k8s/slipway/internal/state"
)

// A Cluster is what the hosts showed.
type Cluster struct {
	// Hosts are the hosts that were read, by their nodes' names.
	Hosts map[string]*Facts
	// Departing are the nodes that were read, and that are still in the cluster but no longer in cluster.yml.
	Departing []config.Node
	// State is the newest copy of the state. It is nil if there is none.
	State *state.State
	// Current is set if State is known to list every node that the cluster has now.
	Current bool
}

type passwordSource func(user string) ([]byte, error)

// askOnce keeps the answer for each user, and asks one question at a time.
func askOnce(ask passwordSource) passwordSource {
	if ask == nil {
		return nil
	}
	var mu sync.Mutex
	answers := map[string]func() ([]byte, error){}
	return func(user string) ([]byte, error) {
		mu.Lock()
		defer mu.Unlock()
		if answers[user] == nil {
			answers[user] = sync.OnceValues(func() ([]byte, error) { return ask(user) })
		}
		return answers[user]()
	}
}

// survey reads the hosts. With an error, it still returns the hosts that it has read, so that they are checked too.
func survey(ctx context.Context, s *observe.Session, password passwordSource) (Cluster, error) {
	s.Env.Shells = map[string]*hosts.Shell{}
	seen := Cluster{Hosts: map[string]*Facts{}}
	failures := logInAndRead(ctx, s, seen, s.Nodes, password)
	if err := chooseState(ctx, s, &seen); err != nil {
		return seen, errors.Join(failures, err)
	}
	unreachable, refusals := sortFailures(s, failures)
	// As in `up`, only a cluster that exists goes on without a host.
	if refusals != nil || unreachable != nil && !seen.holdsCluster() {
		return seen, errors.Join(unreachable, refusals)
	}
	s.Unreachable = unreachable
	leaveOtherHostsAlone(s, &seen)
	if seen.State != nil && seen.State.Established {
		readDeparting(ctx, s, &seen, password)
	}
	return seen, nil
}

// leaveOtherHostsAlone drops a state whose cluster is on none of the hosts of cluster.yml.
// These hosts may be meant for a restore, while the old hosts still run the original cluster.
func leaveOtherHostsAlone(s *observe.Session, seen *Cluster) {
	if seen.State == nil || seen.holdsCluster() {
		return
	}
	if seen.State.Established && len(observe.RemovedNodes(s.Config, seen.State)) > 0 {
		s.WarnOnce("no host of cluster.yml is in the cluster of the state file, so that cluster's hosts are left alone; " +
			"to open their firewalls to the new hosts, run `slipway prepare` with the old and the new hosts listed")
	}
	seen.State = nil
}

func (c Cluster) holdsCluster() bool {
	for _, facts := range c.Hosts {
		if facts.Marker.ClusterID != "" {
			return true
		}
	}
	return false
}

func logInAndRead(
	ctx context.Context, s *observe.Session, seen Cluster, nodes []config.Node, password passwordSource,
) error {
	if len(nodes) == 0 {
		return nil
	}
	var mu sync.Mutex
	s.Options.Watcher.Stage("Observe", len(nodes))
	what := plan.Description{Action: "read", Subject: "the host as root"}
	return s.OnHosts(nodes, what, func(n config.Node, _ plan.Report) error {
		shell, err := s.Shell(ctx, n)
		if err != nil {
			return err
		}
		if err := shell.BecomeRoot(ctx, password); err != nil {
			return err
		}
		facts, err := readFacts(ctx, shell.Script, s.Config, n, shell.User)
		if err != nil {
			return err
		}
		mu.Lock()
		defer mu.Unlock()
		s.Env.Shells[n.Name], seen.Hosts[n.Name] = shell, facts
		return nil
	})
}

// readAgain reads the hosts that a plan has changed.
func readAgain(ctx context.Context, s *observe.Session, seen Cluster, applied plan.Plan) error {
	changed := map[string]bool{}
	for step := range applied.Steps() {
		changed[step.Describe().Host] = true
	}
	nodes := slices.DeleteFunc(slices.Concat(s.Nodes, seen.Departing), func(n config.Node) bool {
		return !changed[n.Name]
	})
	s.Options.Watcher.Stage("Verify", len(nodes))
	what := plan.Description{Action: "read", Subject: "the host again"}
	return s.OnHosts(nodes, what, func(n config.Node, _ plan.Report) error {
		shell := s.Env.Shells[n.Name]
		facts, err := readFacts(ctx, shell.Script, s.Config, n, shell.User)
		if err == nil {
			*seen.Hosts[n.Name] = *facts
		}
		return err
	})
}

// sortFailures tells the hosts that are down from those that refused. An edge node that is down is only a warning.
func sortFailures(s *observe.Session, failures error) (unreachable, refusals error) {
	var down, others []error
	for _, err := range plan.Flatten(failures) {
		failure, _ := errors.AsType[*plan.Failure](err) // each failure of a host has this type
		isEdge := slices.ContainsFunc(s.Nodes, func(n config.Node) bool { return n.Name == failure.Host && n.Edge })
		switch {
		case !errors.Is(err, hosts.ErrUnreachable):
			others = append(others, err)
		case isEdge:
			s.WarnOnce(failure.Host + " is pending: the edge node cannot be reached, and prepare does not use the tunnel; " +
				"run prepare again when SSH reaches the node's address")
		default:
			down = append(down, err)
		}
	}
	return errors.Join(down...), errors.Join(others...)
}

// chooseState takes the newest of the workstation's state and the cluster's own copies.
func chooseState(ctx context.Context, s *observe.Session, seen *Cluster) error {
	var copies []observe.Copy
	add := func(place string, text []byte) {
		if len(text) == 0 {
			return
		}
		theirs, err := state.Decode(text)
		if err != nil {
			s.WarnOnce(fmt.Sprintf("%s: its copy of the state is not used: %v", place, err))
			return
		}
		copies = append(copies, observe.Copy{Places: []string{place}, State: theirs})
	}
	for _, n := range s.Nodes {
		if facts := seen.Hosts[n.Name]; facts != nil {
			add(n.Name, facts.State)
		}
	}
	if seen.holdsCluster() {
		if err := s.ReadControlPlane(ctx); err != nil {
			s.WarnOnce(fmt.Sprintf("no port is closed, since the cluster's state cannot be read: %v", err))
		}
		add("the host cluster", s.Actual.HostCluster.State)
	}
	newest, err := observe.Newest(s.Actual.State, copies)
	seen.State, seen.Current = cmp.Or(newest, s.Actual.State), len(copies) > 0 || !seen.holdsCluster()
	return err
}

// readDeparting reads the hosts that `up` has yet to remove. Until then, they must accept the new nodes' connections.
func readDeparting(ctx context.Context, s *observe.Session, seen *Cluster, password passwordSource) {
	nodes := observe.RemovedNodes(s.Config, seen.State)
	if len(nodes) > 0 {
		s.WarnOnce("these nodes are in the cluster and not in cluster.yml, so their firewalls are kept open to the " +
			"others until `slipway up` removes them: " + plan.ShortList(phase.Nodes(nodes).Names()))
	}
	if err := logInAndRead(ctx, s, *seen, nodes, password); err != nil {
		s.WarnOnce(fmt.Sprintf("%v\nthis node is no longer in cluster.yml, so the run goes on without it", err))
	}
	for _, n := range nodes {
		facts := seen.Hosts[n.Name]
		if facts != nil && facts.isNode(seen.State.ClusterID, n.Name) {
			seen.Departing = append(seen.Departing, n)
		} else {
			delete(seen.Hosts, n.Name)
		}
	}
}
