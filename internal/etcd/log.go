package etcd

import (
	"context"
	"errors"
	"fmt"
	"slices"

	clientv3 "go.etcd.io/etcd/client/v3"
	"golang.org/x/sync/errgroup"
)

// Pad adds entries that change nothing to etcd's log, and returns once every healthy voter has applied them.
func (c *Client) Pad(ctx context.Context, entries int) error {
	const noKey, atOnce = "/slipway/no-such-key", 256
	voters := slices.DeleteFunc(c.Members(ctx), func(m Member) bool { return !m.votes() })
	if len(voters) == 0 {
		return errors.New("no member of etcd is healthy")
	}
	err := c.on(ctx, voters[0].Host, copyTimeout, func(ctx context.Context, client *clientv3.Client) error {
		g, gctx := errgroup.WithContext(ctx)
		g.SetLimit(atOnce)
		for i := 0; i < entries && gctx.Err() == nil; i++ {
			g.Go(func() error {
				ctx, cancel := context.WithTimeout(gctx, requestTimeout)
				defer cancel()
				// It makes no revision, and a full etcd takes it too.
				_, err := client.Delete(ctx, noKey)
				return err
			})
		}
		return errors.Join(g.Wait(), ctx.Err())
	})
	if err != nil {
		return fmt.Errorf("write to etcd's log: %w", err)
	}
	for _, m := range voters {
		// A member answers a read only when it has applied all that came before.
		err := c.on(ctx, m.Host, changeTimeout, func(ctx context.Context, client *clientv3.Client) error {
			_, err := client.Get(ctx, noKey)
			return err
		})
		if err != nil {
			return fmt.Errorf("wait for %s to catch up: %w", m, err)
		}
	}
	return nil
}
