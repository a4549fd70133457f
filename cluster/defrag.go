package cluster

import (
	"context"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/internal/plan"
)

// Defragment shrinks etcd's database, one member at a time, and clears a space alarm. It returns the members' sizes afterwards.
func Defragment(ctx context.Context, c *config.Config, o Options) ([]MemberStatus, error) {
	s, err := openForEtcd(c, o)
	if err != nil {
		return nil, err
	}
	defer s.close(ctx)
	s.mustExist = true
	if ctx, err = s.survey(ctx, true); err != nil {
		return nil, err
	}
	if err := s.observeEtcd(ctx); err != nil {
		return nil, err
	}
	p, err := plan.Defragment(c, s.world)
	if err == nil {
		err = s.apply(ctx, p)
	}
	return membersOf(s.env.Etcd.Members(ctx)), err
}

func (s *session) observeEtcd(ctx context.Context) error {
	if err := s.checkExists(); err != nil {
		return err
	}
	if err := s.useKeys(s.world.State); err != nil {
		return err
	}
	s.world.Etcd = s.env.Etcd.Members(ctx)
	return nil
}
