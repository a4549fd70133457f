package standin

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/slipway-k8s/slipway/docker"
	"github.com/slipway-k8s/slipway/services"
)

type execution struct {
	Cmd         []string
	AttachStdin bool
	code        int
}

// attach plays a command. A session greets first, and lasts until its input ends.
func (h *Host) attach(conn io.Writer, input io.Reader, id int) {
	_, _ = io.WriteString(conn, "HTTP/1.1 101 UPGRADED\r\nConnection: Upgrade\r\nUpgrade: tcp\r\n\r\n")
	var e *execution
	h.cluster.locked(func() { e = h.execs[id] })
	script, args := strings.Join(e.Cmd, " "), []string(nil)
	if len(e.Cmd) > 4 && e.Cmd[3] == "sh" {
		script, args = strings.TrimPrefix(e.Cmd[4], docker.Flush), e.Cmd[5:]
	}
	switch {
	case strings.Contains(script, "flock"):
		h.holdLock(conn, input, args[0])
		return
	case strings.Contains(script, "httpd"):
		_, _ = conn.Write(frame(1, "listening\n"))
		_, _ = io.Copy(io.Discard, input)
		return
	}
	var stdin []byte
	if e.AttachStdin {
		stdin, _ = io.ReadAll(input)
	}
	var output string
	var err error
	h.cluster.locked(func() {
		if output, err = h.play(script, args, string(stdin)); err != nil {
			e.code = 1
		}
	})
	if err != nil {
		_, _ = conn.Write(frame(2, err.Error()))
		return
	}
	_, _ = conn.Write(frame(1, output))
}

func (h *Host) holdLock(conn io.Writer, input io.Reader, holder string) {
	var other, freed string
	uptime := func() string { return fmt.Sprintf("%.3f", float64(time.Now().UnixMilli())/1000) }
	h.cluster.locked(func() { other, freed, h.lockedBy = h.lockedBy, h.freedAt, cmp.Or(h.lockedBy, holder) })
	if other != "" {
		_, _ = conn.Write(frame(1, "held "+other+"\n"))
		return
	}
	_, _ = conn.Write(frame(1, "locked "+uptime()+" "+freed+"\n"))
	_, _ = io.Copy(io.Discard, input)
	h.cluster.locked(func() { h.lockedBy, h.freedAt = "", uptime() })
}

// FreeLockAt sets when the last run gave the host's lock up.
func (h *Host) FreeLockAt(at time.Time) {
	h.cluster.locked(func() { h.freedAt = fmt.Sprint(at.Unix()) })
}

// Lock takes the host's lock, as another run would.
func (h *Host) Lock(holder string) { h.cluster.locked(func() { h.lockedBy = holder }) }

// play knows a script by some of its text. It fails the test on any other script.
func (h *Host) play(script string, args []string, stdin string) (string, error) {
	has := func(parts ...string) bool {
		return slices.ContainsFunc(parts, func(part string) bool { return strings.Contains(script, part) })
	}
	switch {
	case has("Prints facts"):
		return h.facts(args[2:]), nil
	case has("Describes a machine"):
		return "cgroup cpu\ncgroup cpuset\ncgroup memory\n", nil
	case has("Times writes"):
		return "50 0.10 0.15\n", nil
	case has("Moves staged files"):
		h.put(args[0], args[2], strings.Fields(args[3]), args[5:])
	case has("Deletes the content that files had", "Puts back the content that files had"):
		for _, path := range args[1:] {
			if kept, exists := h.files[path+args[0]]; exists && has("Puts back") {
				h.files[path] = kept
			}
			delete(h.files, path+args[0])
		}
	case has(`cat >"$1.partial"`):
		h.files[args[0]] = file{content: stdin}
	case script == `cat "$1"`, has(`head -c 1048577 "$1"`):
		return h.files[args[0]].content, nil
	case has("Deletes files, and takes them out"), script == `rm -f "$1"`, script == `rm -f "$@"`, script == `rm -rf "$1"`:
		for _, path := range args {
			h.deleteTree(path)
		}
	case has(`rm -rf "$1"/member`):
		h.deleteTree(args[0])
	case has("Keeps an etcd member's data under another name"):
		h.setDataAside(args[2] != "")
	case has("*.zip 2>/dev/null"):
		return h.listSnapshots(), nil
	case has("stat -f"):
		return "1000000000 1000000000 4096", nil
	case has("du -skc"):
		return "1", nil
	case has("traceroute"):
		return "1 ms\n", nil
	case has("plugins ls"):
		return "cri ok\n", nil
	case has("etcdctl endpoint health"):
		if !h.cluster.hasQuorum() {
			return "", errors.New("no leader")
		}
	case len(args) > 4 && args[4] == services.MarkerPath:
		h.cleanFiles(args[len(args)-1])
	// These change or read only what the stand-in does not have: owners, programs, pods, interfaces and firewalls.
	case has("Gives folders to an owner", "Gives an uploaded file", `[ -x "$3" ]`, `test -x "$TOOL"`, "ctr images ls", "kubepods",
		"cni0", "iptables", "ipset", "registries' CAs", "each pod's UID", "rmdir \"$@\"", "member.before-*;", `cp -a "$1/member"`):
	default:
		h.cluster.t.Errorf("%s: the stand-in does not know this script:\n%s", h.Name, script)
		return "", errors.New("unknown script")
	}
	return "", nil
}

