package phasetest

import (
	"fmt"
	"testing"

	"github.com/slipway-k8s/slipway/config"
)

func TestRolesBecomeNumberedNodes(t *testing.T) {
	in := NewCluster(t, "ec - w", "")
	got := fmt.Sprint(in.Online.With(config.Etcd).Names(), in.Online.With(config.Worker).Names())
	if got != "[h1] [h3]" {
		t.Error(got)
	}
}

func TestOnlyTheChosenCallFails(t *testing.T) {
	calls := Calls{Fails: "b"}
	WantError(t, calls.Record("a"), "")
	WantError(t, calls.Record("b"), "b failed")
	calls.Want(t, "a, b")
}
