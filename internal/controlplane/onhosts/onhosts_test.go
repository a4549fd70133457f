package onhosts

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/docker"
	"github.com/slipway-k8s/slipway/hosts"
	"github.com/slipway-k8s/slipway/internal/actual"
	"github.com/slipway-k8s/slipway/internal/plan"
	"github.com/slipway-k8s/slipway/internal/snapshot"
	"github.com/slipway-k8s/slipway/internal/state"
	"github.com/slipway-k8s/slipway/services"
	"github.com/slipway-k8s/slipway/test/fakehost"
)

func envOf(h *fakehost.Host) *plan.Env { return &plan.Env{Hosts: map[string]*hosts.Host{"h1": h.Host}} }

func TestRoutesIncludeAHostThatStillRunsARoleThatItLost(t *testing.T) {
	seen := actual.Cluster{Hosts: map[string]*actual.Host{
		"new": {}, "worker": {},
		"old": {Containers: map[string]docker.Container{services.Etcd: {Running: true}}},
	}}
	nodes := []config.Node{
		{Name: "new", Roles: []config.Role{config.Etcd, config.ControlPlane}}, {Name: "old"}, {Name: "worker"},
	}
	routes := Kind{}.Access(&plan.Env{}).Routes(&state.State{}, nodes, seen)
	if members := slices.Sorted(maps.Keys(routes.Etcd)); len(routes.API) != 1 || fmt.Sprint(members) != "[new old]" {
		t.Errorf("got %d API servers and the members %v", len(routes.API), members)
	}
}

func TestASalvageStartsTheMemberAgainEvenIfTheCopyFails(t *testing.T) {
	for free, want := range map[string]string{"9999999 9999999 4096": "stop etcd, start etcd", "0 9999999 4096": ""} {
		h := fakehost.New(t, docker.Container{Name: services.Etcd, Running: true})
		h.Answer = func(script string, _ []string) (string, error) {
			switch {
			case strings.HasPrefix(script, "du "):
				return "1024\n", nil
			case strings.Contains(script, "cp -a"):
				return "", errors.New("input/output error")
			}
			return free, nil
		}
		err := SalvageData{Host: "h1", Folders: services.Folders{Etcd: "/etcd"}}.Run(t.Context(), envOf(h), nil)
		calls := slices.DeleteFunc(h.Calls(), func(call string) bool { return strings.HasPrefix(call, "script") })
		if err == nil || strings.Join(calls, ", ") != want {
			t.Errorf("with the free space %q: got %q, %v", free, calls, err)
		}
	}
}

func TestAnUnpackThatHasNoRoomUploadsNothingAndCleansUp(t *testing.T) {
	file, err := snapshot.NewFile()
	if err != nil {
		t.Fatal(err)
	}
	defer file.Discard()
	if err := file.Pack("a", "", func(io.Writer) error { return nil }); err != nil {
		t.Fatal(err)
	}
	h, folders := fakehost.New(t), services.Folders{Etcd: "/etcd"}
	h.Answer = func(string, []string) (string, error) { return "0 1000 4096", nil }
	err = UnpackSnapshot{Host: "h1", Snapshot: file, Folders: folders}.Run(t.Context(), envOf(h), nil)
	cleanUp := "script " + folders.RestoreDir()
	if err == nil || !slices.Equal(h.Calls(), []string{cleanUp, "script /etcd", cleanUp}) {
		t.Errorf("got %q, %v", h.Calls(), err)
	}
}