func (h *Host) put(stage, keepAs string, foreign, args []string) {
	for i, target := range slices.Collect(slices.Chunk(args, 3)) {
		staged, path := stage+"/"+strconv.Itoa(i), target[0]
		old, exists := h.files[path]
		if _, kept := h.files[path+keepAs]; exists && !kept {
			h.files[path+keepAs] = old
		}
		isForeign := slices.Contains(foreign, path)
		if _, kept := h.files[path+docker.OriginalSuffix]; isForeign && !kept {
			h.files[path+docker.OriginalSuffix] = old
		}
		h.files[path] = file{h.files[staged].content, target[1] + ":" + target[2], isForeign}
		delete(h.files, staged)
	}
}

func (h *Host) facts(questions []string) string {
	var out strings.Builder
	fmt.Fprintf(&out, "address %s eth0\ndefault eth0\nnameserver 192.0.2.53 /etc/resolv.conf\n", h.Address)
	for port, l := range listeners() {
		if h.runs(l.container) || port == services.APIPort && h.runs(services.APIProxy) {
			fmt.Fprintf(&out, "tcp %X\n", port)
		}
	}
	for question := range slices.Chunk(questions, 2) {
		if f, exists := h.files[question[1]]; exists && question[0] == "read" {
			fmt.Fprintln(&out, "content", base64.StdEncoding.EncodeToString([]byte(f.content)), question[1])
		} else if f.foreign && question[0] == "foreign" {
			fmt.Fprintf(&out, "foreign %s\nsum %s %[1]s\nstat %[3]s %[1]s\n", question[1], docker.Sum(f.content), f.stat)
		}
	}
	for path, f := range h.files {
		fmt.Fprintln(&out, "exists", path)
		if original, isCopy := strings.CutSuffix(path, docker.PreviousSuffix); isCopy {
			fmt.Fprintln(&out, "kept", original)
		} else if f.stat != "" && !f.foreign {
			fmt.Fprintf(&out, "sum %s %s\nstat %s %[2]s\n", docker.Sum(f.content), path, f.stat)
		}
	}
	return out.String()
}

func (h *Host) listSnapshots() string {
	var out strings.Builder
	for path, f := range h.files {
		if name, found := strings.CutPrefix(path, services.SnapshotDir+"/"); found {
			fmt.Fprintln(&out, time.Now().Unix(), len(f.content), name)
		}
	}
	return out.String()
}

// cleanFiles keeps the snapshots, but for the cluster's first.
func (h *Host) cleanFiles(firstSnapshot string) {
	maps.DeleteFunc(h.files, func(path string, f file) bool {
		if f.foreign {
			return false
		}
		return !strings.HasPrefix(path, services.SnapshotDir) || strings.Contains(path, firstSnapshot)
	})
}

func (h *Host) setDataAside(restored bool) {
	if _, exists := h.files[etcdFolder+"/member"]; exists {
		h.files[fmt.Sprint(etcdFolder, "/member.before-", h.cluster.next())] = file{}
	}
	delete(h.files, etcdFolder+"/member")
	h.dataHash = 0
	if restored {
		h.deleteTree(etcdFolder + "/member.restoring")
		h.files[etcdFolder+"/member"] = file{}
		h.cluster.objects = map[string]object{}
		_ = json.Unmarshal(h.unpacked, &h.cluster.objects)
	}
}
