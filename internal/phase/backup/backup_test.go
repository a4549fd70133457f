package backup

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/slipway-k8s/slipway/docker"
	"github.com/slipway-k8s/slipway/internal/actual"
	"github.com/slipway-k8s/slipway/internal/bucket"
	"github.com/slipway-k8s/slipway/internal/etcd"
	"github.com/slipway-k8s/slipway/internal/plan"
	"github.com/slipway-k8s/slipway/internal/snapshot"
	"github.com/slipway-k8s/slipway/internal/state"
	"github.com/slipway-k8s/slipway/services"
	"github.com/slipway-k8s/slipway/test/phasetest"
)

// standInShells is a control plane with a shell for each place.
type standInShells map[string]docker.Shell

func (s standInShells) Shell(place string) docker.Shell { return s[place] }

// withFreeBlocks is a shell that only says how much room its disk has, and takes any upload.
func withFreeBlocks(free int) docker.Shell {
	return func(_ context.Context, _ string, _ []string, _ io.Reader, stdout io.Writer) error {
		_, err := fmt.Fprintln(stdout, free, 1000, 4096)
		return err
	}
}

func TestASnapshotCountsAsTakenIfAnyHostHasIt(t *testing.T) {
	file := newFile(t)
	shells := standInShells{"h1": withFreeBlocks(900), "full": withFreeBlocks(0)}
	for _, c := range []struct{ hosts, taken, logged, err string }{
		{"h1", "s", "s.zip on h1", ""},
		{"full h1", "s", "not every host has the snapshot", ""},
		{"full", "", "", "full: no space left"},
	} {
		log, logged := newLog()
		env := &plan.Env{ControlPlane: shells, Log: log}
		step := SaveSnapshot{Name: "s", Hosts: strings.Fields(c.hosts)}
		phasetest.WantError(t, step.copyToHosts(t.Context(), env, file), c.err)
		if env.LastSnapshot != c.taken || !strings.Contains(logged.String(), c.logged) {
			t.Errorf("%s: the last snapshot is %q, and the log is %q", c.hosts, env.LastSnapshot, logged.String())
		}
	}
}

func newFile(t *testing.T) snapshot.File {
	t.Helper()
	file, err := snapshot.NewFile()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(file.Discard)
	return file
}

func newLog() (*logrus.Logger, *strings.Builder) {
	log, logged := logrus.New(), new(strings.Builder)
	log.SetOutput(logged)
	return log, logged
}

// standInEtcd streams its data, and then the hash of "data", as etcd ends a snapshot with a hash.
type standInEtcd string

func (e standInEtcd) Snapshot(_ context.Context, to io.Writer) error {
	_, err := fmt.Fprintf(to, "%s%s", e, sha256.Sum256([]byte("data")))
	return err
}

func TestADamagedSnapshotIsStoredNowhere(t *testing.T) {
	for data, want := range map[standInEtcd]struct{ files, taken, err string }{
		"data": {"out.zip", "s", ""}, "date": {"", "", "damaged"},
	} {
		dir := t.TempDir()
		log, _ := newLog()
		env := &plan.Env{ControlPlane: standInShells{"h1": withFreeBlocks(900)}, Log: log}
		step := SaveSnapshot{Name: "s", Hosts: []string{"h1"}, Output: filepath.Join(dir, "out.zip")}
		phasetest.WantError(t, step.Take(t.Context(), env, data, newFile(t)), want.err)
		if files := phasetest.List(t, dir); files != want.files || env.LastSnapshot != want.taken {
			t.Errorf("%s: the files are %q, and the last snapshot is %q", data, files, env.LastSnapshot)
		}
	}
}

// standInBucket stores one file, after any bytes that it has already.
type standInBucket struct {
	stored bytes.Buffer
	getErr error
}

func (b *standInBucket) URL(file string) string { return "s3://" + file }

func (b *standInBucket) Put(_ context.Context, _ string, content *io.SectionReader) error {
	_, err := b.stored.ReadFrom(content)
	return err
}

func (b *standInBucket) Get(_ context.Context, _ string, to io.Writer) error {
	_, err := b.stored.WriteTo(to)
	return cmp.Or(b.getErr, err)
}

func TestAnUploadIsReadBackIfTheCredentialsAllowIt(t *testing.T) {
	file := newFile(t)
	if err := file.Pack("s", "state", func(io.Writer) error { return nil }); err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct {
		store       *standInBucket
		logged, err string
	}{
		{&standInBucket{}, "the snapshot is s3://s.zip", ""},
		{&standInBucket{getErr: bucket.ErrRefused}, "may not read", ""},
		{&standInBucket{getErr: errors.New("outage")}, "", "outage"},
		{&standInBucket{stored: *bytes.NewBufferString("extra")}, "", "does not read back"},
	} {
		log, logged := newLog()
		phasetest.WantError(t, SaveSnapshot{Name: "s", Upload: true}.upload(t.Context(), c.store, log, file), c.err)
		if !strings.Contains(logged.String(), c.logged) {
			t.Errorf("want %q in %q", c.logged, logged)
		}
	}
}

