package cluster

import (
	"cmp"
	"context"
	"crypto/x509"
	"fmt"
	"net"
	"net/netip"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/internal/hosting"
	"github.com/slipway-k8s/slipway/internal/kube"
	"github.com/slipway-k8s/slipway/internal/plan"
	"github.com/slipway-k8s/slipway/internal/state"
	"github.com/slipway-k8s/slipway/internal/step"
	"github.com/slipway-k8s/slipway/pki"
	"github.com/slipway-k8s/slipway/services"
)

// lookAtHostCluster does nothing unless the control plane is hosted.
func (s *session) lookAtHostCluster(ctx context.Context) (err error) {
	if s.config.Hosted == nil {
		return nil
	}
	if s.env.Host == nil {
		settings := *s.config.Hosted
		if settings.Kubeconfig, err = s.config.Locate(settings.Kubeconfig); err != nil {
			return fmt.Errorf("hosted.kubeconfig: %w", err)
		}
		if s.env.Host, err = hosting.Open(settings, s.env.Fence); err != nil {
			return err
		}
	}
	s.world.Hosted, err = s.env.Host.Look(ctx, cmp.Or(s.world.State, &state.State{}).Hosted.Endpoint)
	return err
}

// occupyHostCluster takes the namespace's lock. The context that it returns ends if that is lost.
func (s *session) occupyHostCluster(ctx context.Context) (context.Context, error) {
	if s.config.Hosted == nil {
		return ctx, nil
	}
	held, err := s.env.Host.Occupy(ctx, holder())
	if err != nil {
		return ctx, err
	}
	guarded, lose := context.WithCancelCause(ctx)
	s.keep(held, hostCluster, lose, true)
	// A run that ended just now may have changed both.
	if err := s.loadFiles(); err != nil {
		return guarded, err
	}
	return guarded, s.lookAtHostCluster(guarded)
}

// hostedWays gives etcd's client the members' pods, and returns the way to the API. Both lead through the host cluster's API.
func (s *session) hostedWays(keys *state.State) []kube.Dial {
	if s.env.Host == nil {
		return nil
	}
	// A single member may get a second one for a while.
	for i := range max(keys.Hosted.Members, s.config.Hosted.Etcd.Replicas, 2) {
		pod := services.MemberPod(i)
		s.env.Etcd.Hosts[pod] = func(ctx context.Context) (net.Conn, error) { return s.env.Host.Dial(ctx, pod, services.EtcdPort) }
	}
	return []kube.Dial{s.env.Host.DialAPI}
}

func (s *session) compareHosted(ctx context.Context, desired *plan.Desired) error {
	all := map[string]kube.Seen{}
	var g errgroup.Group
	for _, o := range desired.Placed() {
		g.Go(func() error {
			seen, err := s.env.Host.Compare(ctx, o)
			s.mu.Lock()
			defer s.mu.Unlock()
			all[o.Key()] = seen
			return err
		})
	}
	err := g.Wait()
	s.world.Hosted.Objects = all
	return err
}

// KeepsVolumes reports whether [Remove] leaves a hosted etcd's data, and with it the state.
func KeepsVolumes(c *config.Config, o Options) bool {
	return c.Hosted != nil && c.Hosted.Etcd.Storage.Type != config.EmptyDir && !o.DeleteVolumes
}

// hostedRemoval plans taking the control plane out of its host cluster, if it is there.
func (s *session) hostedRemoval(ctx context.Context) (p plan.Plan, err error) {
	if s.world.Hosted.ClusterID == "" {
		if err := plan.CheckHostCluster(s.config, s.world, false); err != nil && KeepsVolumes(s.config, s.options) {
			return p, fmt.Errorf("%w\nto clean only the workers, add --delete-volumes", err)
		}
		return p, nil
	}
	r := plan.Removal{Volumes: !KeepsVolumes(s.config, s.options)}
	// What is to be kept is told by the cluster's own record, whatever the file says now.
	if stored, err := state.Decode(s.world.Hosted.State); err == nil && !s.options.DeleteVolumes && r.Volumes != (stored.Hosted.Storage == config.EmptyDir) {
		return p, fmt.Errorf("hosted.etcd.storage is not the cluster's, which is %q\nput it back", stored.Hosted.Storage)
	}
	if r.Others, err = s.env.Host.Others(ctx, r.Volumes); err == nil && r.Volumes {
		r.Claims, err = s.env.Host.Claims(ctx)
	}
	return plan.RemoveHosted(s.world, r), err
}

// leftInHostCluster says what a removal may have missed there.
func (s *session) leftInHostCluster() []string {
	switch old := s.world.State; {
	case old.Hosted.Namespace == "" || !old.Established:
	case s.world.Hosted.ClusterID == "":
		return []string{"the control plane in the namespace " + old.Hosted.Namespace + " was not found, and was not removed"}
	case old.Hosted.Storage != config.EmptyDir && len(s.world.Hosted.Keepers()) < old.Hosted.Members:
		return []string{"not every member's pod was running, so its volume (" + old.Hosted.Storage + ") was not emptied"}
	}
	return nil
}

// A PodStatus is that of a hosted control plane's pod.
type PodStatus struct {
	Name      string `json:"name"`
	Component string `json:"component"`
	Ready     bool   `json:"ready"`
}

func (s *session) hostedStatus(problem func(string, ...any)) (pods []PodStatus) {
	if s.config.Hosted == nil {
		return nil
	}
	ready := map[string]int{}
	for _, pod := range s.world.Hosted.Pods {
		if pods = append(pods, PodStatus{pod.Name, pod.Workload, pod.Trouble == ""}); pod.Trouble == "" {
			ready[pod.Workload]++
		}
	}
	for _, name := range hosting.Deployments() {
		if ready[name] < s.config.Hosted.Replicas {
			problem("%d of %d pods of %s are ready", ready[name], s.config.Hosted.Replicas, name)
		}
	}
	return pods
}

// comparePods is [session.compare] for a hosted control plane.
func (s *session) comparePods(ctx context.Context, desired *plan.Desired, entry *Certificate) {
	name, _, _ := strings.Cut(entry.Name, " ")
	for _, pod := range s.world.Hosted.Pods {
		w := desired.Hosted.Workloads[pod.Workload]
		files, address := filesOf(w.Components, name, services.TrustPath(&config.Config{PrefixPath: "/"}, name))
		if files == nil {
			continue
		}
		entry.Hosts = append(entry.Hosts, pod.Name)
		differs := pod.Files != w.Files
		if at, err := netip.ParseAddrPort(address); err == nil {
			if name == pki.APIServer {
				at = netip.AddrPortFrom(at.Addr(), uint16(desired.Endpoint.APIPort))
			}
			differs = entry.note(pod.Name, at.String(), func() (*x509.Certificate, error) {
				conn, err := s.env.Host.Dial(ctx, pod.Name, int(at.Port()))
				if err != nil {
					return nil, err
				}
				return step.Presented(ctx, conn, at.String())
			}) || differs
		}
		if differs {
			entry.Differs = append(entry.Differs, pod.Name)
		}
	}
}
