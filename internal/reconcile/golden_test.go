package reconcile

import (
	"errors"
	"flag"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	gocmp "github.com/google/go-cmp/cmp"
	sigsyaml "sigs.k8s.io/yaml"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/docker"
	"github.com/slipway-k8s/slipway/internal/actual"
	"github.com/slipway-k8s/slipway/internal/desired"
	"github.com/slipway-k8s/slipway/internal/hosting"
	"github.com/slipway-k8s/slipway/internal/phase"
	"github.com/slipway-k8s/slipway/internal/plan"
	"github.com/slipway-k8s/slipway/internal/state"
	"github.com/slipway-k8s/slipway/pki"
	"github.com/slipway-k8s/slipway/services"
	"github.com/slipway-k8s/slipway/templates"
)

var update = flag.Bool("update", false, "write the golden files")

// golden compares text with testdata/NAME.golden. A change to one of those files is a change that users see.
func golden(t *testing.T, name, got string) {
	t.Helper()
	file := filepath.Join("testdata", name+".golden")
	if *update {
		err := errors.Join(os.MkdirAll(filepath.Dir(file), 0o755), os.WriteFile(file, []byte(got), 0o644))
		if err != nil {
			t.Fatal(err)
		}
	}
	want, err := os.ReadFile(file)
	if err != nil {
		t.Fatal(err)
	}
	if diff := gocmp.Diff(string(want), got); diff != "" {
		t.Errorf("%s differs; if that is intended, run `make golden`:\n%s", file, diff)
	}
}

func planText(p plan.Plan) string {
	var text strings.Builder
	for _, stage := range p.Stages {
		text.WriteString(stage.Name)
		switch {
		case stage.Together:
			text.WriteString(" (all together)")
		case stage.InOrder:
			text.WriteString(" (in order)")
		case stage.Parallel > 0:
			fmt.Fprintf(&text, " (%d at a time)", stage.Parallel)
		}
		text.WriteString("\n")
		for _, s := range stage.Steps {
			d := s.Describe()
			line := strings.TrimSpace(d.Host + " " + d.String())
			for _, part := range [][2]string{{"reason", d.Reason}, {"gate", d.Gate}} {
				if part[1] != "" {
					line += " | " + part[0] + ": " + part[1]
				}
			}
			if d.Destroys {
				line += " | DESTROYS"
			}
			text.WriteString("  " + line + "\n")
		}
	}
	for _, d := range p.Later {
		fmt.Fprintf(&text, "later: %s (%s)\n", d, d.Reason)
	}
	for _, line := range slices.Concat(p.Warnings, p.Notes) {
		text.WriteString("note: " + line + "\n")
	}
	for _, err := range p.Unresolved {
		fmt.Fprintf(&text, "unresolved: %v\n", err)
	}
	return text.String()
}

// allPlans runs the model until no plan is left, and returns the text of each one.
func (m *model) allPlans(t *testing.T, c *config.Config) string {
	t.Helper()
	var texts []string
	for more := true; more; m.wish = (desired.Request{}) {
		p := m.up(t, c)
		texts, more = append(texts, planText(p)), p.NeedsReplan
	}
	return strings.Join(texts, "--- the next plan\n")
}

func TestGoldenPlans(t *testing.T) {
	changed := func(from, to, more string) func(*testing.T) string {
		return func(t *testing.T) string { return running(t, from).allPlans(t, file(to, more)) }
	}
	rotated := func(wish desired.Request) func(*testing.T) string {
		return func(t *testing.T) string {
			m := running(t, "ecw w")
			m.wish, m.options.Rotate = wish, phase.Rotate{CA: true, Tokens: true, FinishTokens: true}
			return m.allPlans(t, file("ecw w", ""))
		}
	}
	adopted := func(then ...state.AdoptionPhase) func(*testing.T) string {
		return func(t *testing.T) string {
			c := file("ecw w", asRKE)
			m := madeByRKE(t, c)
			text := m.allPlans(t, c)
			for _, m.wish.Phase = range then {
				text = m.allPlans(t, c)
			}
			return text
		}
	}
	inHostCluster := func(from, to string) func(*testing.T) string {
		return func(t *testing.T) string {
			var w actual.Cluster
			w.HostCluster.Endpoint = services.Endpoint{Address: "192.0.2.1", APIPort: 6443, TunnelPort: 8132}
			if from != "" {
				w = hostedAt(t, from)
			}
			p, err := planOf(hostedFile(t, to), w, desired.Request{}, phase.Options{CheckBackups: true})
			if err != nil {
				t.Fatal(err)
			}
			return regexp.MustCompile(`-[0-9a-f]{12}\b`).ReplaceAllString(planText(p), "-HASH")
		}
	}
	for name, scenario := range map[string]func(*testing.T) string{
		"new": func(t *testing.T) string {
			return (&model{options: phase.Options{CheckBackups: true}}).allPlans(t, file(standard, ""))
		},
		"grow":         changed("ecw", standard, ""),
		"shrink":       changed(standard, "ecw", ""),
		"change-roles": changed(standard, "w ecw ecw ecw", ""),
		"change-flags": changed("ecw w", "ecw w", "services: {kube-controller: {extra_args: {v: 2}}, kubelet: "+
			"{extra_args: {v: 2}}}"),
		"upgrade": func(t *testing.T) string {
			m := &model{}
			m.up(t, file(standard, at("1.36")))
			return m.allPlans(t, file(standard, at("1.37")))
		},
		"replace-dead-member": func(t *testing.T) string {
			m := running(t, standard)
			m.powerOff("h3")
			return m.allPlans(t, file("ecw ecw - w ecw", ""))
		},
		"add-edge-node": func(t *testing.T) string {
			return running(t, "ecw").allPlans(t, withEdge("ecw w", ""))
		},
		"rotate-certificates":   rotated(desired.Request{Leaves: func(string) bool { return true }}),
		"rotate-ca":             rotated(desired.Request{CA: true}),
		"rotate-token-key":      rotated(desired.Request{Tokens: true}),
		"rotate-encryption-key": rotated(desired.Request{EncryptionKey: true}),
		"adopt":                 adopted(),
		"adopt-rollback":        adopted(state.Reverting),
		"adopt-finish":          adopted(state.Finishing),
		"hosted-new":            inHostCluster("", "}}"),
		"hosted-grow":           inHostCluster("replicas: 1}}", "}}"),
		"hosted-shrink":         inHostCluster("}}", "replicas: 1}}"),
		"restore": func(t *testing.T) string {
			m := running(t, standard)
			p, _, err := restore(file(standard, ""), m.Cluster, m.State)
			if err != nil {
				t.Fatal(err)
			}
			return planText(p)
		},
		"remove": func(t *testing.T) string {
			p, err := PlanRemove(running(t, "ecw w").Cluster)
			if err != nil {
				t.Fatal(err)
			}
			return planText(p)
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			golden(t, "plans/"+name, scenario(t))
		})
	}
}

