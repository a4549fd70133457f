package adopt

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"

	"github.com/slipway-k8s/slipway/docker"
	"github.com/slipway-k8s/slipway/internal/etcd"
	"github.com/slipway-k8s/slipway/internal/phase/addon"
	"github.com/slipway-k8s/slipway/internal/phase/component"
	"github.com/slipway-k8s/slipway/internal/plan"
	"github.com/slipway-k8s/slipway/internal/poll"
	"github.com/slipway-k8s/slipway/internal/probe"
	"github.com/slipway-k8s/slipway/internal/rke"
	"github.com/slipway-k8s/slipway/services"
)

// KeepFiles backs up the RKE files that Slipway will overwrite.
type KeepFiles struct {
	Host  string
	Paths []string
	// Untouched is set if no container on the host has been taken over, so all its files are still RKE's.
	Untouched bool
}

// Describe implements [plan.Step].
func (s KeepFiles) Describe() plan.Description {
	return plan.Description{Host: s.Host, Action: "keep", Subject: "RKE's files", Reason: "in " + docker.KeptDir}
}

// Run implements [plan.Step].
func (s KeepFiles) Run(ctx context.Context, env *plan.Env, _ plan.Report) error {
	engine := env.Hosts[s.Host].Docker
	if changed, err := engine.ChangedSinceClaim(ctx); err != nil {
		return err
	} else if s.Untouched && len(changed) > 0 {
		return fmt.Errorf("since the adoption began, something has changed %s, "+
			"so the keys that were read then may be stale\n"+
			"run `slipway adopt --rollback`, and then `slipway adopt` again", plan.ShortList(changed))
	}
	return engine.Claim(ctx, s.Paths)
}

// A Handover describes one component that moves between RKE's container and Slipway's container.
type Handover struct {
	Host      string
	Component services.Component // only its name, if Slipway runs none there
	Folders   services.Folders
	// Serving and OtherAPIServers are as in [component.Deploy].
	Serving         bool
	OtherAPIServers []string
}

func (h Handover) rkeName() string { return rke.Counterpart(h.Component.Spec.Name) }

func (h Handover) checkSafeToStop(ctx context.Context, env *plan.Env) error {
	deploy := component.Deploy{
		Host: h.Host, Component: h.Component, Serving: h.Serving, OtherAPIServers: h.OtherAPIServers,
	}
	return deploy.CheckSafeToStop(ctx, env)
}

// TakeOver stops and keeps one of RKE's containers, and starts Slipway's.
// If that fails, it starts RKE's container again.
type TakeOver struct{ Handover }

// Describe implements [plan.Step].
func (s TakeOver) Describe() plan.Description {
	return plan.Description{
		Host: s.Host, Action: "take over", Subject: s.rkeName(), Reason: "RKE's is kept as " + rke.Parked(s.rkeName()),
		Gate: component.DescribeGate(s.Component),
	}
}

// Run implements [plan.Step].
func (s TakeOver) Run(ctx context.Context, env *plan.Env, report plan.Report) error {
	if err := s.checkSafeToStop(ctx, env); err != nil {
		return err
	}
	err := s.replace(ctx, env, report)
	if err == nil {
		return nil
	}
	if undoErr := s.restoreRKE(context.WithoutCancel(ctx), env, s.Component.Files); undoErr != nil {
		return errors.Join(err, fmt.Errorf("and RKE's container could not be put back: %w", undoErr))
	}
	return fmt.Errorf("%w\nRKE's container was put back; run `slipway adopt` to continue, "+
		"or `slipway adopt --rollback` to undo the adoption", err)
}

func (s TakeOver) replace(ctx context.Context, env *plan.Env, report plan.Report) error {
	engine, name := env.Hosts[s.Host].Docker, s.Component.Spec.Name
	if err := engine.Park(ctx, s.rkeName(), rke.Parked(s.rkeName())); err != nil || s.Component.Spec.Image == "" {
		return err
	}
	if name == services.Kubelet {
		markUnready(ctx, env, s.Host)
		if err := removeDockerPods(ctx, engine, s.Folders); err != nil {
			return err
		}
	}
	if err := engine.Put(ctx, s.Component.Files); err != nil {
		return err
	}
	deploy := component.Deploy{Host: s.Host, Component: s.Component}
	if err := deploy.RunAlone(ctx, env, report); err != nil || name != services.KubeProxy {
		return err
	}
	return deleteOtherProxyRules(ctx, engine)
}

// RestoreRKEContainer removes one of Slipway's containers, and starts RKE's container again.
type RestoreRKEContainer struct{ Handover }

// Describe implements [plan.Step].
func (s RestoreRKEContainer) Describe() plan.Description {
	return plan.Description{Host: s.Host, Action: "give back", Subject: s.rkeName(), Gate: s.rkeName() + " answers"}
}

// Run implements [plan.Step].
func (s RestoreRKEContainer) Run(ctx context.Context, env *plan.Env, _ plan.Report) error {
	if err := s.checkSafeToStop(ctx, env); err != nil {
		return err
	}
	// Once begun, it must not leave the host with neither container.
	return s.restoreRKE(context.WithoutCancel(ctx), env, nil)
}

func (h Handover) restoreRKE(ctx context.Context, env *plan.Env, files []docker.File) error {
	engine, name := env.Hosts[h.Host].Docker, h.Component.Spec.Name
	all, err := engine.Containers(ctx)
	ours := all[name].Ours() || all[docker.Previous(name)].Ours()
	if err == nil && ours && name == services.Kubelet {
		err = removeContainerdPods(ctx, env, h.Host, h.Folders)
	}
	if err == nil && ours {
		err = engine.StopAndRemove(ctx, name)
	}
	if err == nil {
		err = engine.RestoreClaimed(ctx, files)
	}
	if err == nil {
		err = engine.Unpark(ctx, h.rkeName(), rke.Parked(h.rkeName()))
	}
	if err != nil || name == services.Snapshots {
		return err
	}
	answers := func(ctx context.Context) error { return poll.NotYet(h.probeRKE(ctx, env)) }
	if err := poll.Until(ctx, probe.GateTimeout, answers); err != nil {
		return fmt.Errorf("%w; its log ends:\n%s", err, engine.LogTail(ctx, h.rkeName()))
	}
	if name == services.KubeProxy {
		return deleteOtherProxyRules(ctx, engine)
	}
	return nil
}

func (h Handover) probeRKE(ctx context.Context, env *plan.Env) error {
	switch h.Component.Spec.Name {
	case services.Etcd:
		healthyHere := func(m etcd.Member) bool { return m.Host == h.Host && m.Healthy }
		if !slices.ContainsFunc(env.Etcd.Members(ctx), healthyHere) {
			return errors.New("the etcd member is not healthy")
		}
		return nil
	case services.ControllerManager, services.Scheduler:
		// These components have self-signed certificates, so only the TLS handshake can be checked.
		address := net.JoinHostPort("127.0.0.1", strconv.Itoa(h.Component.Ports[0]))
		_, err := probe.ServedCertificate(ctx, env, h.Host, address)
		return err
	}
	return probe.Component(ctx, env, h.Host, h.Component)
}

// RemovesRKE is true of the steps with which an adoption is finished.
func RemovesRKE(s plan.Step) bool {
	switch s := s.(type) {
	case RemoveRKE:
		return true
	case addon.Delete:
		return slices.Equal(s.Objects, rke.InsecureObjects())
	}
	return false
}
