package main

import (
	"os"
	"os/exec"
	"strings"
	"testing"
)

const runAsProgram = "RUN_AS_PROGRAM"

func TestMain(m *testing.M) {
	if os.Getenv(runAsProgram) != "" {
		main()
	}
	m.Run()
}

func TestTheProcessHasTheCommandsExitCodeAndStreams(t *testing.T) {
	for args, want := range map[string]struct {
		code           int
		stdout, stderr string
	}{
		"--help":                    {0, "snapshot", ""},
		"plan --config missing.yml": {1, "", "missing.yml"},
	} {
		var stdout, stderr strings.Builder
		program := exec.CommandContext(t.Context(), os.Args[0], strings.Fields(args)...)
		program.Dir, program.Env = t.TempDir(), append(os.Environ(), runAsProgram+"=1")
		program.Stdout, program.Stderr = &stdout, &stderr
		err := program.Run()
		has := func(got, want string) bool { return strings.Contains(got, want) && (got == "") == (want == "") }
		if program.ProcessState.ExitCode() != want.code || !has(stdout.String(), want.stdout) ||
			!has(stderr.String(), want.stderr) {
			t.Errorf("%s: %v\nstdout: %s\nstderr: %s", args, err, &stdout, &stderr)
		}
	}
}
