package config

import (
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"
)

// A secret that is added to the configuration without its two other forms fails here.
func TestEverySecretKeyHasThreeForms(t *testing.T) {
	c := mustParse(t, oneNode+`bastion_host: {address: 192.0.2.9, user: u}
pools: {p: {}}
private_registries: [{url: r.example}]
helm_charts: [{name: a, chart: ./a}]`)
	var listed []string
	for _, key := range c.secretKeys() {
		listed = append(listed, generic(key.path))
	}
	var walk func(of reflect.Type, path string)
	walk = func(of reflect.Type, path string) {
		for slices.Contains([]reflect.Kind{reflect.Pointer, reflect.Slice, reflect.Map}, of.Kind()) {
			of = of.Elem()
		}
		if of.Kind() != reflect.Struct || strings.Contains(path, ".bastion_host") {
			return
		}
		for _, f := range keysOf(of) {
			env, _ := of.FieldByName(f.Name + "Env")
			file, _ := of.FieldByName(f.Name + "File")
			at, hasForms := child(path, keyOf(f)), keyOf(env) == keyOf(f)+"_env" && keyOf(file) == keyOf(f)+"_file"
			if isSecret(f.Type) && (!hasForms || !slices.Contains(listed, at)) {
				t.Errorf("%s lacks its forms, or is not in secretKeys", at)
			}
			walk(f.Type, at)
		}
	}
	walk(reflect.TypeFor[Config](), "")
}

func TestASecretIsTheSameHoweverItsFileWasSaved(t *testing.T) {
	for content, want := range map[string]Secret{
		"p@ss word": "p@ss word", "p@ss word\n": "p@ss word", "\ufeffp@ss word\r\n": "p@ss word",
		"\xff\xfep\x00w\x00\r\x00\n\x00": "pw", "one\r\ntwo\r\n": "one\ntwo\n", " spaces ": " spaces ",
	} {
		inFolder(t, map[string]string{"pw": content})
		c := mustParse(t, oneNode+"private_registries: [{url: r.example, user: u, password_file: pw}]")
		if got := c.PrivateRegistries[0].Password; got != want || c.CheckReferences(ForRegistries) != nil {
			t.Errorf("%q: got %q", content, string(got))
		}
	}
}

func TestAMissingSecretStopsOnlyTheWorkThatNeedsIt(t *testing.T) {
	inFolder(t, map[string]string{"empty": "", "blank": "\n"})
	c := mustParse(t, oneNode+`services: {etcd: {backup_config: {s3backupconfig: {bucket_name: bb, access_key_env: NOT_SET, secret_key_file: empty}}}}
authentication: {strategy: x509|webhook, webhook: {config_file_file: missing}}
helm_charts: [{name: a, chart: ./a, password_file: blank, values_env: {a.b: NOT_SET}}]`)
	for use, want := range map[Use][]string{
		ForSSH:    {"<nil>"},
		ForBucket: {"line 3: services.etcd.backup_config.s3backupconfig.access_key_env: the value must come from $NOT_SET", "empty is empty"},
		ForHosts:  {"line 4: authentication.webhook.config_file_file: open missing"},
		ForCharts: {"blank has only blank lines", "helm_charts[0].values_env.a.b"},
	} {
		for _, part := range want {
			if got := fmt.Sprint(c.CheckReferences(use)); !strings.Contains(got, part) {
				t.Errorf("use %d: want %q, got %s", use, part, got)
			}
		}
	}
}

func TestWrongReferencesAreRefusedWithoutRepeatingThem(t *testing.T) {
	t.Setenv("NOT_YAML", "hunter2: [")
	const registry = "private_registries: [{url: r.example, user: u, %s}]"
	for text, want := range map[string]string{
		fmt.Sprintf(registry, "password_env: $hunter2"):                                    "is not the name of a variable",
		fmt.Sprintf(registry, "password_env: A, password_file: b"):                         "cannot be used together",
		"services: {kube-api: {secrets_encryption_config: {custom_config_env: NOT_YAML}}}": "is not YAML",
		"authentication: {strategy: x509|webhook, webhook: {config_file_env: NOT_YAML}}":   "must be the text of a kubeconfig",
		"helm_charts: [{name: a, chart: ./a, values_env: {'a[0]': A}}]":                    "is not the path of a value",
		"helm_charts: [{name: a, chart: ./a, values_env: {a: A, a.b: B}}]":                 "is inside a",
	} {
		if got := fmt.Sprint(errorsOf(t, oneNode+text)); !strings.Contains(got, want) || strings.Contains(got, "hunter2") {
			t.Errorf("want %q, got %s", want, got)
		}
	}
}

func TestAReferenceIsSharedAndItsValueIsNot(t *testing.T) {
	t.Setenv("KEYS", "resources: [{resources: [secrets], providers: [{aescbc: {keys: [{name: k, secret: hunter2}]}}]}]")
	t.Setenv("PASSWORD", "hunter2")
	c := mustParse(t, `nodes: [{address: 192.0.2.1, pool: all}]
pools: {all: {user: u, role: [etcd, controlplane], ssh_key_env: PASSWORD, kubelet: {extra_env: [TOKEN=hunter2]}}}
private_registries: [{url: r.example, user: u, password_env: PASSWORD}]
files: [{path: /a, content_env: PASSWORD}, {path: /b, content: hunter2}, {path: /c, content: public, mode: 644}]
helm_charts: [{name: a, chart: ./a, values_env: {a: PASSWORD}}]
services: {kube-api: {secrets_encryption_config: {custom_config_env: KEYS}}}`)
	if custom := string(c.Services.KubeAPI.SecretsEncryption.Custom); !strings.HasPrefix(custom, `{"resources":`) || c.Nodes[0].SSHKey != "hunter2" {
		t.Errorf("the values were not read: %s", custom)
	}
	if err := fmt.Sprint(c.CheckReferences(ForSSH)); !strings.Contains(err, "line 2: pools.all.ssh_key: PASSWORD must hold the text") {
		t.Error(err)
	}
	shared, err := c.Shareable()
	shown, jsonErr := json.Marshal(c.Shown())
	if err != nil || jsonErr != nil || strings.Contains(shared+string(shown), "hunter2") {
		t.Errorf("%v, %v:\n%s\n%s", err, jsonErr, shared, shown)
	}
	for _, want := range []string{"password_env: PASSWORD", "ssh_key_env: PASSWORD", "custom_config_env: KEYS", "content: public"} {
		if !strings.Contains(shared, want) {
			t.Errorf("want %q in:\n%s", want, shared)
		}
	}
	if strings.Count(shared, hidden) != 2 || c.Pools["all"].Kubelet.ExtraEnv[0] != "TOKEN=hunter2" {
		t.Errorf("want only the file and the variable hidden, and only in the copy:\n%s", shared)
	}
	stored, _ := Reader{SkipReferences: true}.Parse("stored", []byte(shared))
	if stored.PrivateRegistries[0].Password != "" {
		t.Error("a stored file has read this machine's environment")
	}
}
