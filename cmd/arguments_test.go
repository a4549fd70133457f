package cmd

import (
	"strings"
	"testing"
)

func TestFlagsGoAnywhere(t *testing.T) {
	for typed, want := range map[string]string{
		"up --debug":                             "--debug up",
		"etcd -q snapshot-save --name a":         "-q etcd snapshot-save --name a",
		"status --log-format json -o json":       "--log-format json status -o json",
		"logs h1 etcd -f --tail 5 --config=a -d": "-d logs -f --tail 5 --config=a h1 etcd",
		"images push r.example --config a.yml":   "images push --config a.yml r.example",
		"up --config --debug":                    "up --config --debug",
		"logs h1 -- --tail":                      "logs -- h1 --tail",
		"logs h1 etcd --tail":                    "logs --tail",
		"remove staging.yml --force":             "remove staging.yml --force",
		"upp --config a.yml":                     "upp --config a.yml",
		"help up":                                "help up",
		"up --debug --generate-bash-completion":  "up --debug --generate-bash-completion",
	} {
		got := flagsFirst(new(program).app(), strings.Fields("slipway "+typed))
		if strings.Join(got[1:], " ") != want {
			t.Errorf("%s: got %q", typed, got)
		}
	}
}

func TestACommandsFlagBeforeItsNameIsExplained(t *testing.T) {
	emptyFolder(t).exits(1, "--config a.yml validate", "put a command's own flags after its name")
}

func TestAWrongOrMissingValueIsNamed(t *testing.T) {
	s := emptyFolder(t)
	s.write("cluster.yml", "nodes: [{address: 127.0.0.1, port: 1, user: u, role: [etcd, controlplane, worker]}]")
	s.exits(1, "kubeconfig --user a --ttl 8x", `--ttl "8x" is not a duration`)
	s.exits(1, "etcd recover", "error: set --from")
}
