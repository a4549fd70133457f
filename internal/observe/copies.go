package observe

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
	"github.com/slipway-k8s/slipway/internal/phase"
	"github.com/slipway-k8s/slipway/internal/plan"
	"github.com/slipway-k8s/slipway/internal/state"
	"github.com/slipway-k8s/slipway/services"
)

const hostCluster = "the host cluster"

// A Copy is one version of the state, with the places that have it.
type Copy struct {
	Places []string
	State  *state.State
}

// StateCopies reads the good copies of the state, other than those equal to a known state.
// It warns of a damaged copy, which a plan then writes again.
func StateCopies(ctx context.Context, s *Session, known *state.State) ([]Copy, error) {
	places := map[string][]string{} // by the hash of their copy
	if stored := s.Actual.HostCluster.State; stored != nil {
		places[docker.Sum(string(stored))] = []string{hostCluster}
	}
	for _, name := range slices.Sorted(maps.Keys(s.Actual.Hosts)) {
		if facts := s.Actual.Hosts[name].Facts; facts != nil && facts.Files[services.StatePath] != "" {
			sum, _, _ := strings.Cut(facts.Files[services.StatePath], " ")
			places[sum] = append(places[sum], name)
		}
	}
	if known != nil {
		delete(places, docker.Sum(known.Encode()))
	}
	var copies []Copy
	for _, group := range slices.SortedFunc(maps.Values(places), slices.Compare) {
		text, err := readCopy(ctx, s, group[0])
		if err != nil {
			return nil, fmt.Errorf("%s: %w", group[0], err)
		}
		theirs, err := state.Decode(text)
		switch _, newer := errors.AsType[*state.NewerError](err); {
		case newer:
			return nil, fmt.Errorf("%s: cannot use its copy of the state: %w", plan.ShortList(group), err)
		case err != nil:
			s.WarnOnce(fmt.Sprintf("%s: its copy of the state is not used, and `slipway up` repairs it: %v",
				plan.ShortList(group), err))
		default:
			copies = append(copies, Copy{Places: group, State: theirs})
		}
	}
	return copies, nil
}

func readCopy(ctx context.Context, s *Session, place string) ([]byte, error) {
	if place == hostCluster {
		return s.Actual.HostCluster.State, nil
	}
	var text bytes.Buffer
	err := s.Env.Hosts[place].Docker.Download(ctx, services.StatePath, &text)
	return text.Bytes(), err
}

// chooseState takes the hosts' state if the workstation's is lost or behind. A step of the plan saves it.
func chooseState(ctx context.Context, s *Session, local *state.State) error {
	copies, err := StateCopies(ctx, s, local)
	if err != nil {
		return err
	}
	newest, err := Newest(local, copies)
	if err != nil {
		return err
	}
	s.Actual.State = newest
	if newest == local {
		return nil
	}
	s.Actual.Unsaved = "recovered from the hosts"
	if s.recovered {
		return nil
	}
	s.recovered = true
	stateFile, file := s.Env.Files.State, s.Config.Path()
	if local == nil {
		s.Options.Log.Warnf("there is no %s, so the hosts' copy of the state is used", stateFile)
		s.Notes = append(s.Notes, "There is no state here to show that "+file+" is current. "+
			"If the file is older than the cluster, this plan undoes someone's work.")
		return nil
	}
	s.Options.Log.Warnf("%s is stale: someone has run Slipway since, so the hosts' newer state is used; "+
		"check that cluster.yml is up to date too", stateFile)
	s.Notes = append(s.Notes, "Your files are older than the cluster: someone has run Slipway since. "+
		"This plan may undo their work, so update "+file+" first.")
	return nil
}

// Newest chooses between the workstation's state, which may be nil, and the other copies.
// It refuses two copies that differ at the highest serial, since nothing says which one is right.
func Newest(local *state.State, copies []Copy) (*state.State, error) {
	if local != nil {
		copies = append([]Copy{{[]string{"this workstation"}, local}}, copies...)
	}
	if len(copies) == 0 {
		return nil, nil
	}
	for _, other := range copies {
		if id := copies[0].State.ClusterID; other.State.ClusterID != id {
			return nil, fmt.Errorf("the hosts hold the cluster %s, and not only %s\n"+
				"check the nodes' addresses, and that the state file belongs to this cluster",
				other.State.ClusterID, id)
		}
	}
	newest := slices.MaxFunc(copies, func(a, b Copy) int { return cmp.Compare(a.State.Serial, b.State.Serial) })
	for _, other := range copies {
		if other.State.Serial < newest.State.Serial || other.State.Equal(newest.State) {
			continue
		}
		fix := "delete the wrong copy, which on a host is " + services.StatePath
		if newest.State == local {
			fix += "; or fetch the hosts' copy with `slipway util get-state-file`"
		}
		return nil, fmt.Errorf("the state on %s differs from the one on %s, and neither is newer, "+
			"so one copy is damaged, or two runs overlapped\n%s", plan.ShortList(newest.Places), plan.ShortList(other.Places), fix)
	}
	return newest.State, nil
}

// checkStaleFile refuses a cluster.yml that lacks nodes which someone else has added.
// If the state is stale, cluster.yml is likely to be stale too.
func checkStaleFile(c *config.Config, local, newest *state.State) error {
	if newest == local {
		return nil
	}
	listed := phase.Nodes(c.Nodes).Names()
	var unknown []string
	for _, n := range newest.Nodes {
		_, known := local.Node(n.Name)
		if !known && !n.Leaving && !slices.Contains(listed, n.Name) {
			unknown = append(unknown, n.Name)
		}
	}
	if unknown == nil {
		return nil
	}
	return fmt.Errorf("the cluster has nodes that neither cluster.yml nor this state knows, "+
		"and that would be removed: %s\n"+
		"add any --overlay that is missing, or update cluster.yml (`slipway config fetch` prints the last applied one)\n"+
		"to remove those nodes, save a plan with `slipway plan --out FILE`, "+
		"or run `slipway util get-state-file` first", plan.ShortList(unknown))
}
