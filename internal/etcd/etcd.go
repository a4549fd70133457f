// Package etcd talks to the members of etcd, each through its own host's SSH connection.
package etcd

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"slices"
	"strings"
	"sync"
	"time"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
	"golang.org/x/sync/errgroup"

	"github.com/slipway-k8s/slipway/internal/poll"
)

const (
	endpoint       = "https://127.0.0.1:2379"
	statusTimeout  = 3 * time.Second
	requestTimeout = 15 * time.Second
	changeTimeout  = time.Minute
	copyTimeout    = time.Hour
)

// A Dial opens a connection to the member on one host.
type Dial func(context.Context) (net.Conn, error)

// A Client reaches the members on the given hosts.
type Client struct {
	TLS   *tls.Config
	Hosts map[string]Dial
	kept  *keptConnections // nil unless requests share their connections
}

// A Member is an entry in etcd's member list.
type Member struct {
	ID      uint64
	Name    string // empty until it has started
	PeerURL string
	Learner bool
	// The other fields are set only if the member answered.
	Host    string
	Healthy bool // it has a leader
	Leader  bool
	Version string
	Size    int64
	Full    bool // it has raised the space alarm
	// Alarmed is set if it knows of a corruption alarm, for whichever member. etcd serves nothing while there is one.
	Alarmed bool
	// [Client.Compare] sets Compared if the member's hash is known, and Diverged if it differs from most members' hash.
	Compared, Diverged bool
	// Revision is how far its data has come.
	Revision int64
}

// votes reports whether the member counts towards a quorum now.
func (m Member) votes() bool { return m.Healthy && !m.Learner }

func (m Member) String() string {
	if m.Name == "" {
		return m.PeerURL
	}
	return m.Name
}

// Members is etcd's membership at one moment. It is empty if no member answered.
type Members []Member

// Find returns the member at a peer URL.
func (ms Members) Find(peerURL string) (Member, bool) {
	if i := slices.IndexFunc(ms, func(m Member) bool { return m.PeerURL == peerURL }); i >= 0 {
		return ms[i], true
	}
	return Member{}, false
}

// Without leaves out the member at a peer URL.
func (ms Members) Without(peerURL string) Members {
	return slices.DeleteFunc(slices.Clone(ms), func(m Member) bool { return m.PeerURL == peerURL })
}

// Dead names the voters that are not healthy.
func (ms Members) Dead() []string {
	var dead []string
	for _, m := range ms {
		if !m.Learner && !m.Healthy {
			dead = append(dead, m.String())
		}
	}
	return dead
}

// Quorum reports whether most voters are healthy.
func (ms Members) Quorum() bool {
	voters := len(slices.DeleteFunc(slices.Clone(ms), func(m Member) bool { return m.Learner }))
	return 2*(voters-len(ms.Dead())) > voters
}

type view struct {
	host   string
	status *clientv3.StatusResponse
	list   *clientv3.MemberListResponse
	err    error
}

// read asks for the status and the list at once. A learner gives its status, and no list.
func (v *view) read(ctx context.Context, client *clientv3.Client) error {
	listing, stopListing := context.WithCancel(ctx)
	defer stopListing()
	var list *clientv3.MemberListResponse
	var listed errgroup.Group
	listed.Go(func() (err error) {
		list, err = client.MemberList(listing, clientv3.WithSerializable())
		return err
	})
	maintenance := clientv3.RetryMaintenanceClient(client, client.ActiveConnection())
	status, err := maintenance.Status(ctx, &etcdserverpb.StatusRequest{})
	v.status = (*clientv3.StatusResponse)(status)
	if err != nil || status.IsLearner {
		return err
	}
	err = listed.Wait()
	v.list = list
	return err
}

func (v view) hasLeader() bool { return v.status.Leader != 0 }

// Members returns the members that [Client.Status] finds.
func (c *Client) Members(ctx context.Context) Members { return c.Status(ctx).Members }

