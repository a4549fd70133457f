package onhosts

import (
	"context"
	_ "embed"
	"fmt"

	"github.com/slipway-k8s/slipway/docker"
	"github.com/slipway-k8s/slipway/internal/phase/component"
	"github.com/slipway-k8s/slipway/internal/phase/member"
	"github.com/slipway-k8s/slipway/internal/plan"
	"github.com/slipway-k8s/slipway/services"
)

// JoinMember makes a host a member of etcd: a learner first, and a voter once it has caught up.
type JoinMember struct {
	Host          string
	Component     services.Component
	Name, PeerURL string
	Folders       services.Folders
	Reason        string
}

// Describe implements [plan.Step].
func (s JoinMember) Describe() plan.Description {
	return plan.Description{
		Host: s.Host, Action: "join", Subject: services.Etcd, Reason: s.Reason, Effect: plan.Add,
		Gate: component.DescribeGate(s.Component),
	}
}

// Run implements [plan.Step].
// It first undoes any earlier attempt, which is safe because a learner's data is only a copy.
func (s JoinMember) Run(ctx context.Context, env *plan.Env, report plan.Report) error {
	engine := env.Hosts[s.Host].Docker
	report(0, 0, "adding it as a learner")
	if err := env.Etcd.Remove(ctx, s.PeerURL); err != nil {
		return err
	}
	if err := engine.StopAndRemove(ctx, services.Etcd); err != nil {
		return err
	}
	if err := setDataAside(ctx, engine, s.Folders, ""); err != nil {
		return err
	}
	if err := env.Etcd.AddLearner(ctx, s.PeerURL); err != nil {
		return err
	}
	c := s.Component
	c.Spec.FirstStart = []string{
		"--initial-cluster=" + member.InitialCluster(ctx, env.Etcd, s.Name, s.PeerURL),
		"--initial-cluster-state=existing",
	}
	promote := func(ctx context.Context) error { return env.Etcd.Promote(ctx, s.PeerURL) }
	return component.Deploy{Host: s.Host, Component: c, BeforeProbe: promote}.Run(ctx, env, report)
}

//go:embed scripts/set-data-aside.sh
var setDataAsideScript string

// setDataAside keeps a member's data under another name, and puts any restored data in its place.
func setDataAside(ctx context.Context, engine *docker.Engine, f services.Folders, restored string) error {
	if _, err := engine.Script(ctx, setDataAsideScript, f.Etcd, f.EtcdWAL, restored); err != nil {
		return fmt.Errorf("move etcd's data aside: %w", err)
	}
	return nil
}
