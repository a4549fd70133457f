package reconcile

import (
	"bytes"
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"path"
	"slices"
	"strings"
	"testing"
	"time"

	"k8s.io/client-go/util/cert"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/docker"
	"github.com/slipway-k8s/slipway/internal/actual"
	"github.com/slipway-k8s/slipway/internal/desired"
	"github.com/slipway-k8s/slipway/internal/kube"
	"github.com/slipway-k8s/slipway/internal/phase"
	"github.com/slipway-k8s/slipway/internal/plan"
	"github.com/slipway-k8s/slipway/internal/state"
	"github.com/slipway-k8s/slipway/pki"
	"github.com/slipway-k8s/slipway/services"
)

// finish runs plans until no phase is left, or so many steps have been applied. It calls check after each.
func (m *model) finish(t *testing.T, c *config.Config, most int, check func(plan.Step)) (last plan.Plan,
	finished bool) {
	t.Helper()
	order := rand.New(rand.NewPCG(*seed, uint64(most)))
	for last.NeedsReplan = true; last.NeedsReplan; m.wish = (desired.Request{}) {
		var err error
		if last, err = m.plan(c); err != nil {
			t.Fatal(err)
		}
		for _, stage := range last.Stages {
			order.Shuffle(len(stage.Steps), func(i, j int) {
				stage.Steps[i], stage.Steps[j] = stage.Steps[j],
					stage.Steps[i]
			})
			for _, s := range stage.Steps {
				if most--; most < 0 {
					return last, false
				}
				m.apply(c, s)
				check(s)
			}
		}
	}
	return last, true
}

// read returns a file as each running container that has it last read it.
func (m *model) read(name string) (contents []string) {
	for _, files := range m.loaded {
		for _, f := range files {
			if path.Base(f.Path) == name {
				contents = append(contents, f.Content)
			}
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(contents)))
}

// agree requires that whatever anyone presents, signs or has stored, everyone can verify or read.
func (m *model) agree(t *testing.T, stored map[string]bool) {
	t.Helper()
	for ca, leaves := range map[string][]string{
		pki.KubernetesCA: {pki.APIServer, pki.Node, pki.Kubelet, pki.Scheduler}, pki.EtcdCA: {pki.Etcd, pki.EtcdClient},
		pki.FrontProxyCA: {pki.FrontProxyClient},
	} {
		for _, trust := range m.read(ca + ".pem") {
			trusted, _ := cert.ParseCertsPEM([]byte(trust))
			for host, h := range m.Hosts {
				for _, name := range leaves {
					leaf := pki.Pair{Certificate: h.Facts.Contents["/etc/kubernetes/ssl/"+name+".pem"]}.Parsed()
					if leaf != nil && !slices.ContainsFunc(trusted,
						func(c *x509.Certificate) bool { return bytes.Equal(c.SubjectKeyId, leaf.AuthorityKeyId) }) {
						t.Fatalf("someone does not trust %s of %s", name, host)
					}
				}
			}
		}
	}
	for _, key := range m.read("kube-service-account-token-key.pem") {
		for _, accepted := range m.read("kube-service-account-token-public.pem") {
			if !strings.Contains(accepted, pki.TokenKeys{Signing: pki.Key(key)}.DropOld().Accepted[0]) {
				t.Fatal("someone signs tokens that another refuses")
			}
		}
	}
	for _, reader := range m.encryptions() {
		stored[reader] = true
	}
	for writer := range stored {
		for _, reader := range m.encryptions() {
			if lost := services.UnreadableAfter(writer, reader); lost != "" {
				t.Fatalf("an API server cannot read %s", lost)
			}
		}
	}
}

func (m *model) encryptions() (all []string) {
	for name, files := range m.loaded {
		if strings.HasSuffix(name, services.APIServer) {
			all = append(all, "")
			i := slices.IndexFunc(files, func(f docker.File) bool { return path.Base(f.Path) == "encryption.yaml" })
			if i >= 0 {
				all[len(all)-1] = files[i].Content
			}
		}
	}
	return all
}

func encryption(settings string) string {
	return "services: {kube-api: {secrets_encryption_config: " + settings + "}}"
}

func TestARotationCutOffAtAnyStepIsSafeAndResumes(t *testing.T) {
	const roles = "ecw cw w"
	for name, c := range map[string]struct {
		wish     desired.Request
		from, to string
		secret   func(*state.State) string
	}{
		"CA": {wish: desired.Request{CA: true},
			secret: func(s *state.State) string { return s.PKI.Authorities[pki.EtcdCA].Issuer.Certificate }},
		"tokens": {wish: desired.Request{Tokens: true},
			secret: func(s *state.State) string { return s.PKI.Tokens.Accepted[0] }},
		"key": {wish: desired.Request{EncryptionKey: true},
			secret: func(s *state.State) string { return s.Encryption[0].Name }},
		"off": {to: encryption("{enabled: false}"),
			secret: func(s *state.State) string { return s.Encryption[0].Name }},
		"on": {from: encryption("{enabled: false}"), to: encryption("{enabled: true}"),
			secret: func(*state.State) string { return `"encryption": null` }},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			before, target := &model{}, file(roles, c.to)
			before.up(t, file(roles, c.from))
			for cut, finished := 0, false; !finished; cut += stride() {
				m, stored := before.clone(t), map[string]bool{}
				old, _ := json.Marshal(c.secret(m.State))
				if name == "on" {
					old = []byte(c.secret(nil))
				}
				if !strings.Contains(m.State.Encode(), string(old)) {
					t.Fatal("the old key is not where it is looked for")
				}
				check := func(s plan.Step) {
					if s.Describe().Action == "rewrite" {
						clear(stored)
					}
					m.agree(t, stored)
				}
				m.agree(t, stored)
				m.wish, m.options.Rotate = c.wish, phase.Rotate{CA: true, Tokens: true, FinishTokens: true}
				_, finished = m.finish(t, target, cut, check)
				m.wish = c.wish
				m.finish(t, target, 1000, check)
				m.matches(t, target)
				if strings.Contains(m.State.Encode(), string(old)) || m.State.Rotations != (state.Rotations{}) {
					t.Fatalf("cut at %d, the old key is still there: %+v", cut, m.State.Rotations)
				}
			}
		})
	}
}