// A Status is what the hosts' members say.
type Status struct {
	// Members is nil if no member answered, or if there are several Clusters: trusting one could destroy another's
	// data.
	Members Members
	// Clusters lists the hosts of each cluster that has a leader.
	Clusters [][]string
	// Failures has the error of each host that did not answer.
	Failures map[string]error
}

// Status asks every host, and believes the member with a leader that is furthest ahead.
func (c *Client) Status(ctx context.Context) Status {
	views := c.ask(ctx)
	status := Status{Failures: map[string]error{}}
	var ids []uint64
	for _, v := range views {
		if v.err != nil {
			status.Failures[v.host] = v.err
		}
		if v.status == nil || !v.hasLeader() {
			continue
		}
		if id := v.status.Header.ClusterId; !slices.Contains(ids, id) {
			ids, status.Clusters = append(ids, id), append(status.Clusters, nil)
		}
		i := slices.Index(ids, v.status.Header.ClusterId)
		status.Clusters[i] = append(status.Clusters[i], v.host)
	}
	if len(status.Clusters) < 2 {
		status.Members = membersOf(views)
	}
	return status
}

func (c *Client) ask(ctx context.Context) []view {
	hosts := slices.Sorted(maps.Keys(c.Hosts))
	views := make([]view, len(hosts))
	var asking sync.WaitGroup
	for i, host := range hosts {
		asking.Go(func() {
			// A member that does not answer is simply not healthy.
			v := &views[i]
			v.host = host
			v.err = c.on(ctx, host, statusTimeout, func(ctx context.Context, client *clientv3.Client) error {
				return v.read(ctx, client)
			})
		})
	}
	asking.Wait()
	return views
}

func hasAlarm(status *clientv3.StatusResponse, alarm etcdserverpb.AlarmType) bool {
	return slices.ContainsFunc(status.Errors, func(text string) bool { return strings.Contains(text, alarm.String()) })
}

func membersOf(views []view) Members {
	// A host that missed a restore still runs the old cluster, whose index is higher; but it has no leader.
	var best *view
	for i, v := range views {
		switch {
		case v.list == nil:
		case best == nil || v.hasLeader() && !best.hasLeader():
			best = &views[i]

		case v.hasLeader() == best.hasLeader() && v.status.RaftAppliedIndex > best.status.RaftAppliedIndex:
			best = &views[i]
		}
	}
	if best == nil {
		return nil
	}
	var members Members
	for _, listed := range best.list.Members {
		m := Member{ID: listed.ID, Name: listed.Name, PeerURL: listed.PeerURLs[0], Learner: listed.IsLearner}

		for _, v := range views {
			s := v.status
			if s == nil || s.Header.MemberId != m.ID || s.Header.ClusterId != best.status.Header.ClusterId {
				continue
			}
			m.Host, m.Healthy, m.Leader = v.host, s.Leader != 0, s.Leader == m.ID
			m.Version, m.Size, m.Revision = s.Version, s.DbSize, s.Header.Revision
			m.Full = hasAlarm(s, etcdserverpb.AlarmType_NOSPACE)
			m.Alarmed = hasAlarm(s, etcdserverpb.AlarmType_CORRUPT)
		}
		members = append(members, m)
	}
	slices.SortFunc(members, func(a, b Member) int { return strings.Compare(a.PeerURL, b.PeerURL) })
	return members
}

// change makes a request through a healthy voter other than the member at peerURL. It reads
// the membership anew for each try, so a request whose answer was lost is not repeated.
func (c *Client) change(
	ctx context.Context, peerURL string, request func(context.Context, *clientv3.Client, Members) error,
) error {
	return poll.Until(ctx, changeTimeout, func(ctx context.Context) error {
		members := c.Members(ctx)
		i := slices.IndexFunc(members, func(m Member) bool { return m.votes() && m.PeerURL != peerURL })
		if i < 0 {
			return poll.NotYet(errors.New("no other member of etcd is healthy"))
		}
		err := c.on(ctx, members[i].Host, requestTimeout, func(ctx context.Context, client *clientv3.Client) error {
			return request(ctx, client, members)
		})
		if errors.Is(err, rpctypes.ErrTooManyLearners) {
			return err
		}
		// etcd refuses changes for some seconds after a member has connected.
		return poll.NotYet(err)
	})
}

