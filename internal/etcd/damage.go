package etcd

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"sync"
	"time"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
	clientv3 "go.etcd.io/etcd/client/v3"
)

const hashTimeout = 2 * time.Minute

// A digest is a member's hash of its data at some revision.
// Two digests can be compared only if they have the same compacted revision.
type digest struct {
	compacted int64
	hash      uint32
}

// Compare returns the members with Diverged set. A member that cannot give its hash now is not marked.
func (c *Client) Compare(ctx context.Context, members Members) Members {
	voters := slices.DeleteFunc(slices.Clone(members), func(m Member) bool { return !m.votes() })
	if len(voters) < 2 {
		return members
	}
	// Every voter has reached the revision that the slowest of them had a moment ago.
	revision := slices.MinFunc(voters, func(a, b Member) int { return cmp.Compare(a.Revision, b.Revision) }).Revision
	digests := map[uint64]digest{}
	var mu sync.Mutex
	var asking sync.WaitGroup
	for _, m := range voters {
		asking.Go(func() {
			_ = c.on(ctx, m.Host, hashTimeout, func(ctx context.Context, client *clientv3.Client) error {
				maintenance := clientv3.RetryMaintenanceClient(client, client.ActiveConnection())
				answer, err := maintenance.HashKV(ctx, &etcdserverpb.HashKVRequest{Revision: revision})
				if err == nil {
					mu.Lock()
					defer mu.Unlock()
					digests[m.ID] = digest{answer.CompactRevision, answer.Hash}
				}
				return err
			})
		})
	}
	asking.Wait()
	return markDiverged(members, digests)
}

func markDiverged(members Members, digests map[uint64]digest) Members {
	members = slices.Clone(members)
	for i, m := range members {
		own, known := digests[m.ID]
		agree, disagree := 0, 0
		for _, other := range digests {
			if other == own {
				agree++
			} else if other.compacted == own.compacted {
				disagree++
			}
		}
		members[i].Compared, members[i].Diverged = known, known && agree <= disagree
	}
	return members
}

// ClearCorruptionAlarm disarms the corruption alarm, if every voter is confirmed to have the same data.
func (c *Client) ClearCorruptionAlarm(ctx context.Context) error {
	return c.change(ctx, "", func(ctx context.Context, client *clientv3.Client, members Members) error {
		for _, m := range c.Compare(ctx, members) {
			unconfirmed := len(members) > 1 && m.votes() && !m.Compared
			if m.Diverged || unconfirmed {
				return fmt.Errorf("the corruption alarm stays on: "+
					"cannot confirm that %s has the same data as the other members", m)
			}
		}
		listed, err := client.AlarmList(ctx)
		if err != nil {
			return err
		}
		for _, alarm := range listed.Alarms {
			if alarm.Alarm != etcdserverpb.AlarmType_CORRUPT {
				continue
			}
			if _, err := client.AlarmDisarm(ctx, (*clientv3.AlarmMember)(alarm)); err != nil {
				return err
			}
		}
		return nil
	})
}

// ErrDamaged is in the error of a member that did not start because of its own data.
var ErrDamaged = errors.New("this member's data is damaged")

// DamageIn returns the words with which a member's log says that its data cannot be used.
// It is empty if the log reports no damage.
func DamageIn(log string) string {
	return regexp.MustCompile(`invalid database|checksum error|crc mismatch|file size too small|` +
		`failed to recover v3 backend|freepages: failed|invalid page type|invalid freelist page|Page expected to be|` +
		`found data inconsistency|tocommit\(\d+\) is out of range|failed to unmarshal mvccpb`).FindString(log)
}
