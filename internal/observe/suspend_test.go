package observe

import (
	"fmt"
	"slices"
	"testing"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/internal/actual"
	"github.com/slipway-k8s/slipway/internal/hosting"
	"github.com/slipway-k8s/slipway/internal/phase"
	"github.com/slipway-k8s/slipway/services"
)

func TestASiteIsLeftOutOnlyWhileItsHostedTunnelIsStopped(t *testing.T) {
	c := &config.Config{Hosted: &config.Hosted{}, Nodes: []config.Node{{Name: "bench"}, {Name: "shipped"}, {Name: "worker"}}}
	s := &Session{Config: c, Nodes: slices.Clone(c.Nodes)}
	s.Actual.Hosts = map[string]*actual.Host{"bench": {}, "shipped": {ThroughTunnel: true}, "worker": {}}
	running := []hosting.Pod{{Workload: services.APIServer}}
	for _, step := range []struct {
		pods []hosting.Pod
		want string
	}{
		{running, "[bench shipped worker] 3 false"},
		{nil, "[bench worker] 2 true"},
		{nil, "[bench worker] 2 true"},
		{running, "[bench shipped worker] 3 false"},
	} {
		s.Actual.HostCluster.Pods = step.pods
		followTunnel(s)
		if got := fmt.Sprint(phase.Nodes(s.Nodes).Names(), len(s.Actual.Hosts), AwaitsTunnel(s)); got != step.want {
			t.Errorf("got %s, want %s", got, step.want)
		}
	}
}