// AddLearner adds a member that does not vote, so the quorum is safe even if the new member never starts.
func (c *Client) AddLearner(ctx context.Context, peerURL string) error {
	return c.change(ctx, peerURL, func(ctx context.Context, client *clientv3.Client, members Members) error {
		if _, there := members.Find(peerURL); there {
			return nil
		}
		if dead := members.Dead(); dead != nil {
			return fmt.Errorf("no member can join while %s is down", strings.Join(dead, ", "))
		}
		_, err := client.MemberAddAsLearner(ctx, []string{peerURL})
		return err
	})
}

// Promote tries once to let a learner vote. etcd refuses until it has caught up.
func (c *Client) Promote(ctx context.Context, peerURL string) error {
	members := c.Members(ctx)
	m, there := members.Find(peerURL)
	leader := slices.IndexFunc(members, func(m Member) bool { return m.Leader })
	switch {
	case !there || leader < 0:
		return errors.New("etcd has no leader, or does not list the new member")
	case !m.Learner:
		return nil
	case !m.Healthy:
		return errors.New("the new member has not reached the leader")
	}
	return c.on(ctx, members[leader].Host, requestTimeout, func(ctx context.Context, client *clientv3.Client) error {
		_, err := client.MemberPromote(ctx, m.ID)
		return err
	})
}

// HandOver moves the leadership away from a member that is about to stop, if another member can lead.
func (c *Client) HandOver(ctx context.Context, host string) error {
	members := c.Members(ctx)
	next := slices.IndexFunc(members, func(m Member) bool { return m.votes() && m.Host != host })
	if next < 0 || !slices.ContainsFunc(members, func(m Member) bool { return m.Leader && m.Host == host }) {
		return nil
	}
	err := c.on(ctx, host, requestTimeout, func(ctx context.Context, client *clientv3.Client) error {
		_, err := client.MoveLeader(ctx, members[next].ID)
		return err
	})
	if err != nil && !errors.Is(err, rpctypes.ErrNotLeader) {
		return fmt.Errorf("hand over etcd's leadership: %w", err)
	}
	return nil
}

// Remove removes a member, unless the other members would have no quorum. A member that is not listed is no error.
func (c *Client) Remove(ctx context.Context, peerURL string) error {
	if m, _ := c.Members(ctx).Find(peerURL); m.Leader {
		if err := c.HandOver(ctx, m.Host); err != nil {
			return err
		}
	}
	return c.change(ctx, peerURL, func(ctx context.Context, client *clientv3.Client, members Members) error {
		m, there := members.Find(peerURL)
		if !there {
			return nil
		}
		if rest := members.Without(peerURL); !rest.Quorum() {
			return fmt.Errorf("etcd would lose its quorum, because %s is down", strings.Join(rest.Dead(), ", "))
		}
		_, err := client.MemberRemove(ctx, m.ID)
		return err
	})
}

// Snapshot copies the data of a healthy member that agrees with the others, the leader if it can.
// The copy ends with its own SHA-256.
func (c *Client) Snapshot(ctx context.Context, to io.Writer) error {
	members := slices.DeleteFunc(c.Compare(ctx, c.Members(ctx)), func(m Member) bool { return m.Diverged })
	i := slices.IndexFunc(members, func(m Member) bool { return m.Leader })
	if i < 0 {
		i = slices.IndexFunc(members, Member.votes)
	}
	if i < 0 {
		return errors.New("no etcd member is both healthy and has the same data as most other members\n" +
			"see `slipway status`")
	}
	return c.on(ctx, members[i].Host, copyTimeout, func(ctx context.Context, client *clientv3.Client) error {
		stream, err := client.Snapshot(ctx)
		if err != nil {
			return err
		}
		defer stream.Close()
		_, err = io.Copy(to, stream)
		return err
	})
}
