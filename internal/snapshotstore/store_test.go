package snapshotstore

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"filippo.io/age"
	"github.com/sirupsen/logrus"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/docker"
	"github.com/slipway-k8s/slipway/internal/controlplane"
	"github.com/slipway-k8s/slipway/internal/hosting"
	"github.com/slipway-k8s/slipway/internal/observe"
	"github.com/slipway-k8s/slipway/internal/plan"
	"github.com/slipway-k8s/slipway/internal/snapshot"
	"github.com/slipway-k8s/slipway/internal/state"
	"github.com/slipway-k8s/slipway/pki"
)

// hostFiles stands in for the control plane: it has each place's snapshots, by name. All are from the same second.
type hostFiles struct {
	controlplane.Access
	places map[string]map[string][]byte
}

func (h hostFiles) Shell(place string) docker.Shell {
	return func(_ context.Context, _ string, args []string, _ io.Reader, out io.Writer) error {
		var answer []byte
		for name, content := range h.places[place] {
			switch args[0] {
			case snapshot.Dir:
				answer = fmt.Appendf(answer, "1700000000 %d %s.zip\n", len(content), name)
			case snapshot.Path(name):
				answer = content
			}
		}
		_, err := out.Write(answer)
		return err
	}
}

func sessionWith(places map[string]map[string][]byte) *observe.Session {
	logger := logrus.New()
	logger.SetOutput(io.Discard)
	s := &observe.Session{Config: &config.Config{}, Env: &plan.Env{}, ControlPlane: hostFiles{places: places}}
	s.Options.Log = logger
	for _, place := range slices.Sorted(maps.Keys(places)) {
		s.Actual.HostCluster.Pods = append(s.Actual.HostCluster.Pods, hosting.Pod{Name: place, Helper: true})
	}
	return s
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func newState() *state.State { return must(state.New(pki.Policy{}, time.Now())) }

func packed(t *testing.T, stored string) []byte {
	t.Helper()
	file := must(snapshot.NewFile())
	defer file.Discard()
	sum := sha256.Sum256(nil)
	err := file.Pack("a", stored, func(to io.Writer) error {
		_, err := to.Write(sum[:])
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	return must(io.ReadAll(file.Reader()))
}

func TestOneGoodCopyIsEnough(t *testing.T) {
	keys := newState()
	good := packed(t, keys.Encode())
	s := sessionWith(map[string]map[string][]byte{"h1": {"a": good[:99], "b": nil}, "h2": {"a": good}})
	file := filepath.Join(t.TempDir(), "a.zip")
	if err := os.WriteFile(file, good, 0o600); err != nil {
		t.Fatal(err)
	}
	for _, name := range []string{"a", file} {
		source := must(Query{Name: name}.Fetch(t.Context(), s))
		source.File.Discard()
		if source.State.ClusterID != keys.ClusterID {
			t.Errorf("%s has another state", name)
		}
	}
	for name, want := range map[string]string{"b": "no good copy", "c": "they have: a, b", "../c": "no file here"} {
		_, err := Query{Name: name}.Fetch(t.Context(), s)
		if err = cmp.Or(Query{Name: name}.Check(), err); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%s: want %q, got %v", name, want, err)
		}
	}
}

func TestAnEncryptedStateNeedsItsKeyOrTheLocalState(t *testing.T) {
	keys, identity := newState(), must(age.GenerateX25519Identity())
	sealed := []byte(must(keys.SealedTo([]string{identity.Recipient().String()})))
	s := sessionWith(nil)
	s.Actual.State = newState()
	if _, err := (Query{}).decodeState(s, sealed); !strings.Contains(fmt.Sprint(err), "SLIPWAY_SNAPSHOT_KEY_FILE") {
		t.Errorf("with no key: %v", err)
	}
	if must(Query{UseLocalState: true}.decodeState(s, sealed)).ClusterID != s.Actual.State.ClusterID {
		t.Error("the local state is not used")
	}
	s.Options.SnapshotKeyFile = filepath.Join(t.TempDir(), "key")
	if err := state.WritePrivate(s.Options.SnapshotKeyFile, identity.String()); err != nil {
		t.Fatal(err)
	}
	if must(Query{UseLocalState: true}.decodeState(s, sealed)).ClusterID != keys.ClusterID {
		t.Error("the snapshot's own state is not preferred")
	}
}

func TestAnEarlierClustersSnapshotGivesNoState(t *testing.T) {
	ours := newState()
	s := sessionWith(map[string]map[string][]byte{"h1": {
		"a": packed(t, newState().Encode()), "b": packed(t, ours.Encode()),
	}})
	s.Actual.HostCluster.ClusterID = ours.ClusterID
	if must(NewestState(t.Context(), s)).ClusterID != ours.ClusterID {
		t.Error("got the earlier cluster's state")
	}
}

func TestASnapshotIsNotOverwrittenAndIsRemovedWhereItIs(t *testing.T) {
	s := sessionWith(map[string]map[string][]byte{"h1": {"a": nil}, "h2": {"b": nil}, "h3": {"a": nil}})
	if _, err := PlanSave(t.Context(), s, "a", "", nil); !strings.Contains(fmt.Sprint(err), "already exists") {
		t.Errorf("saving again: %v", err)
	}
	var places []string
	for step := range must(PlanRemove(t.Context(), s, "a", nil)).Steps() {
		places = append(places, step.Describe().Host)
	}
	if !slices.Equal(places, []string{"h1", "h3"}) {
		t.Errorf("removed from %v", places)
	}
}

func TestUnencryptedKeysAndRehearsalsStayOutOfTheBucket(t *testing.T) {
	s := sessionWith(nil)
	s.Actual.State = &state.State{}
	s3 := config.S3{Bucket: "backups", Endpoint: "s3.example", AccessKey: "a", SecretKey: "b"} // never contacted
	settings := &s.Config.Services.Etcd.Backup
	settings.S3 = s3
	if _, err := BucketForUpload(s, nil); !errors.Is(err, config.ErrKeysInTheClear) {
		t.Errorf("with unencrypted keys: %v", err)
	}
	settings.AllowUnencryptedKeys = true
	if must(BucketForUpload(s, nil)) == nil {
		t.Error("allow_unencrypted_keys has no effect")
	}
	s.Actual.State.Rehearsal = true
	if _, err := BucketForUpload(s, &s3); err == nil || must(BucketForUpload(s, nil)) != nil {
		t.Error("a rehearsal may change a bucket")
	}
	settings.AllowUnencryptedKeys = false
	HoldBackUploads(t.Context(), s)
	if s.Config.Services.Etcd.Backup.S3.Bucket != "" {
		t.Error("the schedule would upload unencrypted keys")
	}
}
