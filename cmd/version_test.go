package cmd

import (
	"runtime/debug"
	"testing"
)

func TestVersionNamesTheCommit(t *testing.T) {
	const commit = "0123456789abcdef0123456789abcdef01234567"
	for _, test := range []struct{ module, revision, modified, want string }{
		{"v1.2.0", commit, "false", "v1.2.0 (commit 0123456789ab)"},
		{"v1.2.0+dirty", commit, "true", "v1.2.0+dirty (commit 0123456789ab, with changes)"},
		{"v0.0.0-20260102030405-0123456789ab", "", "", "v0.0.0-20260102030405-0123456789ab (commit 0123456789ab)"},
		{"v1.2.1-0.20260102030405-0123456789ab", "", "", "v1.2.1-0.20260102030405-0123456789ab (commit 0123456789ab)"},
		{"v1.2.0", "", "", "v1.2.0"},
		{"(devel)", "", "", "devel"},
	} {
		info := &debug.BuildInfo{Main: debug.Module{Version: test.module}, Settings: []debug.BuildSetting{
			{Key: "vcs.revision", Value: test.revision}, {Key: "vcs.modified", Value: test.modified},
		}}
		if got := versionOf(info); got != test.want {
			t.Errorf("got %q, want %q", got, test.want)
		}
	}
}
