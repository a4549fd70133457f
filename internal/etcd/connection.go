package etcd

import (
	"context"
	"errors"
	"net"
	"sync"
	"sync/atomic"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
	"google.golang.org/grpc"
)

// A connection leads to one host's member.
type connection struct {
	client *clientv3.Client
	// open ends when the connection is closed, or turns out to be refused.
	open  context.Context
	close func()
}

// on sends a request to one host's member.
// Each request has a new connection, to avoid gRPC's backoff after a member restarts, unless the client keeps them.
func (c *Client) on(
	ctx context.Context, host string, limit time.Duration, request func(context.Context, *clientv3.Client) error,
) error {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	conn := c.kept.take(host)
	if conn == nil {
		var err error
		if conn, err = c.connect(ctx, host); err != nil {
			return err
		}
	}
	defer c.kept.putOrClose(host, conn)
	defer context.AfterFunc(conn.open, cancel)()
	return request(ctx, conn.client)
}

// connect dials once by itself, since the library would retry a refused connection until the deadline.
func (c *Client) connect(ctx context.Context, host string) (*connection, error) {
	first, err := c.Hosts[host](ctx)
	if err != nil {
		return nil, err
	}
	open, end := context.WithCancel(context.WithoutCancel(ctx))
	unused := make(chan net.Conn, 1)
	unused <- &unanswered{Conn: first, refuse: end}
	dial := func(ctx context.Context, _ string) (net.Conn, error) {
		select {
		case conn := <-unused:
			return conn, nil
		default:
			return c.Hosts[host](ctx)
		}
	}
	client, err := clientv3.New(clientv3.Config{
		Endpoints: []string{endpoint}, TLS: c.TLS, Logger: zap.NewNop(), Context: open,
		DialOptions: []grpc.DialOption{grpc.WithNoProxy(), grpc.WithContextDialer(dial)},
	})
	if err != nil {
		end()
		return nil, errors.Join(err, first.Close())
	}
	return &connection{client: client, open: open, close: func() {
		end()
		// Closing waits a round trip for the other side, and the requests have had their answers.
		go func() { _, _ = client.Close(), first.Close() }()
	}}, nil
}

// keptConnections are those between the requests of one look at etcd. If it is nil, it keeps none.
type keptConnections struct {
	opening sync.WaitGroup
	mu      sync.Mutex
	byHost  map[string]*connection
}

func (k *keptConnections) take(host string) *connection {
	if k == nil {
		return nil
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	conn := k.byHost[host]
	delete(k.byHost, host)
	return conn
}

func (k *keptConnections) putOrClose(host string, conn *connection) {
	if k == nil {
		conn.close()
		return
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	k.byHost[host] = conn
}

// An Inspection is one look at etcd, over one connection to each member.
type Inspection struct{ client *Client }

// BeginInspection begins to connect to the members, and asks them nothing yet.
func (c *Client) BeginInspection(ctx context.Context) Inspection {
	kept := &keptConnections{byHost: map[string]*connection{}}
	for host := range c.Hosts {
		kept.opening.Go(func() {
			ctx, cancel := context.WithTimeout(ctx, statusTimeout)
			defer cancel()
			// After a failure, the first request dials again, and has the error.
			if conn, err := c.connect(ctx, host); err == nil {
				conn.client.ActiveConnection().Connect()
				kept.putOrClose(host, conn)
			}
		})
	}
	return Inspection{&Client{TLS: c.TLS, Hosts: c.Hosts, kept: kept}}
}

// Finish is [Client.Status] with [Client.Compare]. It closes the connections.
func (i Inspection) Finish(ctx context.Context) Status {
	defer i.Close()
	i.client.kept.opening.Wait()
	status := i.client.Status(ctx)
	status.Members = i.client.Compare(ctx, status.Members)
	return status
}

// Close closes the connections of an inspection that is not needed.
func (i Inspection) Close() {
	i.client.kept.opening.Wait()
	for host := range i.client.Hosts {
		if conn := i.client.kept.take(host); conn != nil {
			conn.close()
		}
	}
}

// unanswered treats a connection that closes before its first byte as refused.
// A port-forward to a pod opens even if nothing listens on the port, and then closes.
type unanswered struct {
	net.Conn
	answered atomic.Bool
	refuse   func()
}

func (u *unanswered) Read(p []byte) (int, error) {
	n, err := u.Conn.Read(p)
	if n > 0 {
		u.answered.Store(true)
	} else if err != nil && !u.answered.Load() {
		u.refuse()
	}
	return n, err
}
