package cluster

import (
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"io"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/internal/plan"
	"github.com/slipway-k8s/slipway/internal/reconcile"
)

func parse(t *testing.T, text string) *config.Config {
	t.Helper()
	c, err := config.Parse(filepath.Join(t.TempDir(), "cluster.yml"), []byte(text))
	if err != nil {
		t.Fatal(err)
	}
	return c
}

// Nothing listens on that port.
const loopbackNode = "nodes: [{address: 127.0.0.1, port: 1, user: u, role: [etcd, controlplane, worker]}]\n"

type deletion struct{ ran *bool }

func (deletion) Describe() plan.Description {
	return plan.Description{Host: "h1", Action: "delete", Subject: "the node", Destroys: true}
}

func (d deletion) Run(context.Context, *plan.Env, plan.Report) error { *d.ran = true; return nil }

func TestANilConfirmRefuses(t *testing.T) {
	var ran bool
	p := plan.Plan{Stages: []plan.Stage{{Steps: []plan.Step{deletion{&ran}}}}}
	apply := func(o Options, begun bool) error {
		return inRun(t.Context(), parse(t, loopbackNode), o, func(run *reconcile.Run) error {
			run.Session.Changed = begun
			return run.Apply(t.Context(), p)
		})
	}
	err := apply(Options{}, false)
	if _, refused := errors.AsType[*ConsentError](err); !refused || ran || !strings.Contains(err.Error(), "h1: delete the node\nnothing was changed") {
		t.Fatalf("got %v", err)
	}
	if err := apply(Options{Confirm: Yes}, false); err != nil || !ran {
		t.Fatalf("got %v", err)
	}
	if err := apply(Options{}, true); err == nil || strings.Contains(err.Error(), "nothing was changed") {
		t.Errorf("a later question: %v", err)
	}
}

func TestACredentialThatRBACCannotTakeBackIsShortLived(t *testing.T) {
	c := parse(t, loopbackNode)
	if _, err := Init(c, Options{}); err != nil {
		t.Fatal(err)
	}
	who := Credential{User: "a", Groups: []string{"system:masters"}, TTL: 24 * time.Hour}
	if _, err := IssueKubeconfig(t.Context(), c, Options{}, who); err != nil {
		t.Error(err)
	}
	who.TTL += time.Hour
	if _, err := IssueKubeconfig(t.Context(), c, Options{}, who); err == nil || !strings.Contains(err.Error(), "cluster-admin") {
		t.Errorf("got %v", err)
	}
}

func TestABundleSaysWhatIsMissing(t *testing.T) {
	c := parse(t, "hosted: {kubeconfig: /no/such/file, namespace: a}\nnodes: [{address: 127.0.0.1, port: 1, user: u, role: [worker]}]")
	var packed bytes.Buffer
	if err := SupportBundle(t.Context(), c, Options{}, &packed); err != nil {
		t.Fatal(err)
	}
	reader, err := gzip.NewReader(&packed)
	if err != nil {
		t.Fatal(err)
	}
	text, err := io.ReadAll(reader)
	for _, want := range []string{"status.json.error", "127.0.0.1/facts.json.error", "no connection to this host"} {
		if err != nil || !bytes.Contains(text, []byte(want)) {
			t.Errorf("want %q, got %v", want, err)
		}
	}
}

func TestNoKubeconfigIsIssuedForAControlPlaneWithoutAnAddress(t *testing.T) {
	c := parse(t, "hosted: {kubeconfig: /no/such/file, namespace: a}")
	if _, err := Init(c, Options{}); err != nil {
		t.Fatal(err)
	}
	_, err := IssueKubeconfig(t.Context(), c, Options{}, Credential{User: "a", TTL: time.Hour})
	if err == nil || !strings.Contains(err.Error(), "no address yet") {
		t.Errorf("got %v", err)
	}
}
