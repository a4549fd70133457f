package reconcile

import (
	"errors"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/slipway-k8s/slipway/docker"
	"github.com/slipway-k8s/slipway/internal/desired"
	"github.com/slipway-k8s/slipway/internal/observe"
	"github.com/slipway-k8s/slipway/internal/state"
	"github.com/slipway-k8s/slipway/services"
)

func TestTheNewestStateWins(t *testing.T) {
	of := func(id string, serial int64) *state.State { return &state.State{ClusterID: id, Serial: serial} }
	on := func(host string, s *state.State) observe.Copy { return observe.Copy{Places: []string{host}, State: s} }
	local, tied, newer, other := of("a", 5), of("a", 5), of("a", 6), of("a", 5)
	other.StaticToken = "other"
	for _, c := range []struct{ local, theirs, want *state.State }{{nil, tied, tied}, {local, of("a", 4), local},
		{local, tied, local}, {local, newer, newer}} {
		if got, err := observe.Newest(c.local, []observe.Copy{on("h1", c.theirs)}); got != c.want || err != nil {
			t.Errorf("%+v: got %v, %v", c, got, err)
		}
	}
	_, err := observe.Newest(local, []observe.Copy{on("h1", of("b", 9))})
	wantError(t, err, "the cluster b")
	_, err = observe.Newest(local, []observe.Copy{on("h1", other)})
	wantError(t, err, "this workstation", "h1", "get-state-file")
	_, err = observe.Newest(nil, []observe.Copy{on("h1", other), on("h2", tied)})
	wantError(t, err, "on h1 differs from the one on h2")
}

// Each round flips a bit in some of the four copies, and runs up on the model with what is then chosen.
func TestNoDamagedCopyWins(t *testing.T) {
	const roles = "ecw ecw ecw"
	m, random := running(t, roles), rand.New(rand.NewPCG(14, 2))
	c, good := file(roles, ""), m.State.Encode()
	m.matches(t, c)
	// Each round must choose this very state, and so has the same desired cluster.
	d, err := BuildDesired(c, m.Cluster, desired.Request{}, time.Now())
	if err != nil {
		t.Fatal(err)
	}
	for round := range 150 {
		var local *state.State
		var copies []observe.Copy
		intact := random.IntN(4)
		for i, place := range []string{"", "h1", "h2", "h3"} {
			text := []byte(good)
			if i != intact && random.IntN(3) > 0 {
				// The first lines have the format, the serial and the checksum itself.
				text[random.IntN([]int{len(text), 200}[random.IntN(2)])] ^= 1 << random.IntN(8)
			}
			read, err := state.Decode(text)
			if _, newer := errors.AsType[*state.NewerError](err); newer {
				t.Fatalf("round %d: damage passes for a newer format", round)
			}
			if place == "" {
				local = read
				continue
			}
			if m.write(place, docker.File{Path: services.StatePath, Content: string(text), Mode: 0o600}); err == nil {
				copies = append(copies, observe.Copy{Places: []string{place}, State: read})
			}
		}
		m.State, err = observe.Newest(local, copies)
		if err != nil || m.State.Encode() != good {
			t.Fatalf("round %d: another state is chosen: %v", round, err)
		}
		p, err := m.planFor(d)
		if err != nil {
			t.Fatalf("round %d: %v", round, err)
		}
		for s := range p.Steps() {
			m.apply(c, s)
		}
		if m.State.Encode() != good {
			t.Fatalf("round %d: the workstation has another state", round)
		}
		for name, h := range m.Hosts {
			if h.Facts.Contents[services.StatePath] != good {
				t.Fatalf("round %d: %s has another state", round, name)
			}
		}
	}
}
