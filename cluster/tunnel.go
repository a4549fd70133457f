package cluster

import (
	"context"
	"fmt"
	"io"
	"net"
	"sync"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/internal/observe"
	"github.com/slipway-k8s/slipway/internal/reconcile"
	"github.com/slipway-k8s/slipway/services"
)

// Tunnel passes each connection of the listener to a healthy API server, over
// SSH, until ctx ends. Once an API server answers, it calls ready with a kubeconfig for the listener's address.
func Tunnel(
	ctx context.Context, c *config.Config, o Options, listener net.Listener, ready func(kubeconfig string) error,
) error {
	var forwards sync.WaitGroup
	defer forwards.Wait()
	return inRun(ctx, c, o, func(run *reconcile.Run) error {
		return serveTunnel(ctx, run.Session, listener, ready, &forwards)
	})
}

func serveTunnel(
	ctx context.Context, s *observe.Session, listener net.Listener, ready func(string) error, forwards *sync.WaitGroup,
) error {
	if err := observe.ConnectToAPI(ctx, s); err != nil {
		return err
	}
	first, err := s.ControlPlane.DialReadyAPI(ctx, s.Nodes)
	if err != nil {
		return err
	}
	_ = first.Close()
	keys := services.Cluster{Config: s.Config, PKI: s.Env.PKI}
	kubeconfig, err := keys.AdminKubeconfig("https://" + listener.Addr().String())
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
			server, err := s.ControlPlane.DialReadyAPI(ctx, s.Nodes)
			if err != nil {
				s.Options.Log.Warn(err)
				return
			}
			// A connection through the host cluster does not end with the session's SSH connections.
			defer context.AfterFunc(ctx, func() { _, _ = client.Close(), server.Close() })()
			go func() {
				_, _ = io.Copy(server, client) // when either side closes, both are closed
				_ = server.Close()
			}()
			_, _ = io.Copy(client, server)
		})
	}
}
