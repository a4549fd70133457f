//go:build linux

package docker

import (
	"errors"
	"io"
	"os"
	"strings"
	"testing"

	"golang.org/x/sync/errgroup"
)

// file is in the stand-in's folder etc, and belongs to the user who runs the test.
func (s *standIn) file(name, content string) []File {
	return []File{{Path: s.path("etc/" + name), Content: content, Mode: 0o640, UID: os.Getuid(), GID: os.Getgid()}}
}

func TestRevertGoesBackToTheLastContentThatWasCommitted(t *testing.T) {
	s, ctx := newStandIn(t), t.Context()
	check(t, s.Put(ctx, s.file("a", "1")))
	check(t, s.Try(ctx, s.file("a", "2")))
	check(t, s.Try(ctx, s.file("a", "3")))
	same(t, s.files(), "a=3 a.slipway-previous=1")
	check(t, s.Revert(ctx, s.file("a", "")))
	same(t, s.files(), "a=1")
	check(t, s.Try(ctx, s.file("a", "4")))
	check(t, s.Commit(ctx, s.file("a", "")))
	check(t, s.Revert(ctx, s.file("a", "")))
	same(t, s.files(), "a=4")
	if info, err := os.Stat(s.path("etc/a")); err != nil || info.Mode() != 0o640 {
		t.Errorf("got %v, %v", info, err)
	}
}

func TestSomeoneElsesFileIsOverwrittenOnlyAfterAClaim(t *testing.T) {
	s, ctx := newStandIn(t), t.Context()
	s.write("etc/a", "theirs")
	ours := s.file("a", "ours")
	wantError(t, s.Put(ctx, ours), "is not Slipway's")
	check(t, s.Claim(ctx, []string{ours[0].Path}))
	check(t, s.Put(ctx, ours))
	// A run that resumes claims again, and must not replace the copy.
	check(t, s.Claim(ctx, []string{ours[0].Path}))
	changed, err := s.ChangedSinceClaim(ctx)
	check(t, err)
	same(t, strings.Join(changed, " "), ours[0].Path)
	check(t, s.RestoreClaimed(ctx, nil))
	same(t, s.files(), "a=theirs")
}

func TestADeletedFileLeavesTheLedger(t *testing.T) {
	s, ctx := newStandIn(t), t.Context()
	check(t, s.Put(ctx, append(s.file("a", "1"), s.file("ab", "2")...)))
	s.write("etc/a"+PreviousSuffix, "0")
	check(t, s.Delete(ctx, []string{s.path("etc/a")}))
	same(t, s.files(), "ab=2")
	ledger, err := os.ReadFile(s.path(Ledger))
	check(t, err)
	same(t, string(ledger), s.path("etc/ab")+"\n")
	check(t, s.Delete(ctx, []string{s.path("etc/ab")}))
	same(t, s.files(), "")
}

func TestOwnMakesAPrivateFolder(t *testing.T) {
	s := newStandIn(t)
	owner := strings.SplitN(s.file("", "")[0].Summary(), ":", 2)[1]
	before, err := s.Own(t.Context(), owner, []string{s.path("data")})
	check(t, err)
	same(t, before, owner)
	if info, err := os.Stat(s.path("data")); err != nil || info.Mode().Perm() != 0o700 {
		t.Errorf("got %v, %v", info, err)
	}
}

func TestAnUploadGetsItsNameOnlyIfItArrivesWhole(t *testing.T) {
	s, ctx := newStandIn(t), t.Context()
	check(t, s.Upload(ctx, s.path("etc/whole"), strings.NewReader("snapshot")))
	var back strings.Builder
	check(t, s.Download(ctx, s.path("etc/whole"), &back))
	same(t, back.String(), "snapshot")
	wantError(t, s.Download(ctx, s.path("etc/missing"), io.Discard), "read "+s.path("etc/missing"))

	s.write("bin/cat", "#!/bin/sh\ntr s z")
	wantError(t, s.Upload(ctx, s.path("etc/damaged"), strings.NewReader("snapshot")), "arrived damaged")
	same(t, s.files(), "whole=snapshot")
}

func TestCheckRoomLeavesSomeSpaceFree(t *testing.T) {
	s := newStandIn(t)
	// 500 of 1000 blocks of 1000 bytes are free, and a tenth of the disk must stay free.
	s.write("bin/stat", "#!/bin/sh\necho 500 1000 1000")
	check(t, s.CheckRoom(t.Context(), s.path("not/there/yet"), 400_000))
	wantError(t, s.CheckRoom(t.Context(), s.dir, 400_001), "no space left")
}

func TestAFailedScriptReportsItsExitCodeAndOutput(t *testing.T) {
	s := newStandIn(t)
	_, err := s.ScriptWithInput(t.Context(), `cat; echo "$1" >&2; exit 3`, "from stdin\n", "from stderr")
	if exit, ok := errors.AsType[*ExitError](err); !ok || exit.Code != 3 {
		t.Fatalf("got %v", err)
	}
	same(t, err.Error(), "exit code 3:\n  | from stdin\n  | from stderr")
}

func TestASessionRunsUntilItIsClosed(t *testing.T) {
	s := newStandIn(t)
	s.write("etc/beats", "")
	session, err := s.ScriptSession(t.Context(), `echo ready; while read -r _; do printf x >>etc/beats; done`)
	check(t, err)
	same(t, session.Greeting, "ready")
	session.Beat()
	session.Beat()
	session.Close(t.Context())
	<-session.Ended()
	same(t, s.files(), "beats=xx")
}

func TestStepsOfOneHostMayChangeFilesAtTheSameTime(t *testing.T) {
	s, ctx := newStandIn(t), t.Context()
	names, shared := strings.Fields("a b c d"), s.file("shared", "new")
	for _, name := range append(names, "shared") {
		check(t, s.Put(ctx, s.file(name, "old")))
	}
	check(t, s.Try(ctx, shared))
	s.write("bin/fsync", "#!/bin/sh\nsleep 0.05\n") // a slow disk
	var steps errgroup.Group
	for _, name := range names {
		steps.Go(func() error {
			return errors.Join(s.Commit(ctx, shared), s.Delete(ctx, []string{s.path("etc/" + name)}))
		})
	}
	check(t, steps.Wait())
	same(t, s.files(), "shared=new")
	ledger, err := os.ReadFile(s.path(Ledger))
	check(t, err)
	same(t, string(ledger), s.path("etc/shared")+"\n")
}
