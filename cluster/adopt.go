package cluster

import (
	"context"
	"errors"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/internal/adopt"
	"github.com/slipway-k8s/slipway/internal/plan"
	"github.com/slipway-k8s/slipway/internal/reconcile"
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
	Source   string    `json:"source"`
	Kept     []string  `json:"kept"`
	Changes  []string  `json:"changes"`
	Blockers []Blocker `json:"blockers"`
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
	if c.Tunnels() {
		return nothing, errors.New("cluster.yml has a hosted control plane or edge nodes, " +
			"which RKE does not support: adopt with the cluster.yml that RKE last used")
	}
	if err := c.CheckBucket(); err != nil && !a.Rollback {
		return nothing, err
	}
	command := adopt.Command{Finish: a.Finish, Rollback: a.Rollback, AddOns: a.AddOns, Ignore: a.Ignore}
	done, err := withRun(ctx, c, o, func(run *reconcile.Run) (reconcile.Adopted, error) {
		return reconcile.Adopt(ctx, run, command, !a.Check)
	})
	shown := preview(plan.Plan{Stages: done.Stages, Later: done.Later})
	return Adopted{Report: reportOf(done.Report), Plan: shown, Finished: done.Finished}, err
}

func reportOf(found *adopt.Report) *AdoptionReport {
	if found == nil {
		return nil
	}
	report := &AdoptionReport{Source: found.Source, Kept: found.Kept, Changes: found.Changes, Blockers: []Blocker{}}
	for _, b := range found.Blockers {
		report.Blockers = append(report.Blockers, Blocker{
			Topic: b.Topic, Problem: b.Problem, Cure: b.Fix, Ignored: b.Ignored,
		})
	}
	return report
}
