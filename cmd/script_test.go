package cmd

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"
)

func TestMain(m *testing.M) {
	// No test may read the user's SSH settings, keys or agent. A script's own commands get their HOME from the script.
	if filepath.Base(os.Args[0]) != "slipway" {
		_, _ = os.Setenv("HOME", filepath.Join(os.TempDir(), "no-such-home")), os.Unsetenv("SSH_AUTH_SOCK")
	}
	testscript.Main(m, map[string]func(){"slipway": func() { os.Exit(Main(os.Args)) }})
}

func TestScripts(t *testing.T) {
	testscript.Run(t, testscript.Params{Dir: "testdata", Setup: func(env *testscript.Env) error {
		env.Setenv("HOME", env.WorkDir)
		return nil
	}})
}
