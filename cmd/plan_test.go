package cmd

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/slipway-k8s/slipway/cluster"
	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/test/standin"
)

// shell runs a script in the folder, and returns its two outputs apart.
func (s *site) shell(script string, env ...string) (stdout, stderr string, code int) {
	var out, errs strings.Builder
	program := exec.CommandContext(s.t.Context(), "sh", "-c", script)
	program.Dir, program.Env, program.Stdout, program.Stderr = s.dir, append(os.Environ(), env...), &out, &errs
	_ = program.Run()
	return out.String(), errs.String(), program.ProcessState.ExitCode()
}

func (s *site) lacks(text string, parts ...string) {
	s.t.Helper()
	for _, part := range parts {
		if strings.Contains(text, part) {
			s.t.Fatalf("%q is in:\n%s", part, text)
		}
	}
}

func kubelet(settings string) string { return lean + "services: {kubelet: " + settings + "}\n" }

func TestAPlanShowsOldAndNewAndIsAppliedAsSaved(t *testing.T) {
	s := newSite(t, 3, "ecw w w", kubelet("{extra_args: {v: 1}, config: {maxPods: 100}}"))
	wanted := kubelet("{extra_args: {v: 2}, config: {maxPods: 200}}")
	s.shape("ecw w -", wanted)
	s.ok("plan --out saved", "# restart kubelet on h1, h2\n- --v=1\n+ --v=2\n", "# change /etc/kubernetes/kubelet.yaml on h1, h2\n@@",
		"-  \"maxPods\": 100,\n+  \"maxPods\": 200,\n", "The API stays up.", "Drains: h3", "\nPlan: 0 to add, 3 to change, 2 to restart, 3 to destroy.\n")
	before := fmt.Sprint(s.Host(1).Containers(), s.Host(3).Containers())

	s.shape("ecw w -", strings.Replace(wanted, "v: 2", "v: 3", 1))
	s.exits(1, "up --plan saved --yes", "out of date", "in a secret that it names: services", "other old or new values: h1: restart kubelet")
	s.shape("ecw w -", "# a comment changes nothing\n"+wanted)
	original := s.Host(2).File("/etc/kubernetes/kubelet.yaml")
	s.Host(2).Edit("/etc/kubernetes/kubelet.yaml", "{}")
	s.exits(1, "up --plan saved", "other old or new values: h2: change /etc/kubernetes/kubelet.yaml")
	s.Host(2).Edit("/etc/kubernetes/kubelet.yaml", original)
	s.exits(1, "up --plan saved --limit h1", "cannot be used with --plan")
	s.exits(1, "up --plan cluster.yml", "is not a saved plan")
	s.exits(1, "plan --out cluster.slipstate", "exists already, and is not a saved plan")
	s.same("the containers", before, fmt.Sprint(s.Host(1).Containers(), s.Host(3).Containers()))

	// The pipeline that applies has no state file.
	s.shell("rm cluster.slipstate* kube_config_cluster.yml")
	s.exits(1, "up --yes", "neither cluster.yml nor this state knows")
	s.ok("plan --out other", "h3: delete the node", "without asking again")
	s.ok("up --plan saved", "h3: delete the node")
	s.settled()
	s.exits(1, "up --plan saved", "no longer needed: h1: restart kubelet")
}

func TestASavedPlanMakesAClusterAndAddsANode(t *testing.T) {
	t.Parallel()
	s := &site{standin.New(t, 3), t, t.TempDir()}
	for _, roles := range []string{"ecw w", "ecw w cw"} {
		s.shape(roles, "")
		s.ok("plan --out saved", "# add kubelet on h")
		s.ok("up --plan saved")
		s.settled()
	}
	s.ok("plan --out saved", "Nothing to do")
	s.ok("up --plan saved", "Nothing to do")
	s.Host(2).PowerOff()
	s.exits(1, "up --plan saved", "a saved plan needs every host")
	s.exits(1, "plan --out saved", "the plan was not saved")
	s.same("the older plan", "", s.read("saved"))
}