func planOf(c *config.Config, w actual.Cluster, wish desired.Request, o phase.Options) (plan.Plan, error) {
	d, err := BuildDesired(c, w, wish, time.Now())
	if err != nil {
		return plan.Plan{}, err
	}
	return PlanUp(d, w, o)
}

// fixedCluster is the desired cluster of a file, with the CAs of the stored state and a fixed text for each other key.
func fixedCluster(t *testing.T, name string) *desired.Cluster {
	t.Helper()
	c, err := config.Load(filepath.Join("testdata", "clusters", name+".yml"))
	stored, readErr := os.ReadFile("../state/testdata/format2.slipstate")
	keys, decodeErr := state.Decode(stored)
	if err := errors.Join(err, readErr, decodeErr); err != nil {
		t.Fatal(err)
	}
	w := actual.Cluster{Hosts: map[string]*actual.Host{}, State: &state.State{
		Format: state.Format, ClusterID: "golden", Version: "v1.37.2", PKI: keys.PKI, StaticToken: "token",
		Encryption: []services.EncryptionKey{{Provider: "secretbox", Name: "key", Secret: make([]byte, 32)}},
	}}
	w.HostCluster.Endpoint = services.Endpoint{Address: "192.0.2.100", APIPort: 6443, TunnelPort: 8132}
	for _, n := range c.Nodes {
		w.Hosts[n.Name] = bareHost(n.InternalAddress)
	}
	w.State.PKI.Leaves = map[string]pki.Pair{}
	for _, row := range services.Certificates(c, w.Facts(c), w.HostCluster.Endpoint) {
		w.State.PKI.Leaves[row.ID()] = pki.Pair{Certificate: "certificate of " + row.ID(),
			Key: pki.Key("key of " + row.ID())}
	}
	d, err := BuildDesired(c, w, desired.Request{AsIs: true},
		keys.PKI.Authorities[pki.KubernetesCA].Issuer.Parsed().NotBefore.AddDate(0, 0, 1))
	if err != nil {
		t.Fatal(err)
	}
	return d
}

func containersText(d *desired.Cluster) string {
	var text strings.Builder
	contents := map[string]string{}
	for _, n := range d.Nodes {
		for _, c := range d.Components[n.Name] {
			spec, _ := sigsyaml.Marshal(struct {
				Spec        docker.Spec
				Fingerprint map[string]string
			}{c.Spec, c.Spec.AsCreated().Labels})
			fmt.Fprintf(&text, "=== %s on %s\nports: %v\nprobe: %v\n%s", c.Spec.Name, n.Name, c.Ports, c.Probe, spec)
			for _, f := range c.Files {
				fmt.Fprintf(&text, "file: %s %s\n", f.Path, f.Summary())
				// The scripts are in the source as they are.
				if !strings.HasSuffix(f.Path, ".pem") && !strings.HasSuffix(f.Path, ".sh") {
					contents[f.Path+" "+f.Summary()] = f.Content
				}
			}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(contents)) {
		fmt.Fprintf(&text, "=== %s\n%s\n", name, strings.TrimSpace(contents[name]))
	}
	return text.String()
}

func objectsText(objects []templates.Object) string {
	var text strings.Builder
	for _, o := range objects {
		rendered, _ := sigsyaml.JSONToYAML(o.JSON)
		if o.Kind == "Secret" {
			rendered = []byte(o.String() + ": " + docker.Sum(string(o.JSON)) + "\n")
		}
		text.WriteString("---\n" + string(rendered))
	}
	return text.String()
}

// A container whose fingerprint changes is restarted in every user's cluster, and so is a pod whose template does.
func TestGoldenClusters(t *testing.T) {
	for _, name := range []string{"defaults", "tuned", "hosted"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			d := fixedCluster(t, name)
			golden(t, "clusters/"+name+"-containers", containersText(d))
			objects := append(d.AddOns, d.AppliedFile)
			if d.Config.Hosted != nil {
				plane, err := hosting.Describe(d.Cluster)
				if err != nil {
					t.Fatal(err)
				}
				objects = append(objects, plane.Objects()...)
			}
			golden(t, "clusters/"+name+"-objects", objectsText(objects))
			withoutCAs := *d.State
			withoutCAs.PKI = pki.Bundle{Leaves: d.PKI.Leaves}
			golden(t, "clusters/"+name+"-state", withoutCAs.Encode())
		})
	}
}
