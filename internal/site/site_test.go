package site

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/hosts"
	"github.com/slipway-k8s/slipway/internal/state"
)

// A behaviour is how one way answers.
type behaviour func(context.Context) error

func works(context.Context) error { return nil }

func silent(ctx context.Context) error {
	select {
	case <-ctx.Done():
	case <-time.After(dialTimeout):
	}
	return hosts.ErrUnreachable
}

func fails(err error) behaviour { return func(context.Context) error { return err } }

type standInServer func(ctx context.Context, address string) error

func (s standInServer) Dial(ctx context.Context, address string) (net.Conn, error) {
	if err := s(ctx, address); err != nil {
		return nil, err
	}
	conn, _ := net.Pipe()
	return conn, nil
}

func serverThat(b behaviour) Server {
	return standInServer(func(ctx context.Context, _ string) error { return b(ctx) })
}

type standInDialer struct {
	direct  behaviour
	mu      sync.Mutex
	targets []hosts.Target
}

func (d *standInDialer) Connect(ctx context.Context, target hosts.Target, _ string) (*hosts.Host, error) {
	d.mu.Lock()
	d.targets = append(d.targets, target)
	d.mu.Unlock()
	if target.Through == nil {
		return &hosts.Host{}, d.direct(ctx)
	}
	if _, err := target.Through(ctx, "22"); err != nil {
		return nil, fmt.Errorf("%w through the tunnel: %w", hosts.ErrUnreachable, err)
	}
	return &hosts.Host{}, nil
}

func known() Request {
	return Request{
		Node:  config.Node{Name: "shop"},
		Known: state.Node{EdgePods: netip.MustParsePrefix("10.44.3.0/24"), Site: state.Site{HostKey: "pinned"}},
	}
}

func TestTheWayThatWorksIsTakenAndAnOfflineNodeCostsOneTimeout(t *testing.T) {
	refused, noAgent := errors.New("refused the login"), errors.New("no agent")
	withBastion, leaving := known(), known()
	withBastion.Node.Bastion, leaving.AvoidsTunnel = new(config.Bastion), true
	for name, c := range map[string]struct {
		request        Request
		direct, tunnel behaviour
		want           string
	}{
		"on the bench":            {known(), works, works, "tunnel after 0s"},
		"shipped":                 {known(), silent, works, "tunnel after 0s"},
		"cut off, and at hand":    {known(), works, silent, "direct after 2s"},
		"with its own bastion":    {withBastion, works, works, "direct after 0s"},
		"whose bastion is gone":   {withBastion, silent, works, "tunnel after 2s"},
		"about to lose the way":   {leaving, works, works, "direct after 0s"},
		"offline":                 {known(), silent, silent, "offline after 10s"},
		"offline, and no agent":   {known(), fails(hosts.ErrUnreachable), fails(noAgent), "offline after 0s"},
		"another machine's there": {known(), fails(hosts.ErrOtherKey), fails(noAgent), "offline after 0s"},
		"a wrong login":           {known(), fails(refused), fails(noAgent), "an error after 0s"},
		"new":                     {Request{}, silent, works, "offline after 8s"},
		"new, with a wrong key":   {Request{}, fails(hosts.ErrOtherKey), works, "an error after 0s"},
	} {
		synctest.Test(t, func(t *testing.T) {
			dialer, server, began := &standInDialer{direct: c.direct}, serverThat(c.tunnel), time.Now()
			connection, err := Connect(t.Context(), dialer, Tunnel{server, server, server}, c.request)
			got := "direct"
			switch {
			case err != nil && c.request.IsOffline(err):
				got = "offline"
			case err != nil:
				got = "an error"
			case connection.ThroughTunnel:
				got = "tunnel"
			}
			if got = fmt.Sprint(got, " after ", time.Since(began)); got != c.want {
				t.Errorf("%s: got %s, want %s", name, got, c.want)
			}
			synctest.Wait()
			for _, target := range dialer.targets {
				if target.HostKey != c.request.Known.Site.HostKey {
					t.Errorf("%s: the key %q is accepted", name, target.HostKey)
				}
			}
		})
	}
}

func TestANewNodeIsNotTakenForAnotherThatHadItsAddress(t *testing.T) {
	elsewhere := state.Node{Site: state.Site{HostKey: "cloned"}, Login: state.Login{Bastion: &state.Login{Address: "b"}}}
	r := Request{Node: config.Node{Name: "shop"}, SameAddress: []state.Node{known().Known, elsewhere}}
	if target := r.direct(); target.KnownAs != "shop" || fmt.Sprint(target.OtherKeys) != "[pinned]" {
		t.Error(target.KnownAs, target.OtherKeys)
	}
}

func TestAForwardedPortFallsBackTo22AndAWayThatHasWorkedIsWaitedFor(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var connected atomic.Bool
		w := &way{pods: known().Known.EdgePods, tunnel: Tunnel{standInServer(func(_ context.Context, address string) error {
			if address != "10.44.3.1:22" || !connected.Load() {
				return errors.New("connection refused")
			}
			return nil
		})}}
		time.AfterFunc(30*time.Second, func() { connected.Store(true) })
		if _, err := w.dial(t.Context(), "2222"); err == nil {
			t.Error("a node that was never reached was waited for")
		}
		w.hasWorked.Store(true)
		if _, err := w.dial(t.Context(), "2222"); err != nil {
			t.Error(err)
		}
	})
}
