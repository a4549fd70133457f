// Package sshconfig asks the workstation's ssh program what its configuration says about a host.
package sshconfig

import (
	"context"
	"fmt"
	"maps"
	"regexp"
	"runtime"
	"slices"
	"sync"
)

// A Query is a host as cluster.yml names it. User and Port may be empty.
type Query struct{ Address, User, Port string }

// A Reader remembers the answers of `ssh -G`, and lets hosts share an answer where that is sure to be right.
type Reader struct {
	workstation Workstation
	program     func() (*program, error) // nil if there is neither ssh nor a configuration
	slots       chan struct{}            // one for each running ssh

	mu      sync.Mutex
	outline *outline // nil until ssh has answered once
	calls   map[Query]*call
	groups  map[group]*groupAnswer
}

// A call is the answer for one host.
type call struct {
	done     chan struct{}
	settings *Settings
	err      error
}

// A groupAnswer is the answer for one host of a group. The group shares it once ssh has given the same answer for a
// second host, which proves that no value depends on the host's name.
type groupAnswer struct {
	options options
	shared  bool
}

// NewReader returns a Reader. It runs nothing before the first query.
func NewReader(w Workstation) *Reader {
	return &Reader{
		workstation: w, program: sync.OnceValues(func() (*program, error) { return findProgram(w) }),
		slots: make(chan struct{}, 2*runtime.NumCPU()), calls: map[Query]*call{}, groups: map[group]*groupAnswer{},
	}
}

// plainAddress matches what ssh cannot take for an option, a user or a URI, and what a shell leaves alone.
var plainAddress = regexp.MustCompile(`^[\w:][\w.:%-]*$`)

// For returns the settings for a host. The caller must not change them.
func (r *Reader) For(ctx context.Context, q Query) (*Settings, error) {
	if !plainAddress.MatchString(q.Address) {
		return nil, fmt.Errorf("%q is not a host name or an IP address\ncorrect the address", q.Address)
	}
	r.mu.Lock()
	c, started := r.calls[q]
	if !started {
		c = &call{done: make(chan struct{})}
		r.calls[q] = c
	}
	r.mu.Unlock()
	if started {
		select {
		case <-c.done:
			return c.settings, c.err
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
	defer close(c.done)
	c.settings, c.err = r.read(ctx, q)
	if ctx.Err() != nil {
		r.mu.Lock()
		defer r.mu.Unlock()
		delete(r.calls, q)
	}
	return c.settings, c.err
}

func (r *Reader) read(ctx context.Context, q Query) (*Settings, error) {
	p, err := r.program()
	if err != nil {
		return nil, err
	}
	if p == nil {
		return newSettings(q, answer{account: r.workstation.account(), home: r.workstation.Home, outline: &outline{}})
	}
	select {
	case r.slots <- struct{}{}:
		defer func() { <-r.slots }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	found, files := r.sharedAnswer(q)
	if found == nil {
		found, files, err = p.ask(ctx, q, files)
		if err != nil {
			return nil, err
		}
		r.remember(q, found, files)
	}
	return newSettings(q, answer{found, p.defaults, files, p.account, r.workstation.Home})
}

// sharedAnswer returns no options unless the host's group has an answer for all its hosts.
func (r *Reader) sharedAnswer(q Query) (options, *outline) {
	r.mu.Lock()
	defer r.mu.Unlock()
	g, grouped := r.outline.groupOf(q)
	known := r.groups[g]
	if !grouped || known == nil || !known.shared {
		return nil, r.outline
	}
	return known.options, r.outline
}

func (r *Reader) remember(q Query, found options, files *outline) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.outline = files
	g, grouped := files.groupOf(q)
	if !grouped || found.get("hostname") != q.Address {
		return
	}
	general := maps.Clone(found)
	delete(general, "host")
	delete(general, "hostname")
	if general["controlpath"] != nil {
		general["controlpath"] = []string{"set"} // the path often has the host's name, and is not used
	}
	if first := r.groups[g]; first == nil {
		r.groups[g] = &groupAnswer{options: general}
	} else if maps.EqualFunc(first.options, general, slices.Equal) {
		first.shared = true
	}
}
