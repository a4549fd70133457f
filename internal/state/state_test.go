package state

import (
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"strings"
	"testing"
	"time"

	"filippo.io/age"

	"github.com/slipway-k8s/slipway/pki"
)

func TestFileNames(t *testing.T) {
	want := Files{
		State: "d/prod.eu.slipstate", Kubeconfig: "d/kube_config_prod.eu.yaml", Certificates: "d/prod.eu_certs",
	}
	if got := FilesBeside("d/prod.eu.yaml"); !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v", got)
	}
}

func saved(t *testing.T) (Files, *State) {
	t.Helper()
	f := FilesBeside(filepath.Join(t.TempDir(), "cluster.yml"))
	if none, err := f.Load(); none != nil || err != nil {
		t.Fatalf("with no file: %v, %v", none, err)
	}
	s, err := New(pki.Policy{}, time.Now())
	if err == nil {
		err = f.Save(s)
	}
	if err != nil {
		t.Fatal(err)
	}
	return f, s
}

func TestSaveKeepsThePreviousStatePrivately(t *testing.T) {
	f, s := saved(t)
	first := s.Encode()
	s.Serial++
	for range 2 {
		if err := f.Save(s); err != nil {
			t.Fatal(err)
		}
	}
	if loaded, err := f.Load(); err != nil || loaded.Encode() != s.Encode() {
		t.Errorf("the state does not come back: %v", err)
	}
	if previous, _ := os.ReadFile(f.Previous()); string(previous) != first {
		t.Error("the previous state is not the first")
	}
	entries, _ := os.ReadDir(filepath.Dir(f.State))
	for _, entry := range entries {
		if info, _ := entry.Info(); info.Mode() != 0o600 || len(entries) != 2 {
			t.Errorf("%s has the mode %s, among %d files", entry.Name(), info.Mode(), len(entries))
		}
	}
}

func TestAnUnreadableStateIsNeverNoState(t *testing.T) {
	f, s := saved(t)
	good, newer := s.Encode(), *s
	newer.Format++
	for content, says := range map[string]string{
		"": "damaged", good[:len(good)/2]: "damaged", "{}": "not a Slipway state",
		strings.Replace(good, "BEGIN PRIVATE", "BEGIN", 1):     "damaged",
		strings.Replace(good, `"format": 2`, `"format": 3`, 1): "checksum does not match",
		newer.Encode(): "update Slipway",
	} {
		if err := os.WriteFile(f.State, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
		if _, err := f.Load(); err == nil || !strings.Contains(err.Error(), says) {
			t.Errorf("want %q, got %v", says, err)
		}
	}
	if err := os.Remove(f.State); err != nil || os.Symlink("unmounted/state", f.State) != nil {
		t.Fatal("cannot make a link")
	}
	if _, err := f.Load(); err == nil {
		t.Error("a link to nowhere was taken for no state")
	}
}

// The fixtures are never to be edited: every later release must open them, whole. Their keys are throw-away ones.
func TestEveryFormatOpens(t *testing.T) {
	header := regexp.MustCompile(`(?m)^  "(checksum|format)": .*\n`)
	for format := 1; format <= Format; format++ {
		path := fmt.Sprintf("testdata/format%d.slipstate", format)
		s, err := Files{State: path}.Load()
		if err != nil || s == nil {
			t.Fatalf("%s: %v", path, err)
		}
		stored, err := os.ReadFile(path)
		if err != nil || header.ReplaceAllString(s.Encode(), "") != header.ReplaceAllString(string(stored), "") ||
			len(s.Nodes) != 2 {
			t.Errorf("%s does not come back whole: %v", path, err)
		}
		if _, err := Decode([]byte(strings.ReplaceAll(s.Encode(), "\n", "\r\n"))); err != nil || s.Format != Format {
			t.Errorf("%s, saved again and with other line ends: %v", path, err)
		}
	}
}

func TestASealedStateShowsNothing(t *testing.T) {
	identity, _ := age.GenerateX25519Identity()
	keyFile := filepath.Join(t.TempDir(), "key")
	if err := os.WriteFile(keyFile, []byte(identity.String()), 0o600); err != nil {
		t.Fatal(err)
	}
	for _, secret := range [][2]string{{keyFile, ""}, {"", "a passphrase"}} {
		plain, s := saved(t)
		f := plain
		var err error
		if f.Seal, err = NewSeal(secret[0], secret[1]); err != nil {
			t.Fatal(err)
		}
		if passphrase, ok := f.Seal.recipients[0].(*age.ScryptRecipient); ok {
			passphrase.SetWorkFactor(4) // the default takes a second for each file
		}
		before := f.Unsealed()
		if err := f.Save(s); err != nil || !before || f.Unsealed() {
			t.Fatalf("it was not encrypted: %v", err)
		}
		for _, path := range []string{f.State, f.Previous()} {
			if content, _ := os.ReadFile(path); !sealed(content) || strings.Contains(string(content), "PRIVATE KEY") {
				t.Errorf("%s is in the clear", path)
			}
		}
		if loaded, err := f.Load(); err != nil || loaded.Encode() != s.Encode() {
			t.Errorf("it does not come back: %v", err)
		}
		if _, err := plain.Load(); err == nil || !strings.Contains(err.Error(), "SLIPWAY_AGE_KEY_FILE") {
			t.Errorf("with no key: %v", err)
		}
	}
}
