//go:build lab && bench

package e2e

import (
	"archive/tar"
	"bufio"
	"crypto/sha256"
	"crypto/tls"
	"encoding/base64"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"
)

// A standInEngine answers as the Docker of a worker would, as far as joining a cluster and staying in it goes.
// It keeps containers, images and files in memory, runs nothing, and refuses what it does not know.
type standInEngine struct {
	address string
	started onStart

	mu         sync.Mutex
	containers map[string]*standInContainer
	images     []string
	files      map[string]standInFile
	execs      [][]string
}

// onStart is told of each container that starts.
type onStart func(engine *standInEngine, container string, flags map[string]string) error

type standInContainer struct {
	Image   string
	Labels  map[string]string
	Cmd     []string
	running bool
}

type standInFile struct{ content, modeAndOwner string }

type object = map[string]any

func newStandInEngine(address string, started onStart) *standInEngine {
	return &standInEngine{address: address, started: started, containers: map[string]*standInContainer{}, files: map[string]standInFile{}}
}

func (e *standInEngine) content(path string) []byte {
	e.mu.Lock()
	defer e.mu.Unlock()
	return []byte(e.files[path].content)
}

func (e *standInEngine) kubeletPair() tls.Certificate {
	const leaf = "/etc/kubernetes/ssl/kube-kubelet"
	return must(tls.X509KeyPair(e.content(leaf+".pem"), e.content(leaf+"-key.pem")))
}

var apiVersion = regexp.MustCompile(`^/v1\.\d+`)

func (e *standInEngine) serve(conn io.ReadWriter) {
	for reader := bufio.NewReader(conn); ; {
		request, err := http.ReadRequest(reader)
		if err != nil {
			return
		}
		path := append(strings.Split(apiVersion.ReplaceAllString(request.URL.Path, ""), "/")[1:], "", "")
		if path[0] == "exec" && path[2] == "start" {
			e.attach(conn, reader, must(strconv.Atoi(path[1])))
			return
		}
		e.mu.Lock()
		code, body := e.answer(request, path)
		e.mu.Unlock()
		_, _ = io.Copy(io.Discard, request.Body)
		recorder := httptest.NewRecorder()
		recorder.Header().Set("Api-Version", "1.45")
		recorder.Header().Set("Content-Type", "application/json")
		if recorder.WriteHeader(code); body != nil {
			_ = json.NewEncoder(recorder).Encode(body)
		}
		response := recorder.Result() //nolint:bodyclose // Write closes it
		response.ContentLength = int64(recorder.Body.Len())
		out := bufio.NewWriter(conn)
		if response.Write(out) != nil || out.Flush() != nil {
			return
		}
	}
}

func (e *standInEngine) answer(r *http.Request, path []string) (int, any) {
	switch query := r.URL.Query(); path[0] + "/" + path[1] {
	case "_ping/":
		return http.StatusOK, nil
	case "info/":
		return http.StatusOK, object{
			"ServerVersion": "26.1.5", "OSType": "linux", "Architecture": "x86_64", "NCPU": 4, "CgroupDriver": "systemd", "CgroupVersion": "2", "SystemTime": time.Now(),
		}
	case "images/json":
		return http.StatusOK, []object{{"RepoTags": e.images}}
	case "images/create":
		e.images = append(e.images, query.Get("fromImage")+":"+query.Get("tag"))
		return http.StatusOK, nil
	case "containers/json":
		list := []object{}
		for name, c := range e.containers {
			list = append(list, object{"Id": e.id(name), "Names": []string{"/" + name}, "Image": c.Image, "Labels": c.Labels, "State": c.state()})
		}
		return http.StatusOK, list
	case "containers/create":
		e.containers[query.Get("name")] = new(standInContainer)
		_ = json.NewDecoder(r.Body).Decode(e.containers[query.Get("name")])
		return http.StatusCreated, object{"Id": e.id(query.Get("name"))}
	}
	switch path[0] {
	case "exec":
		return http.StatusOK, object{"ExitCode": map[bool]int{true: 127}[e.execs[must(strconv.Atoi(path[1]))] != nil]}
	case "distribution":
		return http.StatusOK, object{}
	case "containers":
		name := strings.TrimSuffix(path[1], e.id(""))
		if c := e.containers[name]; c != nil {
			return e.container(r, name, c, path[2])
		}
	}
	return http.StatusNotFound, object{"message": "the stand-in has no " + r.URL.Path}
}

// id differs from host to host, since hosts that show the same container are taken for one machine.
func (e *standInEngine) id(container string) string {
	return container + "-on-" + e.address
}

func (c *standInContainer) state() string {
	return map[bool]string{true: "running", false: "created"}[c.running]
}

