// Package fence stops a run from changing anything once it has lost a lock, since another run may be at work by then.
package fence

import (
	"errors"
	"fmt"
	"net"
	"net/http"
	"sync"
)

// A Lock can say whether its holder still has it.
type Lock interface{ Held() bool }

// A Fence is open for as long as every one of its locks is held. The zero value is open.
type Fence struct {
	mu     sync.RWMutex
	locks  map[string]Lock // by where each is
	lifted bool
}

// ErrLost is in the error of whatever a closed fence has stopped.
var ErrLost = errors.New("this run has lost its lock")

// Add makes the fence depend on a lock.
func (f *Fence) Add(place string, lock Lock) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.locks == nil {
		f.locks = map[string]Lock{}
	}
	f.locks[place] = lock
}

// Remove must be called before the run gives up one lock on purpose.
func (f *Fence) Remove(place string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	delete(f.locks, place)
}

// Lift must be called before the run releases its own locks. A fence that has closed stays closed.
func (f *Fence) Lift() {
	open := f.Check() == nil
	f.mu.Lock()
	defer f.mu.Unlock()
	f.lifted = open
}

// Check returns an error if a lock is lost. A nil Fence is open.
func (f *Fence) Check() error {
	if f == nil {
		return nil
	}
	f.mu.RLock()
	defer f.mu.RUnlock()
	for place, lock := range f.locks {
		if !f.lifted && !lock.Held() {
			return fmt.Errorf("%w on %s, because the connection broke or the run was suspended; "+
				"the run has stopped making changes\n"+
				"run the same command again to continue", ErrLost, place)
		}
	}
	return nil
}

// Conn returns a connection that sends nothing while the fence is closed.
func (f *Fence) Conn(conn net.Conn) net.Conn { return fencedConn{conn, f} }

type fencedConn struct {
	net.Conn
	fence *Fence
}

func (c fencedConn) Write(p []byte) (int, error) {
	if err := c.fence.Check(); err != nil {
		return 0, err
	}
	return c.Conn.Write(p)
}

// CloseWrite is how a command in a container is told that its input has ended.
func (c fencedConn) CloseWrite() error {
	if half, ok := c.Conn.(interface{ CloseWrite() error }); ok {
		return half.CloseWrite()
	}
	return nil
}

// RoundTripper returns a transport that sends no request while the fence is closed.
func (f *Fence) RoundTripper(next http.RoundTripper) http.RoundTripper {
	return fencedRequests{next, f}
}

type fencedRequests struct {
	next  http.RoundTripper
	fence *Fence
}

func (r fencedRequests) RoundTrip(request *http.Request) (*http.Response, error) {
	if err := r.fence.Check(); err != nil {
		return nil, err
	}
	return r.next.RoundTrip(request)
}