func TestARunPrintsOneEventALine(t *testing.T) {
	s := newSite(t, 2, "ecw w", lean)
	run := func(command string, code int) (kinds map[string]bool, last result) {
		stdout, _, got := s.shell("slipway " + command)
		kinds = map[string]bool{}
		for line := range strings.Lines(stdout) {
			last = result{}
			if err := json.Unmarshal([]byte(line), &last); err != nil {
				t.Fatalf("%s: %v in %q", command, err, line)
			}
			kinds[last.Event] = true
		}
		if last.Event != "result" || got != code || last.ExitCode != code || last.OK != (code == 0) {
			t.Fatalf("%s: exit code %d, and:\n%s", command, got, stdout)
		}
		return kinds, last
	}
	s.shape("ecw", lean+"typo: 1")
	if _, last := run("up -o json", 1); len(last.NeedsYes) == 0 {
		t.Errorf("got %+v", last)
	}
	kinds, last := run("up -o json --yes", 0)
	if !kinds["stage"] || !kinds["step_started"] || !kinds["step_ended"] || !kinds["warning"] || !strings.Contains(last.Message, "is ready") {
		t.Errorf("got %v, %+v", kinds, last)
	}
	run("cert rotate -o json", 0)
	run("etcd snapshot-save -o json", 0)
	s.same("a file named json", "", s.read("json"))
	s.ok("config --list-version -o json", "[\n  \"v1.")
	run("etcd defrag --output=json", 0)
	s.ok("remove --dry-run -o json", `"stages": [`)
	s.ok("version -o json", `"server": "v1.99.0"`)

	s.write("cluster.yml", "nodes: 5")
	for _, command := range []string{"up", "plan", "status", "check", "cert list", "etcd snapshot-list", "images list", "remove", "adopt"} {
		if _, last := run(command+" -o json", 1); len(last.Problems) == 0 || last.Error == "" {
			t.Errorf("%s: got %+v", command, last)
		}
	}
	run("status --no-such-flag -o json", 1)
}

func TestUsersTextStaysTextInMarkdown(t *testing.T) {
	const hostile = "```\n@everyone <img src=x> \x1b[2J\n````````\n"
	plan := cluster.Plan{
		Stages:   []cluster.Stage{{Name: hostile, Steps: []cluster.Step{{Subject: hostile, Destructive: true}}}},
		Warnings: []string{hostile}, Totals: new(cluster.Totals), Impact: &cluster.Impact{APIDown: hostile}, Limit: []string{hostile},
		Changes: []cluster.Change{{Subject: hostile, Diff: strings.Repeat(hostile, 10_000)}},
	}
	text := renderMarkdown(hostile, plan, fmt.Errorf("%s", hostile))
	var fence string
	for line := range strings.Lines(text) {
		ticks := regexp.MustCompile("^ *(```+)").FindStringSubmatch(line + " ")
		switch {
		case fence == "" && ticks != nil:
			fence = ticks[1]
		case ticks != nil && len(ticks[1]) >= len(fence):
			fence = ""
		case fence == "" && strings.Contains(line, "@everyone"):
			t.Fatalf("%q is outside a code block", line)
		}
	}
	if fence != "" || len(text) > 65536 || strings.Contains(text, "\x1b") || !strings.Contains(text, "more lines do not fit") {
		t.Errorf("the comment has %d bytes, and the open fence %q", len(text), fence)
	}
}

// secretFile puts a secret in each place that can hold one. Next makes each secret.
func secretFile(s *site, next func() string) (text string, env []string) {
	variable := func() string {
		name := fmt.Sprint("SECRET_", len(env))
		env = append(env, name+"="+next())
		return name
	}
	s.write("password", next()+"\n")
	s.write("hook.yml", "clusters: [{name: a}]\nusers: [{name: a, user: {x: "+next()+"}}]\n")
	s.write("private.txt", next())
	s.write("objects.yml", fmt.Sprintf(`{apiVersion: v1, kind: Secret, metadata: {name: a, namespace: default, annotations: {copy: %s}},
 stringData: {a: %s}, data: {b: %s}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: a, namespace: default}, data: {ini: "level = 1\npassword = %s\n", apiKey: %s}}
---
{apiVersion: apps/v1, kind: Deployment, metadata: {name: a, namespace: default}, spec: {template: {spec: {containers: [
  {name: a, args: [--token, %s, "--url=https://u:%s@example.com"], env: [{name: DB_PASSWORD, value: %s}]}]}}}}`,
		next(), next(), base64.StdEncoding.EncodeToString([]byte(next())), next(), next(), next(), next(), next()))
	text = fmt.Sprintf(lean+`addons_include: [objects.yml]
private_registries:
- {url: a.example, user: u, password: %s}
- {url: b.example, user: u, password_env: %s}
- {url: c.example, user: u, password_file: password}
authentication: {strategy: x509|webhook|token, webhook: {config_file_file: hook.yml}}
cloud_provider: {name: external, customCloudProvider_env: %s}
files:
- {path: /etc/inline, content: %s}
- {path: /etc/source, source: private.txt, restart: [kube-apiserver]}
- {path: /etc/variable, content_env: %s, mode: 640}
- {path: /etc/public, content: "token: %s", mode: 644}
services:
  kube-api: {extra_args: {oidc-client-secret: %s}, extra_env: [API_TOKEN=%s]}
  kubelet: {credential_providers: [{name: p, match_images: [p.example], env: [KEY_SECRET=%s]}]}
  containerd: {extra_env: ["HTTPS_PROXY=http://u:a@b/%s@proxy.example"]}
`, next(), variable(), variable(), next(), variable(), next(), next(), next(), next(), next())
	return text, env
}

