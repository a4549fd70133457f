package cluster

import (
	"context"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/internal/observe"
	"github.com/slipway-k8s/slipway/internal/phase/member"
	"github.com/slipway-k8s/slipway/internal/reconcile"
)

// Defragment shrinks etcd's database, one member at a time, and clears a space alarm. It returns the members' sizes
// afterwards.
func Defragment(ctx context.Context, c *config.Config, o Options) ([]MemberStatus, error) {
	return withEtcdHosts(ctx, c, o, func(run *reconcile.Run) ([]MemberStatus, error) {
		s := run.Session
		ctx, err := observe.Survey(ctx, s, observe.Request{Lock: true, MustExist: true})
		if err == nil {
			err = s.UseKeys(s.Actual.State)
		}
		if err != nil {
			return nil, err
		}
		p, err := member.PlanDefragment(s.Env.Etcd.Members(ctx), s.Kind.EtcdFolder())
		if err == nil {
			err = run.Apply(ctx, p)
		}
		return membersOf(s.Env.Etcd.Members(ctx)), err
	})
}
