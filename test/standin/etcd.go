package standin

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"net/http"
	"slices"
	"strings"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	"google.golang.org/grpc"

	"github.com/slipway-k8s/slipway/services"
)

const etcdFolder = "/var/lib/etcd"

// foundEtcd sets the members from an --initial-cluster.
func (c *Cluster) foundEtcd(initialCluster string) {
	c.members = nil
	for entry := range strings.SplitSeq(initialCluster, ",") {
		name, url, _ := strings.Cut(entry, "=")
		c.members = append(c.members, &etcdserverpb.Member{ID: uint64(c.next()), Name: name, PeerURLs: []string{url}})
	}
}

func (c *Cluster) hostOf(m *etcdserverpb.Member) *Host {
	return c.hosts[slices.IndexFunc(c.hosts, func(h *Host) bool { return strings.Contains(m.PeerURLs[0], h.Address+":") })]
}

// hasQuorum also elects a leader, if the last one is gone.
func (c *Cluster) hasQuorum() bool {
	var voters int
	var running []uint64
	for _, m := range c.members {
		if !m.IsLearner {
			voters++
		}
		if !m.IsLearner && c.hostOf(m).runs(services.Etcd) {
			running = append(running, m.ID)
		}
	}
	if len(running) > 0 && !slices.Contains(running, c.leader) {
		c.leader = running[0]
	}
	return 2*len(running) > voters
}

// Members names the hosts of etcd's members.
func (c *Cluster) Members() string {
	var names []string
	c.locked(func() {
		for _, m := range c.members {
			names = append(names, c.hostOf(m).Name)
		}
	})
	slices.Sort(names)
	return strings.Join(names, " ")
}

// Fill raises etcd's space alarm.
func (c *Cluster) Fill() {
	c.locked(func() { c.alarms = []*etcdserverpb.AlarmMember{{MemberID: 1, Alarm: etcdserverpb.AlarmType_NOSPACE}} })
}

// An etcdServer is one host's member. If it is alone, it is the copy that a recovery takes the data from.
type etcdServer struct {
	etcdserverpb.UnimplementedClusterServer
	etcdserverpb.UnimplementedMaintenanceServer
	etcdserverpb.UnimplementedKVServer
	etcdserverpb.UnimplementedLeaseServer
	*Cluster
	host  *Host
	alone bool
}

func (h *Host) etcdHandler(alone bool) http.Handler {
	member := &etcdServer{Cluster: h.cluster, host: h, alone: alone}
	server := grpc.NewServer(grpc.UnaryInterceptor(func(ctx context.Context, r any, _ *grpc.UnaryServerInfo, do grpc.UnaryHandler) (any, error) {
		h.cluster.mu.Lock()
		defer h.cluster.mu.Unlock()
		return do(ctx, r)
	}))
	etcdserverpb.RegisterClusterServer(server, member)
	etcdserverpb.RegisterMaintenanceServer(server, member)
	etcdserverpb.RegisterKVServer(server, member)
	etcdserverpb.RegisterLeaseServer(server, member)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		healthy := true
		if r.URL.Path != "/health" {
			server.ServeHTTP(w, r)
			return
		}
		h.cluster.locked(func() { healthy = h.cluster.hasQuorum() })
		if !healthy {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	})
}

func (s *etcdServer) self() *etcdserverpb.Member {
	for _, m := range s.members {
		if s.hostOf(m) == s.host {
			return m
		}
	}
	return &etcdserverpb.Member{}
}

func (s *etcdServer) Status(context.Context, *etcdserverpb.StatusRequest) (*etcdserverpb.StatusResponse, error) {
	self := s.self()
	status := &etcdserverpb.StatusResponse{
		Header: &etcdserverpb.ResponseHeader{ClusterId: 1, MemberId: self.ID, Revision: 1}, IsLearner: self.IsLearner, DbSize: 1 << 20,
	}
	if s.alone {
		status.Leader = self.ID
	} else if s.hasQuorum() {
		status.Leader = s.leader
	}
	for _, alarm := range s.alarms {
		status.Errors = append(status.Errors, alarm.Alarm.String())
	}
	return status, nil
}

