// Package inotify raises a host's limit of inotify instances.
// On cgroup v2, containerd takes an instance for each container, so the usual limit of 128 is reached at about 60 pods.
package inotify

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/slipway-k8s/slipway/docker"
	"github.com/slipway-k8s/slipway/internal/kernel"
	"github.com/slipway-k8s/slipway/internal/phase"
	"github.com/slipway-k8s/slipway/internal/plan"
)

// SysctlFile sets the limit at boot. Its number is low, so that the admin's own files win.
const SysctlFile = "/etc/sysctl.d/50-slipway-inotify.conf"

// enough is a limit that a full node does not reach. From there on, the admin's choice stays.
const enough = 1024

// RaiseLimits raises the limit on each host where it is too low.
func RaiseLimits(b *plan.Builder, in phase.Input) error {
	var steps []plan.Step
	for _, n := range in.Chosen() {
		facts := in.Host(n.Name).Facts
		if facts == nil {
			continue
		}
		// A kernel without inotify has no such file.
		limit, err := strconv.Atoi(strings.TrimSpace(facts.Contents[kernel.InotifyInstances().Path()]))
		if err == nil && limit < enough {
			steps = append(steps, RaiseLimit{Host: n.Name, From: limit})
		}
	}
	b.Add("Raise kernel limits", steps...)
	return nil
}

// RaiseLimit raises the limit on one host, now and at each boot.
type RaiseLimit struct {
	Host string
	From int
}

// Describe implements [plan.Step].
func (s RaiseLimit) Describe() plan.Description {
	return plan.Description{
		Effect: plan.Change, Host: s.Host, Action: "set", Subject: kernel.InotifyInstances().String(),
		Reason: fmt.Sprintf("%d is too low for a node's containers", s.From),
	}
}

// File is what the step writes.
func (s RaiseLimit) File() docker.File {
	return docker.File{Path: SysctlFile, Content: kernel.InotifyInstances().String() + "\n", Mode: 0o644}
}

// Run implements [plan.Step]. The file comes first, because a raised limit ends the need for this step.
func (s RaiseLimit) Run(ctx context.Context, env *plan.Env, _ plan.Report) error {
	engine, limit := env.Hosts[s.Host].Docker, kernel.InotifyInstances()
	if err := engine.Put(ctx, []docker.File{s.File()}); err != nil {
		return err
	}
	_, err := engine.Script(ctx, `echo "$2" >"$1"`, limit.Path(), strconv.Itoa(limit.AtLeast))
	// A host that is itself a container may not write the limit. That must not keep its cluster from being repaired.
	if exit, refused := errors.AsType[*docker.ExitError](err); refused {
		env.Log.Warnf("%s: could not set %s (%s), so the node may fail at about 60 pods; "+
			"if the host is a container, set it on the machine that runs the container",
			s.Host, limit, strings.TrimSpace(exit.Output))
		return nil
	}
	return err
}
