package fence

import (
	"errors"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func TestARunThatWasSuspendedSendsNothingMore(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var f Fence
		lease := NewLease(20 * time.Second)
		f.Add("h1", lease)
		near, far := net.Pipe()
		defer near.Close()
		go func() { _, _ = io.Copy(io.Discard, far) }()
		conn := f.Conn(near)
		for range 3 {
			<-time.After(15 * time.Second)
			if _, err := conn.Write([]byte("x")); err != nil || !lease.Renew() {
				t.Fatal("a lease that is renewed in time ran out: ", err)
			}
		}
		<-time.After(21 * time.Second)
		if lease.Renew() {
			t.Error("a late renewal counted")
		}
		f.Lift()
		if _, err := conn.Write([]byte("x")); !errors.Is(err, ErrLost) || !strings.Contains(err.Error(), "h1") {
			t.Errorf("got %v", err)
		}
		response, err := f.RoundTripper(nil).RoundTrip(&http.Request{})
		if !errors.Is(err, ErrLost) {
			t.Errorf("got %v", response.Body.Close())
		}
	})
}

func TestALiftedFenceOutlivesItsLocks(t *testing.T) {
	var f Fence
	lease := NewLease(time.Hour)
	f.Add("h1", lease)
	f.Lift()
	lease.End()
	if err := f.Check(); err != nil {
		t.Error(err)
	}
}