func (s *etcdServer) MemberList(context.Context, *etcdserverpb.MemberListRequest) (*etcdserverpb.MemberListResponse, error) {
	if s.alone {
		return &etcdserverpb.MemberListResponse{Members: []*etcdserverpb.Member{s.self()}}, nil
	}
	return &etcdserverpb.MemberListResponse{Members: slices.Clone(s.members)}, nil
}

func (s *etcdServer) MemberAdd(_ context.Context, r *etcdserverpb.MemberAddRequest) (*etcdserverpb.MemberAddResponse, error) {
	s.members = append(s.members, &etcdserverpb.Member{ID: uint64(s.next()), PeerURLs: r.PeerURLs, IsLearner: r.IsLearner})
	return &etcdserverpb.MemberAddResponse{}, nil
}

func (s *etcdServer) MemberPromote(_ context.Context, r *etcdserverpb.MemberPromoteRequest) (*etcdserverpb.MemberPromoteResponse, error) {
	for i, m := range s.members {
		if m.ID == r.ID {
			s.members[i] = &etcdserverpb.Member{ID: m.ID, Name: "etcd-" + s.hostOf(m).Name, PeerURLs: m.PeerURLs}
		}
	}
	return &etcdserverpb.MemberPromoteResponse{}, nil
}

func (s *etcdServer) MemberRemove(_ context.Context, r *etcdserverpb.MemberRemoveRequest) (*etcdserverpb.MemberRemoveResponse, error) {
	s.members = slices.DeleteFunc(s.members, func(m *etcdserverpb.Member) bool { return m.ID == r.ID })
	return &etcdserverpb.MemberRemoveResponse{}, nil
}

func (s *etcdServer) MoveLeader(_ context.Context, r *etcdserverpb.MoveLeaderRequest) (*etcdserverpb.MoveLeaderResponse, error) {
	s.leader = r.TargetID
	return &etcdserverpb.MoveLeaderResponse{}, nil
}

func (s *etcdServer) HashKV(context.Context, *etcdserverpb.HashKVRequest) (*etcdserverpb.HashKVResponse, error) {
	return &etcdserverpb.HashKVResponse{Hash: s.host.dataHash}, nil
}

func (s *etcdServer) Alarm(_ context.Context, r *etcdserverpb.AlarmRequest) (*etcdserverpb.AlarmResponse, error) {
	if r.Action == etcdserverpb.AlarmRequest_DEACTIVATE {
		s.alarms = nil
	}
	return &etcdserverpb.AlarmResponse{Alarms: s.alarms}, nil
}

// Snapshot sends the API's objects, and their hash as etcd does.
func (s *etcdServer) Snapshot(_ *etcdserverpb.SnapshotRequest, stream etcdserverpb.Maintenance_SnapshotServer) error {
	var data []byte
	s.locked(func() { data = must(json.Marshal(s.objects)) })
	sum := sha256.Sum256(data)
	return stream.Send(&etcdserverpb.SnapshotResponse{Blob: append(data, sum[:]...)})
}

func (*etcdServer) Defragment(context.Context, *etcdserverpb.DefragmentRequest) (*etcdserverpb.DefragmentResponse, error) {
	return &etcdserverpb.DefragmentResponse{}, nil
}

func (*etcdServer) Range(context.Context, *etcdserverpb.RangeRequest) (*etcdserverpb.RangeResponse, error) {
	return &etcdserverpb.RangeResponse{Header: &etcdserverpb.ResponseHeader{Revision: 1}}, nil
}

func (*etcdServer) Compact(context.Context, *etcdserverpb.CompactionRequest) (*etcdserverpb.CompactionResponse, error) {
	return &etcdserverpb.CompactionResponse{}, nil
}

func (s *etcdServer) LeaseGrant(context.Context, *etcdserverpb.LeaseGrantRequest) (*etcdserverpb.LeaseGrantResponse, error) {
	if s.alarms != nil {
		return nil, rpctypes.ErrGRPCNoSpace
	}
	return &etcdserverpb.LeaseGrantResponse{}, nil
}
