// Package member plans what concerns etcd's members wherever they run: removals, versions, alarms and defragmenting.
package member

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/slipway-k8s/slipway/internal/etcd"
	"github.com/slipway-k8s/slipway/internal/poll"
)

// healthTimeout is how long a member that has just been restarted gets to be healthy again.
const healthTimeout = 10 * time.Second

// A Lister reads etcd's members. The list is nil if no member answers.
type Lister interface {
	Members(context.Context) etcd.Members
}

// A Leader can also move etcd's leadership away from a host.
type Leader interface {
	Lister
	HandOver(ctx context.Context, host string) error
}

// InitialCluster is the --initial-cluster of a member that joins. It must be the list that the other members have.
func InitialCluster(ctx context.Context, cluster Lister, name, peerURL string) string {
	peers := []string{name + "=" + peerURL}
	for _, m := range cluster.Members(ctx).Without(peerURL) {
		peers = append(peers, fmt.Sprintf("%x=%s", m.ID, m.PeerURL))
	}
	return strings.Join(peers, ",")
}

// AwaitRemoved waits until the other members have a quorum without this one. Only then may its data be deleted.
func AwaitRemoved(ctx context.Context, cluster Lister, peerURL string) error {
	return poll.Until(ctx, healthTimeout, func(ctx context.Context) error {
		members := cluster.Members(ctx)
		if _, listed := members.Find(peerURL); listed || !members.Quorum() {
			return poll.NotYet(errors.New("the member's data is kept, since etcd has no quorum or still " +
				"lists the member"))
		}
		return nil
	})
}

// PrepareToStop returns once etcd can do without a host's member.
func PrepareToStop(ctx context.Context, cluster Leader, host string) error {
	if err := AwaitAllHealthy(ctx, cluster); err != nil {
		return err
	}
	return cluster.HandOver(ctx, host)
}

// AwaitAllHealthy waits a short time for every member to be healthy.
func AwaitAllHealthy(ctx context.Context, cluster Lister) error {
	return poll.Until(ctx, healthTimeout, func(ctx context.Context) error {
		members := cluster.Members(ctx)
		if members == nil || members.Dead() != nil {
			return poll.NotYet(fmt.Errorf("it is not safe to stop an etcd member while other members are down: %v\n"+
				"repair or remove those members first", members.Dead()))
		}
		return nil
	})
}
