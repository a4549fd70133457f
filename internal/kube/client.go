// Package kube talks to the Kubernetes API through the hosts' SSH connections:
// add-on objects, nodes' labels and taints, and readiness.
package kube

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/version"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/transport"

	"github.com/slipway-k8s/slipway/internal/fence"
	"github.com/slipway-k8s/slipway/internal/poll"
)

const (
	fieldManager   = "slipway"
	requestTimeout = 15 * time.Second
	retryTimeout   = 2 * time.Minute
)

// A Dial opens a connection to one API server.
type Dial func(context.Context) (net.Conn, error)

// A Client uses one API server, and moves to the next when that one fails.
type Client struct {
	typed     kubernetes.Interface
	dynamic   dynamic.Interface
	metadata  metadata.Interface
	transport *http.Transport
	servers   []Dial
	current   atomic.Int64
	rest      *rest.Config

	mappersLock sync.Mutex
	mappers     map[schema.GroupVersion]*versionMapper
}

// New returns a client. It does not connect yet.
func New(credentials *tls.Config, servers []Dial) (*Client, error) {
	c := &Client{servers: servers}
	c.transport = &http.Transport{
		DialContext: c.dial, TLSClientConfig: credentials, ForceAttemptHTTP2: true, MaxConnsPerHost: 4,
	}
	config := &rest.Config{Host: "https://127.0.0.1:6443", QPS: -1, WarningHandler: rest.NoWarnings{}}
	web := &http.Client{Transport: transport.NewUserAgentRoundTripper(fieldManager, c.transport)}
	c.rest = rest.CopyConfig(config)
	c.rest.Transport = c.transport
	return c, c.use(config, web)
}

// Open returns a client that connects directly to the cluster of a kubeconfig.
// An empty path or context is kubectl's default. The fence may be nil.
func Open(kubeconfig, context string, guard *fence.Fence) (*Client, error) {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath = kubeconfig
	overrides := &clientcmd.ConfigOverrides{CurrentContext: context}
	config, err := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, overrides).ClientConfig()
	var web *http.Client
	if err == nil {
		config.QPS, config.UserAgent, config.WarningHandler = -1, fieldManager, rest.NoWarnings{}
		config.Wrap(guard.RoundTripper)
		web, err = rest.HTTPClientFor(config)
	}
	if err != nil {
		return nil, fmt.Errorf("read the kubeconfig: %w", err)
	}
	c := &Client{transport: &http.Transport{}, rest: config}
	return c, c.use(config, web)
}

func (c *Client) use(config *rest.Config, web *http.Client) (err error) {
	c.mappers = map[schema.GroupVersion]*versionMapper{}
	c.typed, err = kubernetes.NewForConfigAndClient(config, web)
	if err == nil {
		c.dynamic, err = dynamic.NewForConfigAndClient(config, web)
	}
	if err == nil {
		c.metadata, err = metadata.NewForConfigAndClient(config, web)
	}
	if err != nil {
		return fmt.Errorf("make a Kubernetes client: %w", err)
	}
	return nil
}

// REST returns the client's connection settings, for other libraries.
func (c *Client) REST() *rest.Config { return c.rest }

func (c *Client) dial(ctx context.Context, _, _ string) (net.Conn, error) {
	first := int(c.current.Load())
	err := errors.New("no control-plane host can be reached")
	for i := range c.servers {
		var conn net.Conn
		conn, err = c.servers[(first+i)%len(c.servers)](ctx)
		if err == nil {
			c.current.Store(int64(first + i))
			return conn, nil
		}
	}
	return nil, err
}

// try makes one request. If the server is at fault, the next request goes to another server.
func (c *Client) try(ctx context.Context, request func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	used := c.current.Load()
	err := request(ctx)
	if serverFault(err) {
		c.current.CompareAndSwap(used, used+1)
		c.transport.CloseIdleConnections()
	}
	return err
}

func serverFault(err error) bool {
	if status, ok := errors.AsType[*apierrors.StatusError](err); ok {
		// The object is at fault here, though the server answers 500.
		if strings.Contains(status.ErrStatus.Message, "failed to create typed patch object") {
			return false
		}
		code := status.ErrStatus.Code
		return code >= http.StatusInternalServerError || code == http.StatusTooManyRequests
	}
	raisedHere := errors.Is(err, errNoKind) || errors.Is(err, errNoLeader) || errors.Is(err, fence.ErrLost)
	return err != nil && !raisedHere
}

// retry repeats a request for as long as its error is a temporary one.
func (c *Client) retry(ctx context.Context, request func(context.Context) error) error {
	return c.retryFor(ctx, retryTimeout, request)
}

func (c *Client) retryFor(ctx context.Context, limit time.Duration, request func(context.Context) error) error {
	return poll.Until(ctx, limit, func(ctx context.Context) error {
		err := c.try(ctx, request)
		if serverFault(err) || apierrors.IsConflict(err) {
			return poll.NotYet(err)
		}
		return err
	})
}

// Version asks an API server for its version.
func (c *Client) Version(ctx context.Context) (string, error) {
	var info *version.Info
	err := c.try(ctx, func(ctx context.Context) (err error) {
		info, err = c.typed.Discovery().ServerVersionWithContext(ctx)
		return err
	})
	if err != nil {
		return "", fmt.Errorf("ask the API server for its version: %w", err)
	}
	return info.GitVersion, nil
}
