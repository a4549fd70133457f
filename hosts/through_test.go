//go:build unix

package hosts

import (
	"context"
	"errors"
	"net"
	"strings"
	"testing"
)

func TestThroughATunnelThePinnedKeyStillDecides(t *testing.T) {
	h, server := newHome(t), newSSHD(t)
	target := server.start(t)
	host, err := h.dialer(Options{}).Connect(t.Context(), target, socket)
	check(t, err)
	if host.Key != strings.TrimSpace(authorized(server.hostKeys[0].PublicKey())) {
		t.Error(host.Key)
	}
	target.Address, target.HostKey, target.Via = "unused.invalid", host.Key, &Target{Address: "unused.invalid"}
	target.Through = func(context.Context, string) (net.Conn, error) { return net.Dial("tcp", server.address()) }
	check(t, h.connect(Options{}, target))
	target.HostKey = authorized(newKey(t).PublicKey())
	if err := h.connect(Options{}, target); !errors.Is(err, ErrOtherKey) || server.logins.Load() != 2 {
		t.Error(err, server.logins.Load())
	}
}

func TestMachinesThatShareAnAddressAreKnownByName(t *testing.T) {
	h, first, second := newHome(t), newSSHD(t), newSSHD(t)
	target := first.start(t)
	target.KnownAs, target.OtherKeys = "shop", []string{keyText(first.hostKeys[0].PublicKey())}
	if err := h.connect(Options{}, target); !errors.Is(err, ErrOtherKey) {
		t.Error(err)
	}
	// The refused key was not recorded under the name.
	other := second.start(t)
	other.KnownAs = "shop"
	check(t, h.connect(Options{}, other))
	target.OtherKeys = nil
	wantError(t, h.connect(Options{}, target), "has changed")
}
