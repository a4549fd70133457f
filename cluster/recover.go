package cluster

import (
	"context"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/internal/observe"
	"github.com/slipway-k8s/slipway/internal/phase"
	"github.com/slipway-k8s/slipway/internal/reconcile"
	"github.com/slipway-k8s/slipway/internal/state"
	"github.com/slipway-k8s/slipway/services"
)

// RecoverState fetches the state from the hosts, over SSH alone, and returns
// where it wrote it. A file that was there is kept under another name.
func RecoverState(ctx context.Context, c *config.Config, o Options) (string, error) {
	return recoverFile(ctx, c, o, func(s *observe.Session) (string, error) {
		files := s.Env.Files
		if err := files.CheckSeal(); err != nil {
			return "", err
		}
		if err := setAside(s, files.State); err != nil {
			return "", err
		}
		return files.State, files.Save(s.Actual.State)
	})
}

// RecoverKubeconfig is [RecoverState] for the admin's kubeconfig.
func RecoverKubeconfig(ctx context.Context, c *config.Config, o Options) (string, error) {
	return recoverFile(ctx, c, o, func(s *observe.Session) (string, error) {
		keys, path := keysOf(c, s.Actual.State), s.Env.Files.Kubeconfig
		running := phase.Nodes(s.Nodes).Where(func(n config.Node) bool {
			return s.Actual.Hosts[n.Name].Containers[services.APIServer].Running
		})
		server, err := adminServer(keys, append(running, c.NodesWith(config.ControlPlane)...))
		if err != nil {
			return "", err
		}
		content, err := keys.AdminKubeconfig(server)
		if err == nil {
			err = setAside(s, path)
		}
		if err != nil {
			return "", err
		}
		return path, state.WritePrivate(path, content)
	})
}

func setAside(s *observe.Session, path string) error {
	aside, err := state.SetAside(path)
	if aside != "" {
		s.Options.Log.Infof("the existing file was renamed to %s", aside)
	}
	return err
}

func recoverFile(
	ctx context.Context, c *config.Config, o Options, write func(*observe.Session) (string, error),
) (string, error) {
	// The workstation's state file may be what is broken, so it is not read.
	s, err := observe.OpenWithoutState(c, reconcile.KindOf(c), o.forObserving())
	if err != nil {
		return "", err
	}
	defer s.Close(ctx)
	if err := reconcile.RecoverState(ctx, s); err != nil {
		return "", err
	}
	return write(s)
}
