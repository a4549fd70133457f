package cluster

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/internal/actual"
	"github.com/slipway-k8s/slipway/internal/adopt/guard"
	"github.com/slipway-k8s/slipway/internal/observe"
	"github.com/slipway-k8s/slipway/internal/reconcile"
	"github.com/slipway-k8s/slipway/services"
)

// A LogQuery says which log to read.
type LogQuery struct {
	Host      string // a node's name or address
	Component string
	Tail      int
	Follow    bool // until the context ends
}

// Logs copies a component's log.
func Logs(ctx context.Context, c *config.Config, o Options, q LogQuery, to io.Writer) error {
	s, err := observe.OpenWithoutState(c, reconcile.KindOf(c), o.forObserving())
	if err != nil {
		return err
	}
	defer s.Close(ctx)
	n, err := findNode(c, q.Host)
	if err != nil {
		return err
	}
	if err := observe.ConnectToNode(ctx, s, n); err != nil {
		return err
	}
	if err := checkHasComponent(n.Name, s.Actual.Hosts[n.Name], q.Component); err != nil {
		return err
	}
	if err := s.Env.Hosts[n.Name].Docker.Logs(ctx, q.Component, q.Tail, q.Follow, to); ctx.Err() == nil {
		return err
	}
	return nil
}

func findNode(c *config.Config, host string) (config.Node, error) {
	for _, n := range c.Nodes {
		if n.IsCalled(host) {
			return n, c.CheckUnambiguous(host)
		}
	}
	return config.Node{}, fmt.Errorf("cluster.yml has no node %s: %s", host, reconcile.KindOf(c).LogAdvice())
}

func checkHasComponent(name string, h *actual.Host, component string) error {
	has := slices.DeleteFunc(services.Names(), func(one string) bool { return !h.Containers[one].Ours() })
	switch {
	case len(has) == 0:
		return cmp.Or(guard.CheckLogs(name, h),
			fmt.Errorf("%s runs none of Slipway's components: run `slipway up` first", name))
	case !slices.Contains(has, component):
		return fmt.Errorf("%s has no component %s; it has: %s", name, component, strings.Join(has, ", "))
	}
	return nil
}
