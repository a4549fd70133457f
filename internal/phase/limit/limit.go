// Package limit plans a run that changes only some nodes, and says what the other nodes are waiting for.
package limit

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/internal/phase"
	"github.com/slipway-k8s/slipway/internal/phase/component"
	"github.com/slipway-k8s/slipway/internal/phase/files"
	"github.com/slipway-k8s/slipway/internal/phase/node"
	"github.com/slipway-k8s/slipway/internal/phase/static"
	"github.com/slipway-k8s/slipway/internal/plan"
	"github.com/slipway-k8s/slipway/internal/state"
	"github.com/slipway-k8s/slipway/services"
)

// Resolve returns the names of the nodes that some pools, names and addresses stand for. With none, it returns nil.
func Resolve(c *config.Config, words []string) (map[string]bool, error) {
	if len(words) == 0 {
		return nil, nil
	}
	chosen := map[string]bool{}
	for _, word := range words {
		if err := c.CheckUnambiguous(word); err != nil {
			return nil, err
		}
		found := false
		for _, n := range c.Nodes {
			if word != "" && (n.Pool == word || n.IsCalled(word)) {
				chosen[n.Name], found = true, true
			}
		}
		if !found {
			names := append(slices.Sorted(maps.Keys(c.Pools)), phase.Nodes(c.Nodes).Names()...)
			return nil, fmt.Errorf("%q matches no node of %s\nname a pool that has nodes, or a node: %s",
				word, c.Origin(), plan.ShortList(names))
		}
	}
	return chosen, nil
}

// Check refuses a limit for work that needs every node.
func Check(_ *plan.Builder, in phase.Input) error {
	if in.Options.Limit == nil {
		return nil
	}
	if work := clusterWideWork(in); work != "" {
		return errors.New("--limit cannot be used, since " + work + "\nrun `slipway up` without --limit")
	}
	var missing []string
	for _, n := range in.Desired.Nodes {
		if _, inCluster := in.Actual.State.Node(n.Name); !inCluster && !in.Options.Limit[n.Name] {
			missing = append(missing, n.Name)
		}
	}
	if missing != nil {
		return fmt.Errorf("--limit leaves out new nodes: %s\nadd them to --limit, or add them to cluster.yml later",
			plan.ShortList(missing))
	}
	return checkControlPlaneFirst(in)
}

func clusterWideWork(in phase.Input) string {
	s, members := in.State, in.Members
	switch {
	case !in.Actual.Established():
		return "the cluster is new"
	case in.Actual.API == nil:
		return "the API does not answer"
	case s.Restored || s.Rehearsal:
		return "a restore is not finished"
	case s.Adopted() && s.Adoption.Phase != state.Finished:
		return "the adoption is not finished"
	case s.Rotations.CA.Phase != "", s.Rotations.Tokens.Phase != "", s.Rotations.Encryption.Phase != "":
		return "keys are being rotated"
	case in.Actual.API.Canal != nil && len(in.Actual.API.Canal.Objects) > 0:
		return "the cluster is moving from Canal to Flannel"
	case len(s.LeavingNodes()) > 0:
		return "the node " + s.LeavingNodes()[0].Name + " is being removed"
	case len(members.Dead)+len(members.Joining)+len(members.Departing) > 0:
		return "etcd's members change"
	}
	for _, n := range s.Nodes {
		was, inCluster := in.Actual.State.Node(n.Name)
		if !inCluster {
			was.Roles = []config.Role{config.Worker}
		}
		if !slices.Equal(was.Roles, n.Roles) {
			return "the node " + n.Name + " gets other roles"
		}
	}
	return ""
}

// checkControlPlaneFirst keeps a kubelet from getting ahead of an API server, and etcd's members from running
// different versions for longer than one run.
func checkControlPlaneFirst(in phase.Input) error {
	var behind []string
	for _, n := range in.Desired.Nodes {
		upgrades := getsNewImage(in, n.Name, services.Etcd) || getsNewImage(in, n.Name, services.APIServer)
		if upgrades && !in.Options.Limit[n.Name] {
			behind = append(behind, n.Name)
		}
	}
	if behind == nil {
		return nil
	}
	return fmt.Errorf("etcd and the control plane are upgraded first, and all in one run\nadd %s to --limit",
		strings.Join(behind, ","))
}

func getsNewImage(in phase.Input, host, name string) bool {
	c, runs := in.Desired.Component(host, name)
	if !runs {
		return false
	}
	if in.Host(host) == nil {
		return in.Desired.Upgrading()
	}
	return component.Compare(in, host, c).ChangesImage()
}

// EndWith ends a limited run with these phases, which other runs have later. The add-ons wait for a run with no limit.
func EndWith(last ...phase.Func) phase.Func {
	return func(b *plan.Builder, in phase.Input) error {
		if in.Options.Limit == nil {
			return nil
		}
		return phase.Sequence(phase.Sequence(last...), finish)(b, in)
	}
}

func finish(b *plan.Builder, in phase.Input) error {
	b.Stop()
	b.Add("Labels and taints", node.LabelUpdates(in)...)
	var waiting []string
	for _, n := range in.Online {
		if !in.Options.Limit[n.Name] && Pending(in, n) != nil {
			waiting = append(waiting, n.Name)
		}
	}
	if waiting != nil {
		b.Warn("because of --limit, these nodes keep their old settings: " + plan.ShortList(waiting))
	}
	if err := component.AwaitAPIOnEveryHost(b, in); err != nil {
		return err
	}
	in.Online = in.Chosen()
	return node.AwaitCluster("Wait for the nodes")(b, in)
}

// Pending names what `up` would change on an online node: its components, "files", "static pods", and
// "labels and taints".
func Pending(in phase.Input, n config.Node) []string {
	var pending []string
	staleFiles := files.Stale(in, n.Name) != nil
	for _, c := range in.Desired.Components[n.Name] {
		change := component.Compare(in, n.Name, c)
		if _, reloads := change.Step.(component.Reload); reloads || change.Deploys {
			pending = append(pending, c.Spec.Name)
		}
		staleFiles = staleFiles || len(change.Files) > 0
	}
	if staleFiles {
		pending = append(pending, "files")
	}
	if static.Pending(in, n.Name) {
		pending = append(pending, "static pods")
	}
	if in.Actual.API.Node(n.Name) == nil || in.Desired.Constraints.KeepNodeLabels {
		return pending
	}
	if update, needed := node.LabelUpdate(in, n); needed && !update.OnlyRecords {
		pending = append(pending, "labels and taints")
	}
	return pending
}
