//go:build linux

package docker

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// standInCommandLine plays the docker command. A container is a file that holds its name, its state and its restart
// policy. The power fails, by a kill of the guard, at the call whose number is in $CUT.
const standInCommandLine = `#!/bin/sh
shift 2
cd "$HOST" && echo >>calls
[ "$(wc -l <calls)" != "$CUT" ] || { kill -9 "$(cat pid)"; exit 1; }
for last; do :; done
verb=$1
[ "$verb" != rename ] || last=$2
set_to() { echo "$1 $2 $3" >"$file"; }
[ "$verb" != rm ] || { shift; for word; do case $word in -*) ;; *) rm -f c-"$word" $(grep -ls "^$word " c-*) ;; esac; done; exit 0; }
file=c-$last
[ -e "$file" ] || file=$(grep -ls "^$last " c-*) || exit 1
read -r name state policy <"$file"
case $verb in
rename) ! grep -qs "^$3 " c-* && set_to "$3" "$state" "$policy" ;;
update) set_to "$name" "$state" "${2#*=}" ;;
stop) set_to "$name" stopped "$policy" ;;
start | restart) set_to "$name" running "$policy" ;;
logs) echo "log of $last" ;;
inspect) echo "$INSPECTED"; [ -z "$VERDICT" ] || ln -s "$VERDICT" guard/verdict ;;
esac
`

// runGuard runs the guard's script on a stand-in host, and once more if the power fails. It returns what the host has
// in the end.
func runGuard(t *testing.T, proceeds bool, env ...string) (host string, cut bool) {
	t.Helper()
	dir := t.TempDir()
	check(t, os.Mkdir(dir+"/guard", 0o700))
	for name, content := range map[string]string{
		"docker": standInCommandLine, "sleep": "#!/bin/sh\n", "c-OLD": "agent running always\n", "c-NEW": "agent-next stopped no\n",
		"file": "new\n", "file.kept": "old\n",
	} {
		check(t, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o700))
	}
	if proceeds {
		check(t, os.Symlink("NEW", dir+"/guard/new"))
	}
	run := func() error {
		cmd := exec.Command("/bin/sh", "-euc", `flush=true; echo $$ >"$HOST/pid"; `+withDockerCommand+guardProgram(), "sh",
			"socket", dir+"/guard", "guard", "2", "agent", "agent-previous", "agent-next", "OLD", "agent", ".kept", dir+"/file")
		cmd.Env = append([]string{"PATH=" + dir + ":" + os.Getenv("PATH"), "HOST=" + dir, "INSPECTED=true 0"}, env...)
		return cmd.Run()
	}
	if cut = run() != nil; cut {
		check(t, run())
	}
	out, err := exec.Command("/bin/sh", "-c", `cd "$0"; grep . c-* file*; readlink guard/verdict`, dir).Output()
	check(t, err)
	return strings.Join(strings.Fields(string(out)), " "), cut
}

const (
	kept   = "c-NEW:agent running always file:new keep"
	undone = "c-OLD:agent running always file:old undo"
)

func TestTheGuardKeepsAChangeOnlyOnTheWorkstationsWord(t *testing.T) {
	for name, c := range map[string]struct {
		proceeds  bool
		env, want string
	}{
		"the workstation comes back":        {true, "VERDICT=keep", kept},
		"the workstation never comes back":  {true, "VERDICT=", undone},
		"the new container exits":           {true, "INSPECTED=false 0", undone},
		"the run is killed before the swap": {false, "VERDICT=keep", undone},
	} {
		if got, _ := runGuard(t, c.proceeds, c.env); got != c.want {
			t.Errorf("%s: got %s", name, got)
		}
	}
}

func TestAfterAPowerCutAtAnyPointOneWholeContainerRuns(t *testing.T) {
	for _, verdict := range []string{"", "keep"} {
		for call, cut := 1, true; cut; call++ {
			var got string
			got, cut = runGuard(t, true, "VERDICT="+verdict, fmt.Sprint("CUT=", call))
			if got != undone && (got != kept || verdict == "") || call == 1 && !cut {
				t.Errorf("with the verdict %q, and a cut at call %d: %s", verdict, call, got)
			}
		}
	}
}

func TestFilesThatArriveAfterTheVerdictAreTakenBack(t *testing.T) {
	s := newStandIn(t)
	put := func(content string) error {
		file := File{Path: s.path("etc/a"), Content: content, Mode: 0o600, UID: os.Getuid(), GID: os.Getgid()}
		return s.put(t.Context(), []File{file}, PreviousSuffix, putUnlessDecided(s.dir))
	}
	check(t, put("proven"))
	check(t, os.Symlink("undo", s.path("verdict")))
	wantError(t, put("late"), "has stopped waiting")
	same(t, s.files(), "a=proven")
}
