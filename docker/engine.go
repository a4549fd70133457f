// Package docker is not part of the Go API. It is a narrow client of one host's Docker Engine: images,
// files, and containers that are replaced so that they can be rolled back. It knows no SSH.
package docker

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"
	"unique"

	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/registry"
	"github.com/docker/docker/api/types/system"
	"github.com/docker/docker/client"
	"golang.org/x/sync/errgroup"
)

// callTimeout bounds one request. It is long because a busy disk makes Docker slow; a dead link is noticed sooner, by
// the transport.
const callTimeout = 3 * time.Minute

// likelyVersion is an API version that Docker 25 to 29 accept. The first requests use it while the real version is
// negotiated, which saves a round trip.
const likelyVersion = "1.44"

// An Engine is one host's Docker.
type Engine struct {
	Shell // runs in the helper container, with the host's files

	changing sync.Mutex // held while a script changes files
	api      *client.Client
	dial     func(context.Context) (net.Conn, error)
	info     Info

	containers map[string]Container
	images     ImageSet
}

// Info is what Docker says of itself and its host.
type Info struct {
	Version                 string
	OS, Kernel              string
	CgroupDriver            string
	CgroupV1                bool
	Rootless, Snap          bool
	SELinux                 bool          // Docker confines its own containers
	Memory                  int64         // bytes
	ClockAhead              time.Duration // the least by which the host's clock is ahead of the workstation's
	Architecture            string        // as images name it
	Cores                   int
	Proxy                   Proxy
	DataDir, DefaultRuntime string
	// Mirrors are Docker Hub's mirrors. Insecure lists the registries and ranges whose certificates Docker does not
	// verify.
	Mirrors, Insecure []string
	loggingDriver     string
}

// A Proxy is the HTTP proxy that Docker pulls through.
type Proxy struct{ HTTP, HTTPS, Except string }

// Masked reports whether the proxy has a login, which Docker hides.
func (p Proxy) Masked() bool { return strings.Contains(p.HTTP+p.HTTPS, "@") }

// Connect negotiates an API version with the Engine behind dial, and reads its information, containers and images.
func Connect(ctx context.Context, dial func(context.Context) (net.Conn, error)) (*Engine, error) {
	// Even a busy Docker answers a ping at once.
	// Each idle connection holds buffers at several layers, which adds up over a thousand hosts.
	return connect(ctx, dial, limits{ping: 8 * time.Second, idle: 2 * time.Second})
}

// ConnectInTurn is [Connect] over one connection. It takes three more round trips, and much less work.
func ConnectInTurn(ctx context.Context, dial func(context.Context) (net.Conn, error)) (*Engine, error) {
	return connect(ctx, dial, limits{ping: 8 * time.Second, idle: time.Second, inTurn: true})
}

// ConnectByCommand is [Connect] for a dial that starts a program on the host, which takes seconds on a small, busy one.
func ConnectByCommand(ctx context.Context, dial func(context.Context) (net.Conn, error)) (*Engine, error) {
	return connect(ctx, dial, limits{ping: 30 * time.Second, idle: 15 * time.Second})
}

type limits struct {
	ping, idle time.Duration
	inTurn     bool
}

func connect(ctx context.Context, dial func(context.Context) (net.Conn, error), limits limits) (*Engine, error) {
	transport := &http.Transport{
		DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
			if take, early := ctx.Value(dialledEarly{}).(func() (net.Conn, error)); early {
				return take()
			}
			return dial(ctx)
		},
		MaxIdleConnsPerHost: 8, IdleConnTimeout: limits.idle,
	}
	newClient := func(version client.Opt) (*client.Client, error) {
		return client.NewClientWithOpts(client.WithHost("tcp://docker"),
			client.WithHTTPClient(&http.Client{Transport: transport}), version)
	}
	guessed, guessErr := newClient(client.WithVersion(likelyVersion))
	agreed, err := newClient(client.WithAPIVersionNegotiation())
	if err := errors.Join(guessErr, err); err != nil {
		return nil, fmt.Errorf("make a Docker client: %w", err)
	}
	e := &Engine{api: guessed, dial: dial}
	e.Shell = func(ctx context.Context, script string, args []string, stdin io.Reader, stdout io.Writer) error {
		return e.stream(ctx, HelperName, ScriptCommand(script, args...), stdin, stdout)
	}
	var reading errgroup.Group
	firstRead, stopReading := context.WithCancel(ctx)
	defer stopReading()
	if !limits.inTurn {
		reading.Go(func() error { return e.readAll(firstRead, false) })
	}
	if err = negotiate(ctx, agreed, limits.ping); err != nil {
		stopReading()
	}
	readErr := reading.Wait()
	if errors.Is(err, ErrSilent) {
		return nil, err
	} else if err != nil {
		return nil, fmt.Errorf("read Docker's information: %w", err)
	}
	e.api = agreed
	if readErr != nil || limits.inTurn {
		if err := e.readAll(ctx, limits.inTurn); err != nil {
			return nil, err
		}
	}
	return e, nil
}

