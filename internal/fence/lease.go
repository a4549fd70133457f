package fence

import (
	"sync"
	"time"
)

// A Lease is the time for which a lock is certain to last without a renewal. A process that was stopped, or a laptop
// that slept, must know at once that its lock is gone: the other end would tell it only after its next request.
type Lease struct {
	length time.Duration

	mu      sync.Mutex
	renewed time.Time
	expired bool
}

// NewLease starts a lease.
func NewLease(length time.Duration) *Lease { return &Lease{length: length, renewed: time.Now()} }

// Held is false for good once the lease has run out.
func (l *Lease) Held() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	// The monotonic clock stands still while a machine sleeps, so the wall clock counts too.
	passed := max(time.Since(l.renewed), time.Since(l.renewed.Round(0)))
	l.expired = l.expired || passed > l.length
	return !l.expired
}

// Renew extends a lease that is still held, and reports whether it was.
func (l *Lease) Renew() bool {
	held := l.Held()
	l.mu.Lock()
	defer l.mu.Unlock()
	l.renewed = time.Now()
	return held
}

// End marks the lease as lost, when the lock is known to be gone.
func (l *Lease) End() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.expired = true
}
