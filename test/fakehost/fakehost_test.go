package fakehost

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/slipway-k8s/slipway/docker"
)

// A stand-in that swallowed a change, or a failure, would let the tests of steps pass whatever the steps do.
func TestChangesAreRecordedAndSeenByTheClient(t *testing.T) {
	h := New(t, docker.Container{Name: "a", Running: true}, docker.Container{Name: "b"})
	if err := errors.Join(h.Docker.Stop(t.Context(), "a"), h.Docker.Remove(t.Context(), "b")); err != nil {
		t.Fatal(err)
	}
	listed, err := h.Docker.Containers(t.Context())
	if err != nil || len(listed) != 1 || listed["a"].Running || h.Containers() != "a" {
		t.Errorf("got %v and %q, %v", listed, h.Containers(), err)
	}
	if calls := h.Calls(); !slices.Contains(calls, "stop a") || !slices.Contains(calls, "remove b") {
		t.Errorf("got %v", calls)
	}
}

func TestAFailedAnswerIsAFailedCommand(t *testing.T) {
	h := New(t)
	h.Answer = func(program string, args []string) (string, error) {
		if program == "false" {
			return "", errors.New("disk full")
		}
		return strings.Join(args, " "), nil
	}
	if got, err := h.Docker.Exec(t.Context(), "c", []string{"echo", "a", "b"}, ""); got != "a b" || err != nil {
		t.Errorf("got %q, %v", got, err)
	}
	_, err := h.Docker.Exec(t.Context(), "c", []string{"false"}, "")
	if _, exited := errors.AsType[*docker.ExitError](err); !exited || !strings.Contains(err.Error(), "disk full") {
		t.Errorf("got %v", err)
	}
}
