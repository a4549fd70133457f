package etcd

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/mvccpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
)

// clusterStandIn is an etcd of the members h1, h2 and h3, with the ids 1, 2 and 3. It records each change.
type clusterStandIn struct {
	mu              sync.Mutex
	leader, learner uint64
	// down does not answer, diverged has other data, and foreign belongs to another cluster.
	down, diverged, foreign uint64
	alarms                  []*pb.AlarmMember
	full                    bool
	changes                 []string
}

type memberStandIn struct {
	pb.UnimplementedMaintenanceServer
	pb.UnimplementedClusterServer
	pb.UnimplementedKVServer
	pb.UnimplementedLeaseServer
	*clusterStandIn
	id uint64
}

func (m *memberStandIn) record(format string, args ...any) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.changes = append(m.changes, fmt.Sprintf("h%d: ", m.id)+fmt.Sprintf(format, args...))
}

func (m *memberStandIn) Status(context.Context, *pb.StatusRequest) (*pb.StatusResponse, error) {
	header := &pb.ResponseHeader{MemberId: m.id}
	if m.id == m.foreign {
		header.ClusterId = 9
	}
	return &pb.StatusResponse{Header: header, Leader: m.leader, IsLearner: m.id == m.learner}, nil
}

func (m *memberStandIn) MemberList(context.Context, *pb.MemberListRequest) (*pb.MemberListResponse, error) {
	list := &pb.MemberListResponse{}
	for id := uint64(1); id <= 3; id++ {
		name := fmt.Sprint("h", id)
		list.Members = append(list.Members, &pb.Member{
			ID: id, Name: name, PeerURLs: []string{peer(name)}, IsLearner: id == m.learner,
		})
	}
	return list, nil
}

func (m *memberStandIn) MemberAdd(_ context.Context, r *pb.MemberAddRequest) (*pb.MemberAddResponse, error) {
	m.record("add, learner %t", r.IsLearner)
	return &pb.MemberAddResponse{}, nil
}

func (m *memberStandIn) MemberRemove(_ context.Context, r *pb.MemberRemoveRequest) (*pb.MemberRemoveResponse, error) {
	m.record("remove %d", r.ID)
	return &pb.MemberRemoveResponse{}, nil
}

func (m *memberStandIn) MemberPromote(
	_ context.Context, r *pb.MemberPromoteRequest,
) (*pb.MemberPromoteResponse, error) {
	m.record("promote %d", r.ID)
	return &pb.MemberPromoteResponse{}, nil
}

func (m *memberStandIn) MoveLeader(_ context.Context, r *pb.MoveLeaderRequest) (*pb.MoveLeaderResponse, error) {
	m.record("hand over to %d", r.TargetID)
	return &pb.MoveLeaderResponse{}, nil
}

func (m *memberStandIn) HashKV(context.Context, *pb.HashKVRequest) (*pb.HashKVResponse, error) {
	if m.id == m.diverged {
		return &pb.HashKVResponse{Hash: 1}, nil
	}
	return &pb.HashKVResponse{}, nil
}

func (m *memberStandIn) Alarm(_ context.Context, r *pb.AlarmRequest) (*pb.AlarmResponse, error) {
	if r.Action == pb.AlarmRequest_DEACTIVATE {
		m.record("disarm %s", r.Alarm)
	}
	return &pb.AlarmResponse{Alarms: m.alarms}, nil
}

func (m *memberStandIn) Defragment(context.Context, *pb.DefragmentRequest) (*pb.DefragmentResponse, error) {
	m.record("defragment")
	return &pb.DefragmentResponse{}, nil
}

func (m *memberStandIn) Compact(context.Context, *pb.CompactionRequest) (*pb.CompactionResponse, error) {
	m.record("compact")
	return &pb.CompactionResponse{}, nil
}

func (m *memberStandIn) DeleteRange(context.Context, *pb.DeleteRangeRequest) (*pb.DeleteRangeResponse, error) {
	m.record("write")
	return &pb.DeleteRangeResponse{}, nil
}

func (m *memberStandIn) LeaseGrant(context.Context, *pb.LeaseGrantRequest) (*pb.LeaseGrantResponse, error) {
	if m.full {
		return nil, rpctypes.ErrGRPCNoSpace
	}
	return &pb.LeaseGrantResponse{}, nil
}

// Range has two pages of Secrets.
func (*memberStandIn) Range(_ context.Context, r *pb.RangeRequest) (*pb.RangeResponse, error) {
	first, value := string(r.Key) == "/registry/secrets/", "k8s:enc:aescbc:v1:old:data"
	if first {
		value = "k8s:enc:secretbox:v1:new:data"
	}
	stored := []*mvccpb.KeyValue{{Key: []byte("/registry/secrets/a"), Value: []byte(value)}}
	return &pb.RangeResponse{Header: &pb.ResponseHeader{}, Kvs: stored, More: first}, nil
}

func (m *memberStandIn) Snapshot(_ *pb.SnapshotRequest, stream pb.Maintenance_SnapshotServer) error {
	m.record("snapshot")
	return stream.Send(&pb.SnapshotResponse{Blob: []byte("data")})
}

func peer(host string) string { return "https://" + host + ":2380" }