// ErrSilent means that Docker accepts connections, but does not answer requests.
var ErrSilent = errors.New("its Docker does not answer")

func negotiate(ctx context.Context, api *client.Client, timeout time.Duration) error {
	limited, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	ping, err := api.Ping(limited)
	if err == nil {
		api.NegotiateAPIVersionPing(ping)
	} else if limited.Err() != nil && ctx.Err() == nil {
		return ErrSilent
	}
	return err
}

func (e *Engine) readAll(ctx context.Context, inTurn bool) error {
	var g errgroup.Group
	if inTurn {
		g.SetLimit(1)
	}
	g.Go(func() error { return e.readInfo(ctx) })
	g.Go(func() (err error) { e.containers, err = e.Containers(ctx); return err })
	g.Go(func() (err error) { e.images, err = e.Images(ctx); return err })
	return g.Wait()
}

func (e *Engine) readInfo(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	asked := time.Now()
	info, err := e.api.Info(ctx)
	if err != nil {
		return fmt.Errorf("read Docker's information: %w", err)
	}
	e.info = Info{
		Version: info.ServerVersion, OS: info.OSType, Kernel: info.KernelVersion, CgroupDriver: info.CgroupDriver,
		CgroupV1:      info.CgroupVersion != "2",
		Rootless:      strings.Contains(strings.Join(info.SecurityOptions, ","), "name=rootless"),
		SELinux:       slices.Contains(info.SecurityOptions, "name=selinux"),
		Snap:          isSnap(info),
		Memory:        info.MemTotal,
		loggingDriver: info.LoggingDriver,
		Architecture:  strings.NewReplacer("x86_64", "amd64", "aarch64", "arm64").Replace(info.Architecture),
		Cores:         info.NCPU, Proxy: Proxy{info.HTTPProxy, info.HTTPSProxy, info.NoProxy},
		DataDir: info.DockerRootDir, DefaultRuntime: info.DefaultRuntime,
	}
	if registries := info.RegistryConfig; registries != nil {
		e.info.Mirrors, e.info.Insecure = registries.Mirrors, insecure(registries)
	}
	if theirs, err := time.Parse(time.RFC3339Nano, info.SystemTime); err == nil {
		// The host read its clock at some time during the request, so only what lies outside that span is certain.
		e.info.ClockAhead = max(0, time.Until(theirs)) + min(0, theirs.Sub(asked))
	}
	return nil
}

// isSnap also knows a snap whose data is elsewhere: inside a snap, Docker takes every host for Ubuntu Core.
func isSnap(info system.Info) bool {
	return strings.HasPrefix(info.DockerRootDir, "/var/snap/") || strings.HasPrefix(info.OperatingSystem, "Ubuntu Core")
}

func insecure(registries *registry.ServiceConfig) []string {
	var names []string
	for name, index := range registries.IndexConfigs {
		if !index.Secure {
			names = append(names, name)
		}
	}
	for _, network := range registries.InsecureRegistryCIDRs {
		if !network.IP.IsLoopback() {
			names = append(names, network.String())
		}
	}
	slices.Sort(names)
	return names
}

// Info returns what Docker said when it was connected to.
func (e *Engine) Info() Info { return e.info }

// Found returns the containers and images that Docker had when it was connected to.
func (e *Engine) Found() (map[string]Container, ImageSet) { return e.containers, e.images }

// A Container is a container that exists on the host.
type Container struct {
	Name    string
	Image   string
	Running bool
	Labels  map[string]string
	ID      string
}

// Containers returns every container by name, running or not, whoever made it.
func (e *Engine) Containers(ctx context.Context) (map[string]Container, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	list, err := e.api.ContainerList(ctx, container.ListOptions{All: true})
	if err != nil {
		return nil, fmt.Errorf("list containers: %w", err)
	}
	found := make(map[string]Container, len(list))
	for _, c := range list {
		// Many hosts have containers with the same fingerprint, and then share one copy of it.
		if fingerprint, ours := c.Labels[fingerprintLabel]; ours {
			c.Labels[fingerprintLabel] = unique.Make(fingerprint).Value()
		}
		for _, name := range c.Names {
			name = strings.TrimPrefix(name, "/")
			found[name] = Container{
				Name: name, Image: c.Image, Running: c.State == container.StateRunning, Labels: c.Labels, ID: c.ID,
			}
		}
	}
	return found, nil
}