func TestDeletionsKeepTheNewestOldDataAndOtherSnapshots(t *testing.T) {
	dir := t.TempDir()
	phasetest.WriteFiles(t, dir, map[string]string{
		"member/db": "", "member.before-2025/db": "", "member.before-2026/db": "", "a b.zip": "", "keep.zip": "",
	})
	env := &plan.Env{ControlPlane: standInShells{"h1": phasetest.LocalShell}}
	old := DeleteOldData{Place: "h1", Dir: dir}
	for _, step := range []plan.Step{old, old, DeleteSnapshots{Host: "h1", Paths: []string{dir + "/a b.zip"}}} {
		if err := step.Run(t.Context(), env, nil); err != nil || !step.Describe().Destroys {
			t.Errorf("%s failed, or needs no yes: %v", step.Describe(), err)
		}
	}
	if left := phasetest.List(t, dir); left != "keep.zip member member.before-2026" {
		t.Error(left)
	}
}

func TestEachRestoreMovesTheRevisionPastAllEarlierRestores(t *testing.T) {
	from := Source{State: &state.State{Nodes: []state.Node{{Name: "gone"}}}}
	current := &state.State{Restoring: "s"}
	for _, want := range []string{"--bump-revision=1000000000", "--bump-revision=2000000000"} {
		if flags := from.Flags(current, "name", "url", "name=url"); !slices.Contains(flags, want) {
			t.Errorf("want %s in %v", want, flags)
		}
		from.NoteRestored(current, time.Now())
	}
	if current.Restoring != "" || !current.Restored || len(current.LeavingNodes()) != 1 {
		t.Errorf("restoring %q, restored %t, nodes %v", current.Restoring, current.Restored, current.Nodes)
	}
}

func TestTheNoteSaysWhatARestoreLoses(t *testing.T) {
	now := time.Now()
	for _, c := range []struct {
		from  Source
		says  string
		loses bool
	}{
		{Source{Survivor: "h1"}, "the data on h1", true},
		{Source{}, "does not say when", true},
		{Source{Taken: now.Add(-5 * time.Hour)}, "is 5h old", true},
		{Source{Taken: now.Add(time.Hour), Rehearse: true}, "is 0s old", false},
	} {
		if got := c.from.Note(now); !strings.Contains(got, c.says) || strings.HasSuffix(got, "is lost.") != c.loses {
			t.Error(got)
		}
	}
}

func TestARehearsalAndARealClusterShareNoHostAndNoFolder(t *testing.T) {
	c, used := phasetest.Config(t, "ecw", ""), phasetest.EmptyHost("192.0.2.1")
	used.Facts.Contents[services.MarkerPath] = `{"clusterID": "a"}`
	for _, row := range []struct {
		seen     actual.Cluster
		rehearse bool
		want     string
	}{
		{actual.Cluster{}, true, ""},
		{actual.Cluster{State: &state.State{Rehearsal: true}}, true, ""},
		{actual.Cluster{State: &state.State{Rehearsal: true}}, false, "add --rehearse"},
		{actual.Cluster{State: &state.State{}}, true, "a folder of its own"},
		{actual.Cluster{Hosts: map[string]*actual.Host{"h1": used}}, true, "needs empty ones"},
	} {
		phasetest.WantError(t, checkRehearsal(c, row.seen, row.rehearse), row.want)
	}
}

func TestEtcdIsRebuiltOnlyWithoutAQuorumAndFromAHostWithData(t *testing.T) {
	c, h := phasetest.Config(t, "ecw", ""), phasetest.EmptyHost("192.0.2.1")
	seen := actual.Cluster{State: &state.State{}, Hosts: map[string]*actual.Host{"h1": h}}
	phasetest.WantError(t, CheckSurvivor(c, seen, "h1"), "none of etcd's data")
	h.Facts.Exists[services.FoldersOf(c).EtcdData()] = true
	phasetest.WantError(t, CheckSurvivor(c, seen, "h1"), "")
	seen.Etcd = etcd.Members{{Healthy: true}}
	phasetest.WantError(t, CheckSurvivor(c, seen, "h1"), "has a quorum")
	seen.State.Restoring = "s"
	phasetest.WantError(t, CheckSurvivor(c, seen, "h1"), "a restore was interrupted")
}
