package snapshotstore

import (
	"context"
	"errors"
	"io"
	"strings"
	"testing"

	"github.com/sirupsen/logrus"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/docker"
	"github.com/slipway-k8s/slipway/internal/actual"
	"github.com/slipway-k8s/slipway/internal/controlplane"
	"github.com/slipway-k8s/slipway/internal/hosting"
	"github.com/slipway-k8s/slipway/services"
	"github.com/slipway-k8s/slipway/test/phasetest"
)

// silentPod stands in for a control plane in which the pod etcd-1 does not answer.
type silentPod struct{ controlplane.Access }

func (s silentPod) Shell(place string) docker.Shell {
	if place != "etcd-1" {
		return s.Access.Shell(place)
	}
	return func(context.Context, string, []string, io.Reader, io.Writer) error { return errors.New("timed out") }
}

func TestAListNamesEachPlaceThatWasNotRead(t *testing.T) {
	for _, c := range []struct {
		says        string
		pods        []hosting.Pod
		nodes       []config.Node
		unreachable error
	}{
		{says: "etcd-1: the pod is not running", pods: []hosting.Pod{{Name: "etcd-1", Workload: services.Etcd}}},
		{says: "etcd-1: list the snapshots: timed out", pods: []hosting.Pod{{Name: "etcd-1", Workload: services.Etcd, Helper: true}}},
		{says: "h1: Slipway does not run on this host", nodes: phasetest.Config(t, "ecw", "").Nodes},
		{says: "h2: no route to host", unreachable: errors.New("h2: no route to host")},
	} {
		var warnings strings.Builder
		listWith := func(snapshots map[string][]byte) ([]Entry, error) {
			s := sessionWith(map[string]map[string][]byte{"etcd-0": snapshots})
			s.Options.Log.(*logrus.Logger).SetOutput(&warnings)
			s.ControlPlane, s.Nodes = silentPod{s.ControlPlane}, c.nodes
			s.Actual.Hosts = map[string]*actual.Host{"h1": phasetest.EmptyHost("192.0.2.1")}
			s.Actual.HostCluster.Pods = append(s.Actual.HostCluster.Pods, c.pods...)
			return listReached(t.Context(), s, nil, c.unreachable)
		}
		_, err := listWith(nil)
		phasetest.WantError(t, err, c.says)

		list, err := listWith(map[string][]byte{"a": nil})
		if len(list) != 1 || err != nil || !strings.Contains(warnings.String(), c.says) {
			t.Errorf("want one snapshot and the warning %q, got %v, %v and %q", c.says, list, err, warnings.String())
		}
	}
}

func TestAListMayBeEmptyIfEveryPlaceWasRead(t *testing.T) {
	s := sessionWith(map[string]map[string][]byte{"etcd-0": nil})
	s.Actual.HostCluster.Pods = append(s.Actual.HostCluster.Pods, hosting.Pod{Name: "kube-scheduler-a", Workload: "kube-scheduler"})
	if list, err := listReached(t.Context(), s, nil, nil); len(list) > 0 || err != nil {
		t.Errorf("got %v and %v", list, err)
	}
}
