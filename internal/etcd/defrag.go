package etcd

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
)

const defragTimeout = 15 * time.Minute

func spaceAlarms(ctx context.Context, client *clientv3.Client) ([]*etcdserverpb.AlarmMember, error) {
	listed, err := client.AlarmList(ctx)
	if err != nil {
		return nil, fmt.Errorf("list etcd's alarms: %w", err)
	}
	return slices.DeleteFunc(listed.Alarms, func(a *etcdserverpb.AlarmMember) bool {
		return a.Alarm != etcdserverpb.AlarmType_NOSPACE
	}), nil
}

// Defragment gives a member's free pages back to the disk. The member answers no request meanwhile.
func (c *Client) Defragment(ctx context.Context, host string) error {
	return c.on(ctx, host, defragTimeout, func(ctx context.Context, client *clientv3.Client) error {
		alarms, err := spaceAlarms(ctx, client)
		if err == nil && len(alarms) > 0 {
			// The API servers compact by way of a write, which a full etcd refuses.
			var now *clientv3.GetResponse
			if now, err = client.Get(ctx, "/", clientv3.WithCountOnly()); err == nil {
				_, err = client.Compact(ctx, now.Header.Revision, clientv3.WithCompactPhysical())
			}
		}
		if err == nil || errors.Is(err, rpctypes.ErrCompacted) {
			_, err = client.Defragment(ctx, endpoint)
		}
		return err
	})
}

// ClearSpaceAlarms lets a full etcd take writes again, and checks that it does.
func (c *Client) ClearSpaceAlarms(ctx context.Context, host string) error {
	err := c.on(ctx, host, changeTimeout, func(ctx context.Context, client *clientv3.Client) error {
		alarms, err := spaceAlarms(ctx, client)
		for _, alarm := range alarms {
			if _, err := client.AlarmDisarm(ctx, (*clientv3.AlarmMember)(alarm)); err != nil {
				return err
			}
		}
		if err == nil {
			// A lease counts against the quota like a key, and expires by itself.
			_, err = client.Grant(ctx, 1)
		}
		return err
	})
	if errors.Is(err, rpctypes.ErrNoSpace) {
		return fmt.Errorf("%w\netcd is still full: raise quota-backend-bytes in services.etcd.extra_args, "+
			"run `slipway up`, and then run this command again", err)
	}
	return err
}
