package standin

import (
	"testing"

	"go.etcd.io/etcd/api/v3/etcdserverpb"

	"github.com/slipway-k8s/slipway/services"
)

// The tests of commands trust this stand-in to lose its quorum when a real etcd would.
func TestOnlyAMajorityOfRunningVotersIsAQuorum(t *testing.T) {
	c := New(t, 4)
	c.foundEtcd("a=https://192.0.2.1:2380,b=https://192.0.2.2:2380,c=https://192.0.2.3:2380")
	learner := &etcdserverpb.Member{ID: 99, PeerURLs: []string{"https://192.0.2.4:2380"}, IsLearner: true}
	c.members = append(c.members, learner)
	for _, h := range c.hosts {
		h.containers[services.Etcd] = &container{running: true}
	}
	if !c.hasQuorum() || c.leader != c.members[0].ID {
		t.Errorf("with all members, the leader is %d", c.leader)
	}
	c.Host(1).PowerOff()
	if !c.hasQuorum() || c.leader != c.members[1].ID {
		t.Errorf("without the first leader, the leader is %d", c.leader)
	}
	c.Host(2).Stop(services.Etcd)
	if c.hasQuorum() {
		t.Error("one voter of three, and a learner, have a quorum")
	}
}
