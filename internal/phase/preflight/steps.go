package preflight

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"slices"
	"strconv"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/slipway-k8s/slipway/docker"
	"github.com/slipway-k8s/slipway/internal/firewall"
	"github.com/slipway-k8s/slipway/internal/phase/image"
	"github.com/slipway-k8s/slipway/internal/plan"
	"github.com/slipway-k8s/slipway/services"
)

// A Path is a TCP connection that one host must be able to make to another.
type Path struct {
	From, To string
	Address  string
	Port     int
}

// CheckPaths tries connections between hosts, with stand-in listeners where the real servers have not started yet.
type CheckPaths struct {
	Listeners map[string][]int
	Paths     []Path
}

// pathTimeout allows for a link that is busy with pulls.
const pathTimeout = 10 * time.Second

// Describe implements [plan.Step].
func (s CheckPaths) Describe() plan.Description {
	return plan.Description{Action: "check", Subject: fmt.Sprintf("%d ports between hosts", len(s.Paths))}
}

// Run implements [plan.Step].
func (s CheckPaths) Run(ctx context.Context, env *plan.Env, _ plan.Report) error {
	err := s.check(ctx, func(name string) networkHost { return env.Hosts[name] })
	if closed, ok := errors.AsType[*closedPortsError](err); ok {
		// An external etcd is no host.
		closed.hosts = slices.DeleteFunc(closed.hosts, func(name string) bool { return env.Hosts[name] == nil })
		closed.findFirewalls(ctx, func(name string) firewall.Shell { return env.Hosts[name].Docker.Script })
	}
	return err
}

// A networkHost is the part of a host that the check of ports uses.
type networkHost interface {
	Listen(ctx context.Context, ports []int) (stop func(), err error)
	Dial(ctx context.Context, address string) (net.Conn, error)
}

func (s CheckPaths) check(ctx context.Context, hostNamed func(string) networkHost) error {
	var mu sync.Mutex
	var stops []func()
	defer func() {
		var stopping sync.WaitGroup
		for _, stop := range stops {
			stopping.Go(stop)
		}
		stopping.Wait()
	}()
	var g errgroup.Group
	g.SetLimit(256)
	for host, ports := range s.Listeners {
		g.Go(func() error {
			stop, err := hostNamed(host).Listen(ctx, ports)
			if err != nil {
				return fmt.Errorf("%s: %w", host, err)
			}
			mu.Lock()
			defer mu.Unlock()
			stops = append(stops, stop)
			return nil
		})
	}
	if err := g.Wait(); err != nil {
		return err
	}
	blocked, closedHosts := map[string][]string{}, map[string]bool{}
	for _, p := range s.Paths {
		g.Go(func() error {
			limited, cancel := context.WithTimeout(ctx, pathTimeout)
			defer cancel()
			address := net.JoinHostPort(p.Address, strconv.Itoa(p.Port))
			conn, err := hostNamed(p.From).Dial(limited, address)
			if err == nil {
				_ = conn.Close()
				return nil
			}
			mu.Lock()
			defer mu.Unlock()
			target := fmt.Sprintf("port %d/tcp of %s (%s)", p.Port, p.To, p.Address)
			blocked[target], closedHosts[p.To] = append(blocked[target], p.From), true
			return ctx.Err()
		})
	}
	if err := g.Wait(); err != nil || len(blocked) == 0 {
		return err
	}
	var lines []string
	for _, target := range slices.Sorted(maps.Keys(blocked)) {
		lines = append(lines, target+" cannot be reached from "+plan.ShortList(slices.Sorted(slices.Values(blocked[target]))))
	}
	return &closedPortsError{lines: lines, hosts: slices.Sorted(maps.Keys(closedHosts))}
}

// CheckDatagram tries a UDP port on which nothing listens yet.
// It only warns: a firewall may pass the datagram and drop the reply.
type CheckDatagram Path

// Describe implements [plan.Step].
func (s CheckDatagram) Describe() plan.Description {
	return plan.Description{Host: s.From, Action: "check", Subject: fmt.Sprintf("port %d/udp of %s", s.Port, s.To)}
}

// Run implements [plan.Step].
func (s CheckDatagram) Run(ctx context.Context, env *plan.Env, _ plan.Report) error {
	arrives, err := env.Hosts[s.From].Knock(ctx, s.Address, s.Port)
	if err == nil && !arrives {
		env.Log.Warnf("port %d/udp of %s (%s) does not answer %s: unless the port is open in the firewall, "+
			"pods on different hosts cannot reach each other",
			s.Port, s.To, s.Address, s.From)
	}
	return err
}

// CheckFlags has a component parse its flags, so that a bad flag stops the run before any component is stopped.
type CheckFlags struct {
	Host      string
	Component services.Component
	Pull      *image.Pull // if the host lacks the image
}

// Describe implements [plan.Step].
func (s CheckFlags) Describe() plan.Description {
	return plan.Description{Host: s.Host, Action: "check", Subject: "the flags of " + s.Component.Spec.Name}
}

// Run implements [plan.Step].
func (s CheckFlags) Run(ctx context.Context, env *plan.Env, report plan.Report) error {
	if s.Pull != nil {
		if err := s.Pull.Run(ctx, env, report); err != nil {
			return err
		}
	}
	err := env.Hosts[s.Host].Docker.RunOnce(ctx, *s.Component.FlagCheck)
	if exit, ok := errors.AsType[*docker.ExitError](err); ok {
		return fmt.Errorf("%s refuses its flags:\n%s\ncorrect extra_args under %s",
			s.Component.Spec.Name, exit.Output, s.Component.Key)
	}
	return err
}
