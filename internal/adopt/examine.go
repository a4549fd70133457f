package adopt

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/docker"
	"github.com/slipway-k8s/slipway/internal/actual"
	"github.com/slipway-k8s/slipway/internal/desired"
	"github.com/slipway-k8s/slipway/internal/etcd"
	"github.com/slipway-k8s/slipway/internal/kube"
	"github.com/slipway-k8s/slipway/internal/observe"
	"github.com/slipway-k8s/slipway/internal/phase"
	"github.com/slipway-k8s/slipway/internal/plan"
	"github.com/slipway-k8s/slipway/internal/rke"
	"github.com/slipway-k8s/slipway/internal/state"
	"github.com/slipway-k8s/slipway/pki"
	"github.com/slipway-k8s/slipway/services"
	"github.com/slipway-k8s/slipway/templates"
)

// ErrBlocked comes with a report that has blockers.
var ErrBlocked = errors.New("the cluster cannot be adopted as it is; nothing was changed")

// Examine reads RKE's cluster, and changes nothing. It returns the state that an adoption would start from.
// It calls inspect while the session has that state.
func Examine(
	ctx context.Context, s *observe.Session, c Command, inspect func(context.Context) (phase.Input, error),
) (*Report, *state.State, error) {
	inventory, err := readHosts(ctx, s)
	if err != nil {
		return nil, nil, err
	}
	source, inherited, err := findRKEState(ctx, s, &inventory)
	if err != nil {
		return nil, nil, err
	}
	if isTooOld(inventory.RKE) {
		report, err := ExamineUnfit(ctx, s, c)
		return report, nil, err
	}
	local := s.Actual.State
	s.Actual.State = inherited
	defer func() { s.Actual.State = local }()
	in, err := inspect(ctx)
	if err == nil {
		err = readCluster(ctx, s, in.Desired, &inventory)
	}
	if err != nil {
		return nil, nil, err
	}
	inventory.MissingImages = findMissingImages(ctx, s, in)
	report := Check(in, inventory)
	report.Source = source
	for _, warning := range report.Warnings {
		s.WarnOnce(warning)
	}

	// RSA keys take long to make, so the run keeps those that the check has made.
	inherited.PKI.Leaves = in.State.PKI.Leaves
	return &report, inherited, report.ignore(c.Ignore)
}

// ignore marks the blockers of some topics. It returns [ErrBlocked] if any other blocker is left.
func (r *Report) ignore(topics []string) (err error) {
	for i, b := range r.Blockers {
		r.Blockers[i].Ignored = slices.Contains(topics, b.Topic)
		if !r.Blockers[i].Ignored {
			err = ErrBlocked
		}
	}
	return err
}

func readHosts(ctx context.Context, s *observe.Session) (Inventory, error) {
	inventory := Inventory{Hosts: map[string]*RKEHost{}}
	var mu sync.Mutex
	s.Options.Watcher.Stage("Examine", len(s.Nodes))
	what := plan.Description{Action: "read", Subject: "RKE's containers"}
	err := s.OnHosts(s.Nodes, what, func(n config.Node, _ plan.Report) error {
		h, err := readHost(ctx, s, n)
		mu.Lock()
		defer mu.Unlock()
		inventory.Hosts[n.Name] = h
		return err
	})
	return inventory, err
}

// peek reads a host through RKE's kubelet, which has a shell and sees the host's files.
func peek(ctx context.Context, s *observe.Session, host string, to io.Writer, script string, args ...string) error {
	return s.Env.Hosts[host].Docker.Peek(ctx, services.Kubelet, to, script, args...)
}

const (
	catScript    = `cat "$HOST$1"`
	existsScript = `for path; do [ ! -e "$HOST$path" ] && [ ! -L "$HOST$path" ] || echo "$path"; done`
)

func readHost(ctx context.Context, s *observe.Session, n config.Node) (*RKEHost, error) {
	seen, engine := s.Actual.Hosts[n.Name], s.Env.Hosts[n.Name].Docker
	if !seen.HasAdoptable() || !seen.Containers[services.Kubelet].Running {
		return nil, errors.New("RKE's kubelet is not running on this host\n" +
			"cluster.yml must list only the hosts of a running RKE cluster; " +
			"to restore a dead cluster, run `slipway etcd snapshot-restore`")
	}
	h := &RKEHost{Containers: map[string]docker.Status{}, Files: map[string]string{}, Has: map[string]bool{}}
	for _, name := range []string{services.Etcd, services.APIServer, services.ControllerManager, services.Kubelet} {
		var err error
		if h.Containers[name], err = engine.Inspect(ctx, name); err != nil {
			return nil, err
		}
	}
	component, paths := h.KeyFiles()
	// The node's certificate reads RKE's state from the API. Any host has it, and a proxy to the API.
	if n.Is(config.ControlPlane) {
		paths = append(paths, SSLFile(pki.Node), SSLFile(pki.Node+"-key"))
	}
	for _, file := range paths {
		var content strings.Builder
		if err := peek(ctx, s, n.Name, &content, catScript, h.HostPath(component, file)); err != nil {
			return nil, fmt.Errorf("read %s: %w", file, err)
		}
		h.Files[file] = content.String()
	}
	var there strings.Builder
	err := peek(ctx, s, n.Name, &there, existsScript, HostPaths(seen.Info)...)
	for file := range strings.FieldsSeq(there.String()) {
		h.Has[file] = true
	}
	// This needs the host's own awk and ip, where the helper brings its own.
	facts, unread := s.Env.Hosts[n.Name].PeekFacts(ctx, services.Kubelet, actual.Query(s.Config, n))
	if unread == nil && facts.Address.IsValid() {
		h.Facts = &facts
	} else {
		s.Options.Log.Warnf("%s: the host's mounts and addresses cannot be read through RKE's kubelet, so only "+
			"`slipway adopt` checks them, before it changes anything", n.Name)
	}
	return h, err
}

// readCluster reads etcd and the API, as far as they answer.
func readCluster(ctx context.Context, s *observe.Session, d *desired.Cluster, inventory *Inventory) (err error) {
	if i := slices.IndexFunc(s.Actual.Etcd, func(m etcd.Member) bool { return m.Healthy }); i >= 0 {
		prefix := cmp.Or(s.Config.Services.KubeAPI.ExtraArgs["etcd-prefix"], "/registry")
		if inventory.KeyNames, err = s.Env.Etcd.SecretKeyNames(ctx, s.Actual.Etcd[i].Host, prefix); err != nil {
			return err
		}
	}
	if s.Actual.API == nil {
		return nil
	}
	if inventory.Workloads, err = kube.ReadWorkloads(ctx, s.Env.API); err != nil {
		return err
	}
	inventory.FullDisks = findFullDisks(ctx, s, inventory.Pods)
	// RKE deleted these objects when they were removed from cluster.yml. Slipway records them, to do the same.
	theirs, err := appliedByRKE(ctx, s, rke.UserManifests())
	for _, o := range d.UserObjects {
		if slices.ContainsFunc(theirs, func(old templates.Object) bool { return old.Key() == o.Key() }) {
			s.Actual.State.Objects = append(s.Actual.State.Objects, state.Object{Ref: o.Ref, Own: true})
		}
	}
	return errors.Join(err, findLocalImages(ctx, s, inventory))
}
