package observe

import (
	"cmp"
	"context"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/hosts"
)

// Shell logs in to a node's host, which need not have Docker.
func (s *Session) Shell(ctx context.Context, n config.Node) (*hosts.Shell, error) {
	if s.Config.Local() {
		return hosts.LocalShell(), nil
	}
	n.Bastion = cmp.Or(n.Bastion, s.Config.Bastion)
	if err := s.Config.CheckReferences(config.ForSSH); err != nil {
		return nil, err
	}
	target, err := sshTarget(s, n.Address, n.Login)
	if err != nil {
		return nil, err
	}
	return s.dialer.Shell(ctx, *target)
}
