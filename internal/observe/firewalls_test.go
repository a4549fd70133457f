package observe

import (
	"fmt"
	"testing"

	"github.com/slipway-k8s/slipway/docker"
	"github.com/slipway-k8s/slipway/internal/actual"
	"github.com/slipway-k8s/slipway/services"
	"github.com/slipway-k8s/slipway/test/phasetest"
)

func TestFirewallsAreReadOnlyIfARunHasWorkToDo(t *testing.T) {
	member := func(running bool) *actual.Host {
		labels := map[string]string{services.ClusterLabel: "a", "slipway.spec": "b"}
		kubelet := docker.Container{Labels: labels, Running: running}
		return &actual.Host{Containers: map[string]docker.Container{services.Kubelet: kubelet}}
	}
	nodes := phasetest.Config(t, "ecw w", "").Nodes
	for want, second := range map[string]*actual.Host{
		"map[h1:false h2:false]": member(true),
		"map[h1:false h2:true]":  member(false),
		"map[h1:true h2:true]":   {},
	} {
		seen := actual.Cluster{Hosts: map[string]*actual.Host{"h1": member(true), "h2": second}}
		if got := fmt.Sprint(worthReadingFirewalls(seen, nodes)); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}
