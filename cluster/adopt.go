package cluster

import (
	"context"
	"errors"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/internal/adopt"
	"github.com/slipway-k8s/slipway/internal/plan"
	"github.com/slipway-k8s/slipway/internal/reconcile"
	"github.com/slipway-k8s/slipway/internal/state"
)

// An Adoption says what to do with a cluster that RKE created. The zero value starts the adoption, or continues it.
type Adoption struct {
	// Finish removes RKE's containers, and the insecure objects that they needed. It cannot be undone.
	Finish bool
	// Rollback starts RKE's containers again on every host, with the newest data.
	Rollback bool
	// AddOns, among [AdoptableAddOns], are replaced with Slipway's. The adoption must be finished.
	AddOns []string
	// Ignore lists the topics, among [IgnorableTopics], whose blockers do not stop the adoption.
	Ignore []string
	// Check changes nothing. It returns the report, or the plan once the adoption has begun.
	Check bool
	// Problems are those of the [config.InvalidError] that came with the configuration.
	// With any, nothing is changed, and the report lists them among the cluster's other blockers.
	Problems config.Problems
	// Terraform is the address that [ImportTerraform] has returned. With it, the adoption needs a yes.
	Terraform string
}

// AdoptableAddOns are the names that [Adoption.AddOns] takes.
func AdoptableAddOns() []string { return adopt.AddOnNames() }

// IgnorableTopics are the names that [Adoption.Ignore] takes.
func IgnorableTopics() []string { return adopt.Topics() }

// Adopted is what [Adopt] found and did.
type Adopted struct {
	// Report is nil if an earlier run had begun the adoption.
	Report *AdoptionReport `json:"report"`
	Plan   Plan            `json:"plan"`
	// Finished is set if the adoption can no longer be rolled back.
	Finished bool `json:"finished"`
}

// An AdoptionReport says what taking a cluster over would mean. It holds no secret.
type AdoptionReport struct {
	// Source is where RKE's state was read.
	Source  string   `json:"source"`
	Kept    []string `json:"kept"`
	Changes []string `json:"changes"`
	// Down lists the workloads that will have no ready pod, each with about how long, and why.
	Down     []string  `json:"down"`
	Blockers []Blocker `json:"blockers"`
	// Upgrades lead a cluster that is too old to a version that can be adopted.
	Upgrades []RKEUpgrade `json:"upgrades,omitempty"`
	// First is what the user must do before the adoption, and Slipway cannot check.
	First string `json:"first,omitempty"`
}

// An RKEUpgrade is one run of `rke up`.
type RKEUpgrade struct {
	RKE               string `json:"rke"`
	KubernetesVersion string `json:"kubernetesVersion"`
	// Before lists what must change before that run.
	Before []string `json:"before"`
}

// A Leftover is something that an adopted cluster still has from RKE.
type Leftover struct {
	What string `json:"what"`
	// Next is the command that replaces it.
	Next string `json:"next"`
}

func leftoversOf(s *state.State) []Leftover {
	var all []Leftover
	for _, left := range adopt.Leftovers(s) {
		all = append(all, Leftover(left))
	}
	return all
}

// A Blocker keeps a cluster from being adopted.
type Blocker struct {
	// Topic is empty if the blocker cannot be ignored.
	Topic   string `json:"topic,omitempty"`
	Problem string `json:"problem"`
	Cure    string `json:"cure"`
	Ignored bool   `json:"ignored,omitempty"`
}

// ErrBlocked comes with a report that has blockers.
var ErrBlocked = adopt.ErrBlocked

// Adopt takes over, in place, a running cluster that RKE made. Called again after an interruption, it continues where
// it stopped. RKE's state file is only ever read.
func Adopt(ctx context.Context, c *config.Config, o Options, a Adoption) (Adopted, error) {
	nothing := Adopted{Plan: describe(nil)}
	// A cluster may have got edge nodes since its adoption was finished.
	onlyAddOns := a.AddOns != nil && !a.Finish
	if c.Hosted != nil || c.Tunnels() && !onlyAddOns {
		return nothing, errors.New("cluster.yml has a hosted control plane or edge nodes, " +
			"which RKE does not support: adopt with the cluster.yml that RKE last used")
	}
	if err := c.CheckBucket(); err != nil && !a.Rollback && a.Problems == nil {
		return nothing, err
	}
	command := adopt.Command{
		Finish: a.Finish, Rollback: a.Rollback, AddOns: a.AddOns, Ignore: a.Ignore,
		Problems: a.Problems, Terraform: a.Terraform,
	}
	var pending []string
	done, err := withRun(ctx, c, o, func(run *reconcile.Run) (reconcile.Adopted, error) {
		done, err := reconcile.Adopt(ctx, run, command, !a.Check)
		pending = run.Session.Deferred
		return done, err
	})
	shown := preview(plan.Plan{Stages: done.Stages, Later: done.Later})
	shown.Pending = pending
	return Adopted{Report: reportOf(done.Report, a), Plan: shown, Finished: done.Finished}, err
}

func reportOf(found *adopt.Report, a Adoption) *AdoptionReport {
	if found == nil {
		return nil
	}
	report := &AdoptionReport{
		Source: found.Source, Kept: orEmpty(found.Kept), Changes: orEmpty(found.Changes), Down: orEmpty(found.Down),
		Blockers: []Blocker{},
	}
	for _, b := range found.Blockers {
		report.Blockers = append(report.Blockers, Blocker{
			Topic: b.Topic, Problem: b.Problem, Cure: b.Fix, Ignored: b.Ignored,
		})
	}
	for _, u := range found.Upgrades {
		report.Upgrades = append(report.Upgrades, RKEUpgrade{u.Release, u.Version, orEmpty(u.Before)})
	}
	if a.Terraform != "" {
		report.First = adopt.TerraformAdvice(a.Terraform)
	}
	return report
}

// orEmpty keeps a list from being null in JSON.
func orEmpty(list []string) []string { return append([]string{}, list...) }
