package review

import (
	"context"
	"fmt"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/slipway-k8s/slipway/docker"
	"github.com/slipway-k8s/slipway/internal/phase"
	"github.com/slipway-k8s/slipway/internal/plan"
)

// Before has the old values that a diff needs, and that planning does not.
type Before struct {
	// Containers are by their id.
	Containers map[string]docker.Status
	// Files has the content of each file by its summary.
	Files map[string]string
}

// An Engine is the part of a host's Docker that [Read] uses.
type Engine interface {
	Inspect(ctx context.Context, name string) (docker.Status, error)
	Script(ctx context.Context, script string, args ...string) (string, error)
}

// readScript stops at a size that no diff shows, since a host's own file may be of any size.
const readScript = `head -c 1048577 "$1"`

// Read reads the containers and the files that a plan replaces. It reads each distinct file from one host, and no
// secret file.
func Read(
	ctx context.Context, in phase.Input, p plan.Plan, engineOf func(host string) Engine, parallel int,
) (Before, error) {
	before := Before{Containers: map[string]docker.Status{}, Files: map[string]string{}}
	var mu sync.Mutex
	var reads errgroup.Group
	reads.SetLimit(parallel)
	asked := map[string]bool{}
	for step := range p.Steps() {
		host := step.Describe().Host
		for _, deploy := range deploysOf(step) {
			if !deploy.Replaces {
				continue
			}
			reads.Go(func() error {
				status, err := engineOf(host).Inspect(ctx, in.Host(host).LastHealthy(deploy.Component.Spec.Name).Name)
				mu.Lock()
				defer mu.Unlock()
				before.Containers[status.ID] = status
				return onHost(host, err)
			})
		}
		for _, f := range filesOf(step) {
			summary := summaryOf(in, host, f.Path)
			if summary == "" || asked[summary] || whyHidden(in, host, f, summary) != "" {
				continue
			}
			asked[summary] = true
			reads.Go(func() error {
				content, err := engineOf(host).Script(ctx, readScript, f.Path)
				mu.Lock()
				defer mu.Unlock()
				before.Files[summary] = content
				return onHost(host, err)
			})
		}
	}
	return before, reads.Wait()
}

func onHost(host string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: read what the plan replaces: %w", host, err)
}
