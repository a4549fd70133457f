package cluster

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"sync"
	"sync/atomic"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/services"
)

// Tunnel passes each connection of the listener to a healthy API server, over
// SSH, until ctx ends. Once one answers, it calls ready with a kubeconfig for the listener's address.
func Tunnel(ctx context.Context, c *config.Config, o Options, listener net.Listener, ready func(kubeconfig string) error) error {
	s, err := open(c, o)
	if err != nil {
		return err
	}
	var forwards sync.WaitGroup
	defer forwards.Wait()
	defer s.close(ctx)
	if err := s.reachControlPlane(ctx); err != nil {
		return err
	}
	var current atomic.Int64
	first, err := s.dialHealthyAPI(ctx, &current)
	if err != nil {
		return err
	}
	_ = first.Close()
	kubeconfig, err := services.Cluster{Config: c, PKI: s.env.PKI}.AdminKubeconfig("https://" + listener.Addr().String())
	if err != nil {
		return err
	}
	if err := ready(kubeconfig); err != nil {
		return err
	}
	defer context.AfterFunc(ctx, func() { _ = listener.Close() })()
	for {
		client, err := listener.Accept()
		if ctx.Err() != nil {
			return nil
		} else if err != nil {
			return fmt.Errorf("accept a connection: %w", err)
		}
		forwards.Go(func() {
			defer client.Close()
			server, err := s.dialHealthyAPI(ctx, &current)
			if err != nil {
				s.options.Log.Warn(err)
				return
			}
			// A way through the host cluster does not end with the session's SSH connections.
			defer context.AfterFunc(ctx, func() { _, _ = client.Close(), server.Close() })()
			go func() {
				_, _ = io.Copy(server, client) // either side's end is the end of both
				_ = server.Close()
			}()
			_, _ = io.Copy(client, server)
		})
	}
}

// dialHealthyAPI starts at the host that last worked.
func (s *session) dialHealthyAPI(ctx context.Context, current *atomic.Int64) (net.Conn, error) {
	if s.env.Host != nil {
		return s.env.Host.DialAPI(ctx)
	}
	errs := []error{errors.New("no API server is ready")}
	first := int(current.Load())
	for i := range s.nodes {
		name := s.nodes[(first+i)%len(s.nodes)].Name
		err := s.env.Probe(ctx, name, services.Component{Probe: services.APIProbe()})
		if err == nil {
			current.Store(int64(first + i))
			return s.env.Hosts[name].Dial(ctx, services.LocalAPI)
		}
		errs = append(errs, fmt.Errorf("%s: %w", name, err))
	}
	return nil, errors.Join(errs...)
}