// connect serves each member on its own loopback port.
func (c *clusterStandIn) connect(t *testing.T) *Client {
	t.Helper()
	web := httptest.NewTLSServer(nil) // only for its certificate
	web.Close()
	client := &Client{TLS: web.Client().Transport.(*http.Transport).TLSClientConfig, Hosts: map[string]Dial{}}
	for id := uint64(1); id <= 3; id++ {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			t.Fatal(err)
		}
		m := &memberStandIn{clusterStandIn: c, id: id}
		server := grpc.NewServer(grpc.Creds(credentials.NewServerTLSFromCert(&web.TLS.Certificates[0])))
		pb.RegisterMaintenanceServer(server, m)
		pb.RegisterClusterServer(server, m)
		pb.RegisterKVServer(server, m)
		pb.RegisterLeaseServer(server, m)
		served := make(chan error, 1)
		go func() { served <- server.Serve(listener) }()
		t.Cleanup(func() {
			server.Stop()
			<-served
		})
		client.Hosts[fmt.Sprint("h", id)] = func(ctx context.Context) (net.Conn, error) {
			if id == c.down {
				return nil, errors.New("connection refused")
			}
			return new(net.Dialer).DialContext(ctx, "tcp", listener.Addr().String())
		}
	}
	return client
}

func TestTwoClustersHaveNoMembersToTrust(t *testing.T) {
	status := (&clusterStandIn{leader: 1, foreign: 3, down: 2}).connect(t).Status(t.Context())
	if status.Members != nil || fmt.Sprint(status.Clusters) != "[[h1] [h3]]" || status.Failures["h2"] == nil {
		t.Errorf("got %+v", status)
	}
}

func TestEachChangeGoesThroughTheRightMember(t *testing.T) {
	ctx := t.Context()
	alarms := []*pb.AlarmMember{{MemberID: 1, Alarm: pb.AlarmType_NOSPACE}, {MemberID: 1, Alarm: pb.AlarmType_CORRUPT}}
	removeH1 := func(c *Client) error { return c.Remove(ctx, peer("h1")) }
	promoteH3 := func(c *Client) error { return c.Promote(ctx, peer("h3")) }
	clearSpace := func(c *Client) error { return c.ClearSpaceAlarms(ctx, "h1") }
	for _, c := range []struct {
		name      string
		cluster   *clusterStandIn
		do        func(*Client) error
		want, err string
	}{
		{
			name: "a leader hands over before another member removes it", cluster: &clusterStandIn{leader: 1},
			do: removeH1, want: "h1: hand over to 2; h2: remove 1",
		},
		{
			name: "a dead member is removed", cluster: &clusterStandIn{leader: 2, down: 1}, do: removeH1,
			want: "h2: remove 1",
		},
		{
			name: "a new member is a learner", cluster: &clusterStandIn{leader: 1},
			do: func(c *Client) error { return c.AddLearner(ctx, peer("h4")) }, want: "h1: add, learner true",
		},
		{
			name: "the leader promotes", cluster: &clusterStandIn{leader: 2, learner: 3}, do: promoteH3,
			want: "h2: promote 3",
		},
		{
			name: "a dead learner is not promoted", cluster: &clusterStandIn{leader: 2, learner: 3, down: 3},
			do: promoteH3, err: "has not reached the leader",
		},
		{
			name: "a diverged leader gives no snapshot", cluster: &clusterStandIn{leader: 1, diverged: 1},
			do: func(c *Client) error { return c.Snapshot(ctx, io.Discard) }, want: "h2: snapshot",
		},
		{
			name: "a full member is compacted first", cluster: &clusterStandIn{alarms: alarms},
			do: func(c *Client) error { return c.Defragment(ctx, "h3") }, want: "h3: compact; h3: defragment",
		},
		{
			name: "etcd is still full", cluster: &clusterStandIn{alarms: alarms, full: true},
			do: clearSpace, want: "h1: disarm NOSPACE", err: "quota-backend-bytes",
		},
		{
			name:    "members that agree lose only the corruption alarm",
			cluster: &clusterStandIn{leader: 1, alarms: alarms},
			do:      func(c *Client) error { return c.ClearCorruptionAlarm(ctx) }, want: "h1: disarm CORRUPT",
		},
		{
			name: "padding skips a dead member", cluster: &clusterStandIn{leader: 2, down: 1},
			do: func(c *Client) error { return c.Pad(ctx, 2) }, want: "h2: write; h2: write",
		},
	} {
		err := c.do(c.cluster.connect(t))
		if (err == nil) != (c.err == "") || !strings.Contains(fmt.Sprint(err), c.err) {
			t.Errorf("%s: want the error %q, got %v", c.name, c.err, err)
		}
		if got := strings.Join(c.cluster.changes, "; "); got != c.want {
			t.Errorf("%s: got %q", c.name, got)
		}
	}
}

func TestKeyNamesComeFromEveryPage(t *testing.T) {
	names, err := new(clusterStandIn).connect(t).SecretKeyNames(t.Context(), "h1", "registry")
	if err != nil || !slices.Equal(names, []string{"new", "old"}) {
		t.Errorf("got %v, %v", names, err)
	}
}
