package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/docker"
	"github.com/slipway-k8s/slipway/internal/etcd"
	"github.com/slipway-k8s/slipway/internal/kube"
	"github.com/slipway-k8s/slipway/internal/plan"
	"github.com/slipway-k8s/slipway/internal/rke"
	"github.com/slipway-k8s/slipway/internal/state"
	"github.com/slipway-k8s/slipway/internal/step"
	"github.com/slipway-k8s/slipway/services"
	"github.com/slipway-k8s/slipway/templates"
)

// examine looks at RKE's cluster, and changes nothing. It returns the state that Slipway would go on from.
func (s *session) examine(ctx context.Context, a Adoption) (*AdoptionReport, *state.State, error) {
	sight := plan.Sight{Hosts: map[string]*plan.RKEHost{}}
	s.watcher.Stage("Examine", len(s.nodes))
	err := s.onHosts(s.nodes, step.Description{Action: "read", Subject: "RKE's containers"}, func(n config.Node, _ step.Report) error {
		h, err := s.examineHost(ctx, n)
		s.mu.Lock()
		defer s.mu.Unlock()
		sight.Hosts[n.Name] = h
		return err
	})
	if err != nil {
		return nil, nil, err
	}
	local := s.world.State
	defer func() { s.world.State = local }()
	report := &AdoptionReport{Blockers: []Blocker{}}
	if report.Source, s.world.State, err = s.findRKEState(ctx, &sight); err != nil {
		return nil, nil, err
	}
	desired, err := s.observe(ctx, true)
	if err == nil {
		err = s.examineCluster(ctx, desired, &sight)
	}
	if err != nil {
		return nil, nil, err
	}
	found := plan.Examine(desired, s.world, sight)
	if refusal := s.checkSchedule(desired.State); refusal != nil {
		problem, cure, _ := strings.Cut(refusal.Error(), "\n")
		found.Blockers = append(found.Blockers, plan.Blocker{Problem: problem, Cure: cure})
	}
	report.Kept, report.Changes = found.Kept, found.Changes
	for _, b := range found.Blockers {
		ignored := slices.Contains(a.Ignore, b.Topic)
		if report.Blockers = append(report.Blockers, Blocker{b.Topic, b.Problem, b.Cure, ignored}); !ignored {
			err = ErrBlocked
		}
	}
	// RSA keys take long to make.
	s.world.State.PKI.Leaves = desired.PKI.Leaves
	return report, s.world.State, err
}

// peek reads a host through RKE's kubelet, which has a shell and sees the host's files.
func (s *session) peek(ctx context.Context, host string, to io.Writer, script string, args ...string) error {
	return s.env.Hosts[host].Docker.Peek(ctx, services.Kubelet, to, script, args...)
}

const catScript = `cat "$HOST$1"`

func (s *session) examineHost(ctx context.Context, n config.Node) (*plan.RKEHost, error) {
	seen, engine := s.world.Hosts[n.Name], s.env.Hosts[n.Name].Docker
	if !seen.HasRKE() || !seen.Containers[services.Kubelet].Running {
		return nil, errors.New("RKE's kubelet does not run there\nthe file must list just the hosts of a running RKE cluster; " +
			"one that is dead comes back with `slipway etcd snapshot-restore`")
	}
	h := &plan.RKEHost{Containers: map[string]docker.Status{}, Files: map[string]string{}, Has: map[string]bool{}}
	for _, name := range []string{services.Etcd, services.APIServer, services.ControllerManager, services.Kubelet} {
		var err error
		if h.Containers[name], err = engine.Inspect(ctx, name); err != nil {
			return nil, err
		}
	}
	component, paths := h.KeyFiles()
	for _, file := range paths {
		var content strings.Builder
		if err := s.peek(ctx, n.Name, &content, catScript, h.HostPath(component, file)); err != nil {
			return nil, fmt.Errorf("read %s: %w", file, err)
		}
		h.Files[file] = content.String()
	}
	var there strings.Builder
	err := s.peek(ctx, n.Name, &there, `for path; do [ ! -e "$HOST$path" ] && [ ! -L "$HOST$path" ] || echo "$path"; done`, plan.HostPaths(seen.Info)...)
	for file := range strings.FieldsSeq(there.String()) {
		h.Has[file] = true
	}
	return h, err
}

// examineCluster reads etcd and the API, as far as they answer.
func (s *session) examineCluster(ctx context.Context, desired *plan.Desired, sight *plan.Sight) (err error) {
	if i := slices.IndexFunc(s.world.Etcd, func(m etcd.Member) bool { return m.Healthy }); i >= 0 {
		if sight.KeyNames, err = s.env.Etcd.SecretKeyNames(ctx, s.world.Etcd[i].Host, cmp.Or(s.config.Services.KubeAPI.ExtraArgs["etcd-prefix"], "/registry")); err != nil {
			return err
		}
	}
	if s.world.API == nil {
		return nil
	}
	if sight.Pods, err = s.env.API.Pods(ctx, "", metav1.ListOptions{}); err != nil {
		return err
	}
	if sight.Volumes, err = s.env.API.Volumes(ctx); err != nil {
		return err
	}
	// RKE deleted these when the file dropped them, and so will Slipway.
	theirs, err := s.appliedByRKE(ctx, rke.UserManifests())
	for _, o := range desired.Own {
		if slices.ContainsFunc(theirs, func(old templates.Object) bool { return old.Key() == o.Key() }) {
			s.world.State.Objects = append(s.world.State.Objects, state.Object{Ref: o.Ref, Own: true})
		}
	}
	return errors.Join(err, s.findLocalImages(ctx, sight))
}

// findLocalImages asks the registry for each image that a host's Docker did not get from one, or that a pod may not pull.
func (s *session) findLocalImages(ctx context.Context, sight *plan.Sight) error {
	sight.OnlyLocal = map[string][]string{}
	var g errgroup.Group
	g.SetLimit(s.options.Parallel)
	for _, n := range s.nodes {
		mayPull := map[string]bool{}
		for _, pod := range sight.Pods {
			for _, c := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
				// RKE's own add-ons are replaced, not pushed.
				if pod.Spec.NodeName == n.Name && !kube.Ended(pod) && !strings.Contains("/"+c.Image, "/rancher/") {
					mayPull[c.Image] = c.ImagePullPolicy != corev1.PullNever
				}
			}
		}
		g.Go(func() error {
			engine := s.env.Hosts[n.Name].Docker
			for image, may := range mayPull {
				local, err := engine.LocalImage(ctx, image)
				if err != nil {
					return fmt.Errorf("%s: %w", n.Name, err)
				}
				if local.Size > 0 && (!may || !local.Pulled) && engine.Lookup(ctx, plan.Image(s.config, image)) != nil {
					s.mu.Lock()
					sight.OnlyLocal[image] = slices.Sorted(slices.Values(append(sight.OnlyLocal[image], n.Name)))
					s.mu.Unlock()
				}
			}
			return nil
		})
	}
	return g.Wait()
}
