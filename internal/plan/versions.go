package plan

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"k8s.io/apimachinery/pkg/util/version"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/internal/state"
	"github.com/slipway-k8s/slipway/internal/step"
	"github.com/slipway-k8s/slipway/services"
)

// running lists the versions of some components, oldest first.
func (w World) running(names ...string) []config.Version {
	var versions []config.Version
	for _, pod := range w.Hosted.Pods {
		if v, err := config.ParseVersion(pod.Version); err == nil && pod.Trouble == "" && slices.Contains(names, pod.Workload) {
			versions = append(versions, v)
		}
	}
	for host, h := range w.Hosts {
		// An edge node may have missed upgrades, and catches up in one step.
		if n, _ := w.State.Node(host); n.EdgePods.IsValid() {
			continue
		}
		for _, name := range names {
			if v, err := config.ParseVersion(h.proven(name).Labels[services.VersionLabel]); err == nil {
				versions = append(versions, v)
			}
		}
	}
	slices.SortFunc(versions, config.Version.Compare)
	return versions
}

// current is the version that the cluster cannot go below: the state's, or that of an upgrade which an API server has passed.
func (w World) current() (config.Version, error) {
	v, err := config.ParseVersion(w.State.Version)
	return slices.MaxFunc(append(w.running(services.APIServer), v), config.Version.Compare), err
}

// VersionOf is the file's version, or else the one that the cluster runs, or else the default.
func VersionOf(c *config.Config, w World) (config.Version, error) {
	switch {
	case c.KubernetesVersion != "":
		return config.ParseVersion(c.KubernetesVersion)
	case w.State != nil:
		return w.current()
	}
	return config.DefaultVersion(), nil
}

func (p *planner) upgrading() bool { return p.State.Version != p.Version.String() }

func (p *planner) checkVersions() error {
	current, err := p.world.current()
	if err != nil {
		return err
	}
	settled, _ := config.ParseVersion(p.State.Version)
	oldest := slices.MinFunc(append(p.world.running(services.APIServer, services.Kubelet), settled), config.Version.Compare)
	switch {
	case p.Version.Compare(current) < 0:
		return fmt.Errorf("kubernetes_version is %s, and the cluster runs %s: it cannot be downgraded\n"+
			"put the version back, or restore a snapshot from before the upgrade", p.Version, current)
	case p.Version.Minor > oldest.Minor+1:
		return fmt.Errorf("kubernetes_version is %s, and the cluster runs %s: a minor cannot be skipped\nupgrade to 1.%d first", p.Version, oldest, oldest.Minor+1)
	case p.upgrading() && len(p.absent) > 0:
		return errors.New("an upgrade needs every host\nbring back those that cannot be reached, or drop them from the file")
	case p.upgrading() && p.Hosted != nil && !p.world.Etcd.Quorum() && !p.State.Restored && p.Version.Compare(current) > 0:
		return errors.New("etcd has no quorum, so no snapshot can be taken before the upgrade\nfirst run up with the version as it was")
	case p.upgrading() && p.options.UpdateOnly:
		return errors.New("an upgrade begins with the control plane, so leave out --update-only")
	}
	return p.checkEtcdVersion()
}

func (p *planner) etcdVersion() *version.Version {
	return services.EtcdVersion(p.Config.Images(p.Version).Etcd)
}

// etcdMinor is the oldest that a member runs, which is the one that all store their data in.
func (w World) etcdMinor(s *state.State, image string) uint {
	var minors []uint
	for _, h := range w.Hosts {
		if v := services.EtcdVersion(h.proven(services.Etcd).Image); v != nil {
			minors = append(minors, v.Minor())
		}
	}
	if v := services.EtcdVersion(image); v != nil && !s.Established {
		return v.Minor()
	} else if minors == nil {
		return s.EtcdMinor
	}
	return slices.Min(minors)
}

// recordEtcdMinor follows the stages that leave every member at the file's image.
func (p *planner) recordEtcdMinor() {
	if v := p.etcdVersion(); v != nil && len(p.absent) == 0 && !p.options.UpdateOnly {
		p.record(fmt.Sprint("etcd's data is now of 3.", v.Minor()), func(s *state.State) { s.EtcdMinor = v.Minor() })
	}
}

