package snapshot

import (
	"bytes"
	"crypto/sha256"
	"io"
	"strings"
	"testing"
	"time"

	"github.com/slipway-k8s/slipway/internal/state"
	"github.com/slipway-k8s/slipway/pki"
)

func TestNames(t *testing.T) {
	for _, text := range []string{
		"a_2030-01-01T00:00:00+01:00", "a_2030-01-01T00:00:00+01:00.zip", Dir + "/a_2030-01-01T00:00:00+01:00.zip",
	} {
		if name, err := Name(text); name != "a_2030-01-01T00:00:00+01:00" {
			t.Errorf("%s: got %q, %v", text, name, err)
		}
	}
	for _, text := range []string{"", "../a", "/etc/a.zip", "-a", "a b"} {
		if _, err := Name(text); err == nil {
			t.Errorf("%q passes", text)
		}
	}
}

func TestVerify(t *testing.T) {
	s, err := state.New(pki.Policy{}, time.Now())
	if err != nil {
		t.Fatal(err)
	}
	data := bytes.Repeat([]byte("etcd"), 1<<15)
	sum := sha256.Sum256(data)
	for says, c := range map[string]struct {
		content  []byte
		truncate bool
	}{
		"": {append(data, sum[:]...), false}, "cut short": {append(data, sum[:]...), true},
		"does not match": {data, false},
	} {
		f, err := NewFile()
		if err == nil {
			defer f.Discard()
			err = f.Pack("a", s.Encode(), func(w io.Writer) error { _, err := w.Write(c.content); return err })
		}
		if err != nil || c.truncate && f.Truncate(f.Reader().Size()/2) != nil {
			t.Fatal("cannot make the file: ", err)
		}
		got, err := f.Verify()
		if says == "" && (err != nil || string(got) != s.Encode()) || says != "" &&
			(err == nil || !strings.Contains(err.Error(), says)) {
			t.Errorf("want %q, got %v", says, err)
		}
	}
}
