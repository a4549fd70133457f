package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/internal/plan"
	"github.com/slipway-k8s/slipway/internal/snapshot"
	"github.com/slipway-k8s/slipway/internal/step"
)

func (s *session) checkOwnEtcd() error {
	switch {
	case s.config.Services.Etcd.External():
		return errors.New("etcd is external, so its snapshots are for whoever runs it")
	case s.world.State == nil || !s.world.State.Established:
		return errors.New("these hosts hold no cluster: run `slipway up` first")
	}
	return nil
}

// SaveSnapshot puts a snapshot of etcd, with the state that reads it, on every
// etcd host that answers. It returns the name, which if empty is made from the time.
func SaveSnapshot(ctx context.Context, c *config.Config, o Options, name string) (string, error) {
	name, err := snapshot.Name(cmp.Or(name, "rke_etcd_snapshot_"+time.Now().Format(time.RFC3339)))
	if err != nil {
		return "", err
	}
	s, err := open(c, o)
	if err != nil {
		return "", err
	}
	defer s.close(ctx)
	s.nodes = slices.DeleteFunc(s.nodes, func(n config.Node) bool { return !holdsLock(n) })
	if ctx, err = s.survey(ctx, true); err != nil {
		return "", err
	}
	if err := s.checkOwnEtcd(); err != nil {
		return "", err
	}
	if slices.ContainsFunc(s.snapshots(ctx), func(other Snapshot) bool { return other.Name == name }) {
		return "", fmt.Errorf("there is a snapshot %s already: choose another --name", name)
	}
	save := step.Snapshot{Name: name, State: s.world.State}
	for _, n := range s.nodes {
		if n.Is(config.Etcd) {
			save.Hosts = append(save.Hosts, n.Name)
		}
	}
	if err := s.useKeys(s.world.State); err != nil {
		return "", err
	}
	return name, s.apply(ctx, plan.Plan{Stages: []step.Stage{{Name: "Take a snapshot", Steps: []step.Step{save}}}})
}

// RestoreSnapshot brings the cluster back to a snapshot on its hosts. One good
// copy is enough, and it is checked before anything stops. The old data is kept beside the new.
func RestoreSnapshot(ctx context.Context, c *config.Config, o Options, name string) error {
	name, err := snapshot.Name(name)
	if err != nil {
		return err
	}
	s, err := open(c, o)
	if err != nil {
		return err
	}
	defer s.close(ctx)
	if ctx, err = s.survey(ctx, true); err != nil || s.unreachable != nil {
		return errors.Join(s.unreachable, cmp.Or(err, errors.New("a restore needs every host: drop from the file those that are gone")))
	}
	if err := errors.Join(s.checkOwnEtcd(), s.checkFlags()); err != nil {
		return err
	}
	fetched, err := s.fetchSnapshot(ctx, name)
	if err != nil {
		return err
	}
	defer fetched.File.Discard()
	desired, err := plan.Desire(c, s.world, time.Now())
	if err != nil {
		return err
	}
	p, err := plan.Restore(desired, s.world, fetched)
	if err != nil {
		return err
	}
	if err := s.apply(ctx, p); err != nil {
		return err
	}
	if err := errors.Join(s.loadFiles(), s.gatherFacts(ctx, s.reached())); err != nil {
		return err
	}
	if p, err = s.planUp(ctx); err != nil {
		return err
	}
	return s.apply(ctx, p)
}

// fetchSnapshot tries each host's copy until one is good.
func (s *session) fetchSnapshot(ctx context.Context, name string) (plan.Snapshot, error) {
	all := s.snapshots(ctx)
	i := slices.IndexFunc(all, func(other Snapshot) bool { return other.Name == name })
	if i < 0 {
		var names []string
		for _, other := range all {
			names = append(names, other.Name)
		}
		return plan.Snapshot{}, fmt.Errorf("no host has the snapshot %s\nthey have: %s", snapshot.Path(name), cmp.Or(step.Few(names), "none"))
	}
	errs := []error{fmt.Errorf("no host has a good copy of the snapshot %s, so nothing was changed", name)}
	for _, host := range all[i].Hosts {
		fetched := plan.Snapshot{Name: name}
		var err error
		if fetched.File, err = snapshot.NewFile(); err != nil {
			return plan.Snapshot{}, err
		}
		if err = s.env.Hosts[host].Docker.Download(ctx, snapshot.Path(name), fetched.File); err == nil {
			fetched.State, err = fetched.File.Verify()
		}
		if err == nil {
			return fetched, nil
		}
		fetched.File.Discard()
		s.options.Log.Warnf("%s: its copy of the snapshot is not used: %v", host, err)
		errs = append(errs, fmt.Errorf("%s: %w", host, err))
	}
	return plan.Snapshot{}, errors.Join(errs...)
}

// A Snapshot is one on the hosts.
type Snapshot struct {
	Name  string    `json:"name"`
	Time  time.Time `json:"time"`
	Hosts []string  `json:"hosts"`
}

// snapshots lists those on the etcd and control-plane hosts, newest first.
func (s *session) snapshots(ctx context.Context) []Snapshot {
	found := map[string]Snapshot{}
	for _, n := range s.reached() {
		if !holdsLock(n) || s.world.Hosts[n.Name].Facts == nil {
			continue
		}
		out, err := s.env.Hosts[n.Name].Docker.Script(ctx, `cd "$1" 2>/dev/null && stat -c '%Y %n' -- *.zip 2>/dev/null || true`, snapshot.Dir)
		if err != nil {
			s.options.Log.Warnf("%s: list the snapshots: %v", n.Name, err)
		}
		for line := range strings.Lines(out) {
			stamp, name, _ := strings.Cut(strings.TrimSuffix(line, ".zip\n"), " ")
			seconds, _ := strconv.ParseInt(stamp, 10, 64)
			found[name] = Snapshot{name, time.Unix(seconds, 0).UTC(), append(found[name].Hosts, n.Name)}
		}
	}
	return slices.SortedFunc(maps.Values(found), func(a, b Snapshot) int { return cmp.Or(b.Time.Compare(a.Time), strings.Compare(a.Name, b.Name)) })
}
