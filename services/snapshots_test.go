//go:build unix

package services

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// The last good snapshot has the oldest name here, as after a clock was set back.
func TestPruningKeepsTheLastGoodSnapshot(t *testing.T) {
	script, _ := scripts.ReadFile("scripts/snapshots.sh")
	functions, _, found := strings.Cut(string(script), "\ntake() {")
	if !found {
		t.Fatal("the script has no take")
	}
	for keep, want := range map[string]string{"0": "1_etcd.zip by-hand.zip", "1": "1_etcd.zip by-hand.zip", "2": "1_etcd.zip 3_etcd.zip by-hand.zip"} {
		settings := t.TempDir()
		if err := os.WriteFile(filepath.Join(settings, "last"), []byte("1_etcd.zip\n"), 0o600); err != nil {
			t.Fatal(err)
		}
		cmd := exec.CommandContext(t.Context(), "sh", "-c", functions+"\n"+`cd "$SNAPSHOTS"; touch 1_etcd.zip 2_etcd.zip 3_etcd.zip by-hand.zip; prune; ls`)
		cmd.Env = append(os.Environ(), "LC_ALL=C", "SETTINGS="+settings, "SNAPSHOTS="+t.TempDir(), "SUFFIX=_etcd", "KEEP="+keep)
		out, err := cmd.CombinedOutput()
		if got := strings.Join(strings.Fields(string(out)), " "); err != nil || got != want {
			t.Errorf("with a retention of %s: got %q, %v; want %q", keep, got, err, want)
		}
	}
}
