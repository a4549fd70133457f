package hosts

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"golang.org/x/crypto/ssh"
)

const (
	maxLanes = 64
	// fullFor is how long a connection is passed over after it has refused a session.
	fullFor = time.Second
)

// A sessionPool opens any number of sessions on a host. sshd allows only MaxSessions on one connection, 10 by default
// and often fewer. Some sessions last for the whole run, so the pool does not wait: it opens another connection.
type sessionPool struct {
	mu    sync.Mutex
	lanes []*lane
}

// A lane is one of a pool's connections.
type lane struct {
	link      *link
	refusedAt time.Time
	// granted counts the sessions that were ever opened, and those that are being asked for.
	granted int
}

func newSessionPool(first *link) *sessionPool { return &sessionPool{lanes: []*lane{{link: first}}} }

func (p *sessionPool) open(ctx context.Context) (*ssh.Session, error) {
	for {
		next, err := p.pick()
		if err != nil {
			return nil, err
		}
		session, err := newSession(ctx, next.link)
		if _, refused := errors.AsType[*ssh.OpenChannelError](err); !refused {
			return session, err
		}
		grantsNone := p.markFull(next)
		if grantsNone {
			return nil, fmt.Errorf("sshd neither opens Docker's socket nor runs a command (%w)\n"+
				"check that Docker runs, and that the user is in the docker group; "+
				"if sshd_config forbids forwarding, set MaxSessions above 0", err)
		}
	}
}

func (p *sessionPool) pick() (*lane, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, l := range p.lanes {
		if time.Since(l.refusedAt) > fullFor {
			l.granted++
			return l, nil
		}
	}
	if len(p.lanes) == maxLanes {
		return nil, fmt.Errorf("sshd allows no more sessions on %d connections\n"+
			"raise MaxSessions in sshd_config", maxLanes)
	}
	added := &lane{link: p.lanes[0].link.another(), granted: 1}
	p.lanes = append(p.lanes, added)
	return added, nil
}

func (p *sessionPool) markFull(l *lane) (grantsNone bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	l.refusedAt = time.Now()
	l.granted--
	// The first connection may be full of sessions that are not this pool's.
	return l.granted == 0 && l != p.lanes[0]
}

// newSession does not wait for a silent host after ctx has ended.
func newSession(ctx context.Context, l *link) (*ssh.Session, error) {
	client, err := l.connect(ctx)
	if err != nil {
		return nil, err
	}
	type result struct {
		session *ssh.Session
		err     error
	}
	opened := make(chan result)
	go func() {
		session, err := client.NewSession()
		select {
		case opened <- result{session, err}:
		case <-ctx.Done():
			if err == nil {
				_ = session.Close()
			}
		}
	}()
	select {
	case r := <-opened:
		return r.session, r.err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}