func TestRotationsWaitForWhatDependsOnTheOldKey(t *testing.T) {
	m, c, nothing := running(t, "ecw w"), file("ecw w", ""), func(plan.Step) {}
	m.API.Consumers = actual.Consumers{TokenSecrets: map[string]string{"a/old": "e30"}, Pods: []kube.Consumer{
		{Name: "a/old", Started: time.Now(), CA: true, Token: true},
		{Name: "a/new", Started: time.Now().Add(time.Hour), CA: true, Token: true},
		{Name: "kube-system/ours", Started: time.Now(), CA: true, Token: true, AddOn: true},
	}}
	m.wish, m.options.Rotate = desired.Request{CA: true, Tokens: true}, phase.Rotate{CA: true, Tokens: true}
	p, _ := m.finish(t, c, 1000, nothing)
	if fmt.Sprint(p.Pauses) != "[{false [pod a/old] [] false} {true [pod a/old Secret a/old] [] false}]" {
		t.Fatal(p.Pauses)
	}
	m.options.Rotate = phase.Rotate{}
	if p := m.up(t, c); len(p.Stages) > 0 || len(p.Warnings) != 2 {
		t.Errorf("up does %s, and warns %v", lines(p, ""), p.Warnings)
	}
	m.options.Rotate = phase.Rotate{Tokens: true, FinishTokens: true}
	if _, err := m.plan(c); err == nil || !strings.Contains(err.Error(), "--force") {
		t.Error(err)
	}
	m.options.Rotate = phase.Rotate{CA: true, Tokens: true, FinishTokens: true, Force: true}
	if m.finish(t, c, 1000, nothing); m.State.Rotations != (state.Rotations{}) {
		t.Error(m.State.Rotations)
	}
}

func TestNoPhaseEndsWhileAHostIsDown(t *testing.T) {
	m, c := running(t, standard), file(standard, "")
	m.wish, m.options.Rotate = desired.Request{CA: true, Tokens: true, EncryptionKey: true},
		phase.Rotate{CA: true, Tokens: true}
	m.powerOff("h3")
	m.finish(t, c, 1000, func(plan.Step) {})
	if r := m.State.Rotations; r.CA.Phase != state.Trust || r.Tokens.Phase != state.Trust ||
		r.Encryption.Phase != state.Trust {
		t.Error(r)
	}
}

func TestNewCertificatesRestartOnlyWhatCannotReload(t *testing.T) {
	m, c := &model{}, file("ecw w", "upgrade_strategy: {drain: true}")
	m.up(t, c)
	m.wish.Leaves = func(string) bool { return true }
	if p := m.up(t, c); lines(p, "drain and replace") != "h1 replace kubelet; h2 replace kubelet" ||
		!strings.Contains(lines(p, "reload"), "h1 reload etcd; h1 reload kube-apiserver") {
		t.Error(lines(p, ""))
	}
}

func TestTurningEncryptionOffCanBeTakenBackUntilItWrites(t *testing.T) {
	m := running(t, "ecw")
	before := m.State.EncryptionConfig()
	m.finish(t, file("ecw", encryption("{enabled: false}")), 1, func(plan.Step) {})
	if p, _ := m.finish(t, file("ecw", encryption("{enabled: true}")), 1000,
		func(plan.Step) {}); m.State.EncryptionConfig() != before || lines(p, "replace") != "" {
		t.Error(lines(p, ""))
	}
}

func TestACustomKeyIsReadEverywhereBeforeItWrites(t *testing.T) {
	custom := func(names ...string) *config.Config {
		var keys []string
		for _, name := range names {
			keys = append(keys, fmt.Sprintf("{name: %s, secret: %s}", name,
				base64.StdEncoding.EncodeToString([]byte(strings.Repeat(name, 32)))))
		}
		return file("ecw cw", encryption("{enabled: true, custom_config: {resources: [{resources: [secrets], "+
			"providers: [{aescbc: {keys: ["+strings.Join(keys, ", ")+"]}}]}]}}"))
	}
	m := &model{}
	m.up(t, custom("a"))
	refused := func(c *config.Config, says string) {
		t.Helper()
		if _, err := m.plan(c); err == nil || !strings.Contains(err.Error(), says) {
			t.Fatalf("want %q, got %v", says, err)
		}
	}
	refused(custom("b", "a"), "before every API server can read it")
	m.finish(t, custom("a", "b"), 1, func(plan.Step) {})
	refused(custom("b", "a"), "has not reached every API server")
	m.up(t, custom("a"))
	m.up(t, custom("a", "b"))
	refused(custom("b"), "would drop the aescbc key a")
	m.finish(t, custom("b", "a"), 1, func(plan.Step) {})
	refused(custom("b"), "would drop the aescbc key a")
	if got := lines(m.up(t, custom("b", "a")), "rewrite"); !strings.Contains(got, "every Secret") {
		t.Error(got)
	}
	m.up(t, custom("b"))
}