// etcdVersions gives each host's: as its member says, or else as its container's image does.
func (p *planner) etcdVersions() map[string]*version.Version {
	versions := map[string]*version.Version{}
	for name, h := range p.world.Hosts {
		if v := services.EtcdVersion(h.proven(services.Etcd).Image); v != nil {
			versions[name] = v
		}
	}
	for _, m := range p.world.Etcd {
		if v, err := version.ParseGeneric(m.Version); err == nil {
			versions[m.Host] = v
		}
	}
	return versions
}

func (p *planner) checkEtcdVersion() error {
	target := p.etcdVersion()
	// The patch that every member must have reached before any goes to the next minor.
	floors := map[uint]uint{5: 26, 6: 11}
	versions := p.etcdVersions()
	for _, m := range slices.Sorted(maps.Keys(versions)) {
		switch now := versions[m]; {
		case target == nil || target.Minor() == now.Minor():
		case target.Minor() < now.Minor():
			return fmt.Errorf("the etcd image is %s, and %s runs %s: etcd cannot be downgraded\nname an image of 3.%d in system_images.etcd", target, m, now, now.Minor())
		case target.Minor() > now.Minor()+1 || now.Patch() < floors[now.Minor()]:
			next := fmt.Sprintf("3.%d.%d", now.Minor(), floors[now.Minor()])
			if now.Patch() >= floors[now.Minor()] {
				next = fmt.Sprintf("3.%d", now.Minor()+1)
			}
			return fmt.Errorf("%s runs etcd %s, which cannot go straight to %s\nfirst run up with an image of %s, or a later patch, in system_images.etcd", m, now, target, next)
		}
	}
	return nil
}

// replacesEtcd reports whether this run gives a member another image, or takes a hosted member's data with its pod.
func (p *planner) replacesEtcd() bool {
	return slices.ContainsFunc(p.rolling(services.Etcd), change.changesImage) || p.hostedEtcdChanges()
}

// checkpoint comes before 3.6 is left. A member replays its log from the last checkpoint when it starts,
// and 3.7 stops at the entries with which a member of 3.5 announced itself.
func (p *planner) checkpoint() error {
	target, versions := p.etcdVersion(), slices.Collect(maps.Values(p.etcdVersions()))
	if !p.replacesEtcd() || target == nil || target.Minor() != 7 || !slices.ContainsFunc(versions, func(now *version.Version) bool { return now.Minor() == 6 }) {
		return nil
	}
	// A container's label tells that a flag differs, and not what it was.
	if slices.Contains(p.etcdDifferences(), "--snapshot-count") {
		return errors.New("etcd's snapshot-count changes in the run that brings etcd 3.7, which needs to know the value that the members run with\n" +
			"change it in a run of its own, before the upgrade or after it")
	}
	const etcdsDefault = 10000
	written, _ := strconv.Atoi(p.Config.Services.Etcd.ExtraArgs["snapshot-count"])
	p.add("Prepare etcd for 3.7", 0, step.Checkpoint{Interval: max(written, etcdsDefault)})
	return nil
}

// etcdDifferences names the parts in which some running member is not as the file says.
func (p *planner) etcdDifferences() (names []string) {
	for _, c := range p.rolling(services.Etcd) {
		names = append(names, c.differences...)
	}
	for _, pod := range p.world.Hosted.Pods {
		if p.Hosted != nil && pod.Workload == services.Etcd {
			names = append(names, p.Hosted.Workloads[services.Etcd].Differences(pod)...)
		}
	}
	return names
}

// etcdMinorChanges reports whether some member is to run another minor. If the image does not say, it may.
func (p *planner) etcdMinorChanges() bool {
	target := p.etcdVersion()
	return target == nil || slices.ContainsFunc(slices.Collect(maps.Values(p.etcdVersions())), func(now *version.Version) bool { return now.Minor() != target.Minor() })
}
