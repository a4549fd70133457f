package hosted

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/internal/actual"
	"github.com/slipway-k8s/slipway/internal/desired"
	"github.com/slipway-k8s/slipway/internal/hosting"
	"github.com/slipway-k8s/slipway/internal/phase"
	"github.com/slipway-k8s/slipway/internal/phase/backup"
	"github.com/slipway-k8s/slipway/internal/plan"
	"github.com/slipway-k8s/slipway/internal/state"
	"github.com/slipway-k8s/slipway/pki"
	"github.com/slipway-k8s/slipway/services"
	"github.com/slipway-k8s/slipway/templates"
)

// running is the input of a run on a hosted cluster with three members.
func running(t *testing.T, storage string) (planner, phase.Input) {
	t.Helper()
	c, err := config.Parse("cluster.yml", []byte("hosted: {namespace: a, etcd: {storage: {type: "+storage+"}}}"))
	if err != nil {
		t.Fatal(err)
	}
	var seen actual.Cluster
	seen.HostCluster.Endpoint = services.Endpoint{Address: "192.0.2.1", APIPort: 6443, TunnelPort: 8132}
	d, err := desired.Build(c, seen, desired.Request{}, desired.Constraints{Config: c, Hosted: Kind{c}.Location(seen)},
		time.Now())
	if err != nil {
		t.Fatal(err)
	}
	plane, err := hosting.Describe(d.Cluster)
	if err != nil {
		t.Fatal(err)
	}
	d.State.Established = true
	seen.State, seen.HostCluster.ClusterID = new(*d.State), d.ID
	for i := range 3 {
		pod := hosting.Pod{Name: services.MemberPod(i), Workload: services.Etcd, Helper: true}
		seen.HostCluster.Pods = append(seen.HostCluster.Pods, pod)
	}
	return planner{plane}, phase.NewInput(d, seen, planner{plane}, phase.Options{})
}

func TestARunningClusterKeepsItsServiceTypeAndStorage(t *testing.T) {
	p, in := running(t, config.PVC)
	if err := p.Check(nil, in); err != nil {
		t.Fatal(err)
	}
	for want, change := range map[string]func(*state.Hosted){
		"hosted.service_type changes": func(h *state.Hosted) { h.ServiceType = "other" },
		"hosted.etcd.storage changes": func(h *state.Hosted) { h.Storage = "other" },
		"IP family":                   func(h *state.Hosted) { h.Endpoint.Address = "2001:db8::1" },
	} {
		in.State.Hosted = in.Actual.State.Hosted
		change(&in.State.Hosted)
		if err := p.Check(nil, in); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("want %q, got %v", want, err)
		}
	}
}

func TestARestoreKeepsASpareSnapshotWhileTheVolumesMayNotLast(t *testing.T) {
	for storage, want := range map[string]string{
		config.PVC:      "check, stop, unpack, swap",
		config.EmptyDir: "check, save the spare, stop, unpack, swap, delete the spare",
	} {
		p, in := running(t, storage)
		r, b := p.Restore(in, backup.Source{Name: "a", State: in.State}), plan.Builder{State: in.State}
		if err := phase.Sequence(r.CheckRoom, r.Prepare, r.CopyState, r.SwapData, r.CleanUp)(&b, in); err != nil {
			t.Fatal(err)
		}
		var got []string
		for s := range b.Steps() {
			switch s.(type) {
			case SaveSpareSnapshot, DeleteSpareSnapshot:
				got = append(got, s.Describe().Action+" the spare")
			case CheckMemberRoom, StopWorkload, UnpackSnapshot, SwapData:
				got = append(got, s.Describe().Action)
			}
		}
		if order := strings.Join(slices.Compact(got), ", "); order != want ||
			(r.ResumeWith == "a") != p.plane.Persistent() {
			t.Errorf("%s: got %s, and resumes with %s", storage, order, r.ResumeWith)
		}
	}
}

func TestARemovalNeedsAYesOnlyIfItDeletesData(t *testing.T) {
	p, in := running(t, config.PVC)
	for _, deletesData := range []bool{false, true} {
		stages := removal(in.Actual.HostCluster, []templates.Ref{p.plane.State("").Ref}, deletesData)
		destroys := plan.Plan{Stages: stages}.Has(func(d plan.Description) bool { return d.Destroys })
		if destroys != deletesData {
			t.Errorf("deletesData is %t, and the plan destroys: %t", deletesData, destroys)
		}
	}
}

func TestARemovalReportsAVolumeThatItCouldNotEmpty(t *testing.T) {
	_, in := running(t, config.PVC)
	if left := Leftovers(in.Actual); left != nil {
		t.Errorf("with every pod: %v", left)
	}
	in.Actual.HostCluster.Pods[1].Helper = false
	if left := Leftovers(in.Actual); !strings.Contains(fmt.Sprint(left), "was not emptied") {
		t.Errorf("with a dead pod: %v", left)
	}
}

func TestOnlyPodsWithACertificateAreItsHolders(t *testing.T) {
	p, in := running(t, config.PVC)
	seen := in.Actual.HostCluster
	seen.Pods = append(seen.Pods,
		hosting.Pod{Name: "new", Workload: services.APIServer, Files: p.plane.Workloads[services.APIServer].Files},
		hosting.Pod{Name: "old", Workload: services.APIServer, Trouble: "not ready"})
	a := &access{kind: Kind{in.Config}}
	holders, err := a.Holders(in.Desired, seen, pki.APIServer)
	if err != nil || len(holders) != 2 {
		t.Fatalf("got %+v, %v", holders, err)
	}
	if holders[0].Differs || !holders[1].Differs {
		t.Errorf("got %+v", holders)
	}
	if problems := fmt.Sprint(a.Problems(seen)); !strings.Contains(problems, "1 of 2 pods of kube-apiserver") {
		t.Errorf("got %s", problems)
	}
}
