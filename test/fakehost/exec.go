package fakehost

import (
	"encoding/binary"
	"encoding/json"
	"net/http"
	"path"
	"strconv"
	"strings"

	"github.com/slipway-k8s/slipway/docker"
)

// A result is what a command prints, and how it exits.
type result struct {
	output   string
	ExitCode int
}

// scriptOf takes a script and its arguments out of the shell command that wraps them.
func scriptOf(command []string) (script string, args []string) {
	switch {
	case command[0] != "/bin/sh" || len(command) < 4:
		return command[0], command[1:]
	case len(command) > 4 && strings.HasPrefix(command[4], docker.Flush):
		return strings.TrimPrefix(command[4], docker.Flush), command[5:]
	}
	return command[2], command[4:]
}

func (h *Host) createCommand(w http.ResponseWriter, r *http.Request) {
	var request struct{ Cmd []string }
	if err := json.NewDecoder(r.Body).Decode(&request); err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	script, args := scriptOf(request.Cmd)
	h.calls = append(h.calls, strings.Join(append([]string{"script"}, args...), " "))
	var answer result
	if h.Answer != nil {
		var err error
		if answer.output, err = h.Answer(script, args); err != nil {
			answer = result{output: err.Error(), ExitCode: 1}
		}
	}
	reply(w, map[string]string{"Id": strconv.Itoa(len(h.results))})
	h.results = append(h.results, answer)
}

// serveCommand sends a command's exit code, or its output in Docker's framing. It does not read the command's input.
func (h *Host) serveCommand(w http.ResponseWriter, r *http.Request) {
	id, err := strconv.Atoi(path.Base(path.Dir(r.URL.Path)))
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	answer := h.results[id]
	if path.Base(r.URL.Path) == "json" {
		reply(w, answer)
		return
	}
	stream := byte(1 + answer.ExitCode) // 1 is standard output, and 2 is standard error
	response := []byte("HTTP/1.1 101 UPGRADED\r\nConnection: Upgrade\r\nUpgrade: tcp\r\n\r\n")
	response = binary.BigEndian.AppendUint32(append(response, stream, 0, 0, 0), uint32(len(answer.output)))
	var options struct{}
	if err := json.NewDecoder(r.Body).Decode(&options); err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	conn, _, err := http.NewResponseController(w).Hijack()
	if err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	defer conn.Close()
	if _, err := conn.Write(append(response, answer.output...)); err != nil {
		h.calls = append(h.calls, "could not answer: "+err.Error())
	}
}