func (e *standInEngine) container(r *http.Request, name string, c *standInContainer, verb string) (int, any) {
	switch r.Method + " " + verb {
	case "GET json":
		return http.StatusOK, object{"Id": e.id(name), "Name": "/" + name, "Config": c, "State": object{"Status": c.state()}}
	case "DELETE ":
		delete(e.containers, name)
	case "POST start":
		flags := map[string]string{}
		for _, word := range c.Cmd {
			if strings.HasPrefix(word, "/opt/cni/bin/") {
				e.files[word] = standInFile{}
			} else if flag, value, ok := strings.Cut(word, "="); ok {
				flags[strings.TrimPrefix(flag, "--")] = value
			}
		}
		if !c.running {
			if err := e.started(e, name, flags); err != nil {
				return http.StatusInternalServerError, object{"message": err.Error()}
			}
		}
		c.running = true
	case "POST wait":
		return http.StatusOK, object{"StatusCode": 0}
	case "POST exec":
		var exec struct{ Cmd []string }
		_ = json.NewDecoder(r.Body).Decode(&exec)
		e.execs = append(e.execs, exec.Cmd)
		return http.StatusCreated, object{"Id": strconv.Itoa(len(e.execs) - 1)}
	case "PUT archive":
		archive := tar.NewReader(r.Body)
		for header, err := archive.Next(); err == nil; header, err = archive.Next() {
			e.files["/"+header.Name] = standInFile{content: string(must(io.ReadAll(archive)))}
		}
		return http.StatusOK, nil
	default:
		return http.StatusNotImplemented, object{"message": "the stand-in cannot " + verb}
	}
	return http.StatusNoContent, nil
}

// attach plays a command. One that it knows is forgotten, which is how its exit code is 0.
func (e *standInEngine) attach(conn io.Writer, input io.Reader, id int) {
	e.mu.Lock()
	output, known := e.play(e.execs[id])
	if known {
		if argv := e.execs[id]; len(argv) > 2 && strings.HasSuffix(argv[2], "succeeded'") {
			output += "\x00succeeded"
		}
		e.execs[id] = nil
	}
	e.mu.Unlock()
	frame := binary.BigEndian.AppendUint32([]byte{1, 0, 0, 0}, uint32(len(output)))
	fmt.Fprintf(conn, "HTTP/1.1 101 UPGRADED\r\nConnection: Upgrade\r\nUpgrade: tcp\r\n\r\n%s%s", frame, output)
	if output == "listening\n" {
		_, _ = io.Copy(io.Discard, input)
	}
}

func (e *standInEngine) play(argv []string) (output string, known bool) {
	if argv[0] == "/bin/cat" {
		return "in place\n", true
	}
	if strings.HasSuffix(argv[3], "/ctr") {
		return "cri ok\n", slices.Contains(argv, "plugins")
	}
	switch script, args := argv[4], argv[5:]; {
	case strings.Contains(script, "Prints facts"):
		return e.facts(args[2:]), true
	case strings.Contains(script, "Describes a machine"):
		return "cgroup cpu\ncgroup cpuset\ncgroup memory\n", true
	case strings.Contains(script, "Moves staged files"):
		// The benchmarks also run the last release, whose script has fewer arguments before the files.
		files := args[3:]
		if strings.Contains(script, "FOREIGN-PATHS") {
			files = args[5:]
		}
		for i, file := range slices.Collect(slices.Chunk(files, 3)) {
			staged := args[0] + "/" + strconv.Itoa(i)
			e.files[file[0]] = standInFile{e.files[staged].content, file[1] + ":" + file[2]}
			delete(e.files, staged)
		}
		return "", true
	case strings.Contains(script, "command -v docker"):
		return "", true
	case strings.Contains(script, "httpd"):
		return "listening\n", true
	case strings.Contains(script, "traceroute"):
		return "1 ms\n", true
	}
	return "the stand-in does not know this script:\n" + argv[4], false
}

func (e *standInEngine) facts(questions []string) string {
	var out strings.Builder
	fmt.Fprintf(&out, "address %s eth0\ndefault eth0\nnameserver 192.0.2.53 /etc/resolv.conf\n", e.address)
	for question := range slices.Chunk(questions, 2) {
		if file, exists := e.files[question[1]]; exists && question[0] == "read" {
			fmt.Fprintln(&out, "content", base64.StdEncoding.EncodeToString([]byte(file.content)), question[1])
		}
	}
	for path, file := range e.files {
		// The CNI plugins, which a container put there, are not in the ledger.
		if fmt.Fprintln(&out, "exists", path); file.modeAndOwner != "" {
			fmt.Fprintf(&out, "sum %x %s\nstat %s %[2]s\n", sha256.Sum256([]byte(file.content)), path, file.modeAndOwner)
		}
	}
	return out.String()
}