func TestNoSecretIsInAPlanADiffAnEventOrASavedPlan(t *testing.T) {
	t.Parallel()
	const seed = 18
	random := rand.New(rand.NewPCG(seed, seed))
	var secrets []string
	next := func() string {
		const letters = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_.+"
		secret := []byte("Zq")
		for range 4 + random.IntN(20) {
			secret = append(secret, letters[random.IntN(len(letters))])
		}
		secrets = append(secrets, string(secret))
		return string(secret)
	}
	s := &site{standin.New(t, 2), t, t.TempDir()}
	// The first round adds every secret, the second changes them, and the third removes them.
	for round := range 3 {
		text, env := secretFile(s, next)
		if round == 2 {
			text = lean + "cloud_provider: {name: external}\nfiles: [{path: /etc/inline, content: open, mode: 644}, {path: /etc/variable, content: open, mode: 644}]"
		}
		s.shape("ecw w", text)
		stdout, stderr, code := s.shell(`set -e; slipway plan --out saved; slipway plan -o json; slipway plan -o markdown
			slipway config render; slipway validate -o json; cat saved; slipway up --plan saved -o json --trace`, env...)
		if code != 0 || round == 1 && !strings.Contains(stdout, "[hidden, new]") {
			t.Fatalf("round %d: exit code %d:\n%s\n%s", round, code, stdout, stderr)
		}
		for _, secret := range secrets {
			s.lacks(stdout+stderr, secret, base64.RawStdEncoding.EncodeToString([]byte(secret)),
				base64.RawStdEncoding.EncodeToString([]byte("u:"+secret)))
		}
		s.lacks(stdout+stderr, "PRIVATE KEY", base64.StdEncoding.EncodeToString([]byte("-----BEGIN PRIVATE")))
	}
}

func TestTheManualsPipeline(t *testing.T) {
	t.Parallel()
	page, err := os.ReadFile("../docs/pull-requests.md")
	if err != nil {
		t.Fatal(err)
	}
	s := &site{standin.New(t, 2), t, t.TempDir()}
	scripts := map[string]string{}
	for _, block := range regexp.MustCompile("(?s)```sh\n(#!/bin/sh\n# ci/(\\w+).*?)```").FindAllStringSubmatch(string(page), -1) {
		scripts[block[2]] = block[1]
	}
	key, err := os.ReadFile(s.KeyPath)
	if err != nil {
		t.Fatal(err)
	}
	job := func(name string, want int, says string) {
		t.Helper()
		// Each job has a fresh checkout.
		s.shell("rm -f *.slipstate* kube_config_*")
		stdout, stderr, code := s.shell(scripts[name], "CLUSTER_SSH_KEY="+string(key))
		if output := stdout + stderr + s.read("plan.md"); scripts[name] == "" || code != want || !strings.Contains(output, says) {
			t.Fatalf("%s: exit code %d, want %d and %q:\n%s", name, code, want, says, output)
		}
	}
	_, nodes, _ := strings.Cut(s.Nodes("ecw w"), "\n")
	s.write("prod.yml", "cluster_name: prod\n"+strings.ReplaceAll(nodes, "user: u", "pool: all"))
	const base = lean + "pools: {all: {user: u, ssh_key_env: CLUSTER_SSH_KEY}}\nfiles: [{path: /etc/motd, mode: 644, content: %q}]"
	s.write("base.yml", fmt.Sprintf(base, "one\n"))
	job("plan", 0, "### Plan: ")
	job("apply", 0, `"ok":true`)
	if _, err := os.Stat(filepath.Join(s.dir, "prod.slipstate")); err != nil {
		t.Error(err)
	}
	job("drift", 0, "The cluster is up to date")

	s.write("base.yml", fmt.Sprintf(base, "two\n"))
	job("plan", 0, "-one\n+two\n")
	s.Host(2).Edit("/etc/motd", "by hand\n")
	job("apply", 1, "h2: change /etc/motd")
	job("drift", 2, "-by hand\n")
	s.write("base.yml", "nodes: 5")
	job("plan", 1, "### This plan cannot be applied")
}

func TestAClusterWithPendingNodesIsNotCalledUpToDate(t *testing.T) {
	pending := []string{"shop-7"}
	empty, limited := cluster.Plan{Pending: pending}, cluster.Plan{Pending: pending, Limit: pending}
	withSteps := cluster.Plan{Pending: pending, Stages: []cluster.Stage{{Name: "Save"}}}
	changing := cluster.Plan{
		Pending: pending, Totals: &cluster.Totals{Restart: 1},
		Stages: []cluster.Stage{{Name: "Restart", Steps: []cluster.Step{{Host: "h1", Action: "restart"}}}},
	}
	for _, text := range []string{
		upResult(new(config.Config), changing), renderPlan(changing), renderMarkdown("local", changing, nil),
		upResult(new(config.Config), empty), renderPlan(empty), renderMarkdown("local", empty, nil),
		upResult(new(config.Config), limited), renderPlan(limited), renderMarkdown("local", limited, nil),
		onlyLocal(withSteps), adoptedAgainResult(empty), adoptedAgainResult(withSteps),
	} {
		if !strings.Contains(text, "Pending: shop-7.") || strings.Contains(text, "up to date") {
			t.Error(text)
		}
	}
}
