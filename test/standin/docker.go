package standin

import (
	"archive/tar"
	"bufio"
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/slipway-k8s/slipway/services"
)

// CrashingFlag makes a container exit as soon as it is started.
const CrashingFlag = "crash-at-start"

type container struct {
	Image      string
	Labels     map[string]string
	Entrypoint []string
	Cmd        []string
	Env        []string

	id      string
	running bool
	started time.Time
}

func (c *container) flag(name string) string {
	for _, word := range c.Cmd {
		if value, found := strings.CutPrefix(word, "--"+name+"="); found {
			return value
		}
	}
	return ""
}

func (c *container) state() string {
	if c.running {
		return "running"
	}
	return "exited"
}

func (h *Host) serveDocker(conn io.ReadWriter) {
	reader := bufio.NewReader(conn)
	for request, err := http.ReadRequest(reader); err == nil; request, err = http.ReadRequest(reader) {
		body, _ := io.ReadAll(request.Body)
		path := strings.Split(request.URL.Path+"///", "/")[1:]
		if strings.HasPrefix(path[0], "v1.") {
			path = path[1:]
		}
		if path[0] == "exec" && path[2] == "start" {
			h.attach(conn, reader, must(strconv.Atoi(path[1])))
			return
		}
		var code int
		var answer any
		var encoded []byte
		h.cluster.locked(func() {
			code, answer = h.answer(request, path, body)
			if encoded, _ = answer.([]byte); encoded == nil && answer != nil {
				encoded = must(json.Marshal(answer))
			}
		})
		header := fmt.Sprintf("HTTP/1.1 %d -\r\nApi-Version: 1.45\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n", code, len(encoded))
		if _, err := conn.Write(append([]byte(header), encoded...)); err != nil {
			return
		}
	}
}

func (h *Host) answer(r *http.Request, path []string, body []byte) (int, any) {
	switch query := r.URL.Query(); path[0] + "/" + path[1] {
	case "_ping/":
		return http.StatusOK, nil
	case "info/":
		return http.StatusOK, object{
			"ServerVersion": "26.1.5", "OSType": "linux", "Architecture": "x86_64", "NCPU": 4,
			"CgroupDriver": "systemd", "CgroupVersion": "2", "SystemTime": time.Now(),
		}
	case "images/json":
		return http.StatusOK, []object{{"RepoTags": h.images}}
	case "images/create":
		h.images = append(h.images, query.Get("fromImage")+":"+query.Get("tag"))
		return http.StatusOK, object{"status": "Downloading", "progressDetail": object{"current": 1, "total": 1}}
	case "containers/json":
		list := []object{}
		for name, c := range h.containers {
			list = append(list, object{"Id": c.id, "Names": []string{"/" + name}, "Image": c.Image, "Labels": c.Labels, "State": c.state()})
		}
		return http.StatusOK, list
	case "containers/create":
		if h.containers[query.Get("name")] != nil {
			return http.StatusConflict, object{"message": "the name is in use"}
		}
		c := &container{id: fmt.Sprint("id", h.cluster.next())}
		_ = json.Unmarshal(body, c)
		h.containers[query.Get("name")] = c
		return http.StatusCreated, object{"Id": c.id}
	}
	switch {
	case path[0] == "exec":
		return http.StatusOK, object{"ExitCode": h.execs[must(strconv.Atoi(path[1]))].code}
	case path[0] == "distribution":
		return http.StatusOK, object{}
	case path[0] == "containers" && h.containers[path[1]] != nil:
		return h.answerFor(path[1], r, path[2], body)
	}
	return http.StatusNotFound, object{"message": "the stand-in has no " + r.URL.Path}
}

func (h *Host) answerFor(name string, r *http.Request, verb string, body []byte) (int, any) {
	c := h.containers[name]
	switch r.Method + " " + verb {
	case "GET json":
		return http.StatusOK, object{"Id": c.id, "Name": "/" + name, "Config": c, "State": object{"Status": c.state(), "StartedAt": c.started}}
	case "GET logs":
		return http.StatusOK, frame(1, "the log of "+name+"\n")
	case "DELETE ":
		delete(h.containers, name)
	case "POST start", "POST restart":
		h.start(name)
	case "POST stop":
		c.running = false
	case "POST kill":
	case "POST rename":
		delete(h.containers, name)
		h.containers[r.URL.Query().Get("name")] = c
	case "POST update", "POST wait":
		return http.StatusOK, object{}
	case "POST exec":
		started := new(execution)
		_ = json.Unmarshal(body, started)
		h.execs = append(h.execs, started)
		return http.StatusCreated, object{"Id": strconv.Itoa(len(h.execs) - 1)}
	case "PUT archive":
		archive := tar.NewReader(bytes.NewReader(body))
		for header, err := archive.Next(); err == nil; header, err = archive.Next() {
			h.files["/"+header.Name] = file{content: string(must(io.ReadAll(archive)))}
		}
		return http.StatusOK, nil
	default:
		return http.StatusNotImplemented, object{"message": "the stand-in cannot " + verb}
	}
	return http.StatusNoContent, nil
}

// frame is output in Docker's stream format: 1 is the standard output, and 2 the standard error.
func frame(stream byte, text string) []byte {
	return append(binary.BigEndian.AppendUint32([]byte{stream, 0, 0, 0}, uint32(len(text))), text...)
}

// start has the effect that a container's program would have.
func (h *Host) start(name string) {
	c := h.containers[name]
	c.running, c.started = c.flag(CrashingFlag) == "", time.Now()
	if !c.running {
		return
	}
	switch name {
	case "slipway-cni":
		for _, path := range services.PluginPaths() {
			h.files[path] = file{}
		}
	case "slipway-restore":
		data := []byte(h.files[etcdFolder+"/member.restoring/db"].content)
		h.unpacked = data[:len(data)-sha256.Size]
		h.cluster.foundEtcd(c.flag("initial-cluster"))
	case services.Etcd:
		h.files[etcdFolder+"/member"] = file{}
		if h.cluster.members == nil {
			h.cluster.foundEtcd(c.flag("initial-cluster"))
		}
	case services.Kubelet:
		h.cluster.register(h.Name, c.Labels[services.VersionLabel])
	}
}
