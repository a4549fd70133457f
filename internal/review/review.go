// Package review explains a plan to the person who approves it: what changes from what to what, and who will notice.
// It also saves a plan, and says later whether the plan is still the same.
package review

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/aymanbagabas/go-udiff"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/docker"
	"github.com/slipway-k8s/slipway/internal/phase"
	"github.com/slipway-k8s/slipway/internal/plan"
	"github.com/slipway-k8s/slipway/internal/redact"
	"github.com/slipway-k8s/slipway/pki"
)

// A Review is what a plan changes. It holds no secret.
type Review struct {
	Changes []Change
	Totals  Totals
	// Impact is nil for a new cluster.
	Impact *Impact
	// Seal identifies the plan.
	Seal Seal
	// Incomplete says why the plan must not be saved. It is nil if the plan shows all that it could.
	Incomplete error
}

// A Change is one thing that a run adds, changes, restarts or destroys, on all the hosts where it is the same.
type Change struct {
	Effect  plan.Effect `json:"effect"`
	Subject string      `json:"subject"`
	// Hosts is empty for an object in the cluster.
	Hosts []string `json:"hosts,omitempty"`
	// Diff has the lines of a unified diff, without the names of the files.
	Diff string `json:"diff,omitempty"`
	// Note says why the diff lacks something.
	Note string `json:"note,omitempty"`
}

// Totals count the changes. A change counts once for each of its hosts.
type Totals struct {
	Add     int `json:"add"`
	Change  int `json:"change"`
	Restart int `json:"restart"`
	Destroy int `json:"destroy"`
}

func (t Totals) String() string {
	return fmt.Sprintf("%d to add, %d to change, %d to restart, %d to destroy", t.Add, t.Change, t.Restart, t.Destroy)
}

// An item is a change on one host.
type item struct {
	effect              plan.Effect
	host                string
	subject, diff, note string
	// exact is all that the change depends on, secrets included, but no key that the plan has made.
	exact string
}

// A reviewer turns steps into items.
type reviewer struct {
	in     phase.Input
	before Before
	masker *redact.Masker
	// fileDiffs has the diff of each change to a file, since most hosts have the same.
	fileDiffs map[fileChange]item
	// userObjects has the keys of the objects that come from the user's manifests.
	userObjects map[string]bool
}

// Of reviews a plan, for which the user may have supplied certificates. It uses no client.
func Of(ctx context.Context, in phase.Input, p plan.Plan, before Before, supplied pki.Folder) (*Review, error) {
	r := &reviewer{in: in, before: before, masker: redact.New(in.Config.Secrets()), fileDiffs: map[fileChange]item{}}
	items, itemsErr := r.items(ctx, p)
	inputs, inputsErr := r.inputs(ctx, supplied)
	err := errors.Join(itemsErr, inputsErr)
	if err != nil {
		return nil, fmt.Errorf("describe the plan's changes: %w", err)
	}
	review := &Review{Changes: grouped(items), Totals: totals(items)}
	if in.Actual.Established() {
		review.Impact = impactOf(in, p, items)
	}
	if unread := in.Online.Where(func(n config.Node) bool { return in.Host(n.Name).Unread() }); unread != nil {
		review.Incomplete = fmt.Errorf("the plan cannot show the changes on %s, where the helper container is not "+
			"running\nrun `docker start %s` there, and plan again", plan.ShortList(unread.Names()), docker.HelperName)
	}
	review.Seal, err = sealOf(in, p, items, inputs, review.Impact)
	return review, err
}

func grouped(items []item) []Change {
	changes := []Change{}
	places := map[item]int{}
	for _, one := range items {
		key := item{effect: one.effect, subject: one.subject, diff: one.diff, note: one.note}
		if _, known := places[key]; !known {
			places[key] = len(changes)
			changes = append(changes, Change{Effect: one.effect, Subject: one.subject, Diff: one.diff, Note: one.note})
		}
		if one.host != "" {
			changes[places[key]].Hosts = append(changes[places[key]].Hosts, one.host)
		}
	}
	for _, c := range changes {
		slices.Sort(c.Hosts)
	}
	return changes
}

func totals(items []item) Totals {
	counts := map[plan.Effect]int{}
	for _, one := range items {
		counts[one.effect]++
	}
	return Totals{counts[plan.Add], counts[plan.Change], counts[plan.Restart], counts[plan.Destroy]}
}

// diff compares two masked texts.
func (r *reviewer) diff(before, after string) string {
	const header = "--- old\n+++ new\n"
	unified := udiff.Unified("old", "new", before, after)
	if unified == "" {
		return ""
	}
	return r.masker.Finish(before, unified[len(header):])
}
