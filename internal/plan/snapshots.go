package plan

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/docker"
	"github.com/slipway-k8s/slipway/internal/state"
	"github.com/slipway-k8s/slipway/internal/step"
	"github.com/slipway-k8s/slipway/services"
)

// stateSum is equal for two states that seal to the same content, for the same recipients.
func (p *planner) stateSum(s *state.State) string {
	return docker.Sum(fmt.Sprint(s.Encode(), p.Config.Services.Etcd.Backup.AgeRecipients))
}

// snapshotState returns the files that a host's scheduled snapshots take the state from, unless it has them.
func (p *planner) snapshotState(host string, s *state.State) []docker.File {
	if _, scheduled := p.Component(host, services.Snapshots); !scheduled {
		return nil
	}
	sum := func(summary string) docker.File {
		return docker.File{Path: services.SnapshotStateSum, Content: p.stateSum(s) + " " + summary + "\n", Mode: 0o600}
	}
	h := p.world.Hosts[host]
	var has string
	if h.Facts != nil {
		has = h.Facts.Files[services.SnapshotState]
	}
	if len(h.stale(sum(has))) == 0 {
		return nil
	}
	sealed := docker.File{Path: services.SnapshotState, Content: p.sealed(s), Mode: 0o600}
	return []docker.File{sealed, sum(sealed.Summary())}
}

func (p *planner) sealed(s *state.State) string {
	text, err := s.SealedTo(p.Config.Services.Etcd.Backup.AgeRecipients)
	p.err = cmp.Or(p.err, err)
	return text
}

func (p *planner) etcdHosts() []string {
	hosts := p.world.Hosted.Keepers()
	for _, n := range p.present {
		if n.Is(config.Etcd) {
			hosts = append(hosts, n.Name)
		}
	}
	return hosts
}

// SnapshotFailure says how the host's last scheduled snapshot failed. It is empty if it did not.
func (h *Host) SnapshotFailure() string {
	if h.Facts == nil || !h.has(services.Snapshots) || !h.Facts.Exists[services.SnapshotFailure] {
		return ""
	}
	return cmp.Or(strings.TrimSpace(h.Facts.Contents[services.SnapshotFailure]), "a scheduled snapshot failed, and there was no room to say how")
}

func (p *planner) warnOfSnapshots() {
	for _, pod := range slices.Sorted(maps.Keys(p.world.Hosted.Schedules)) {
		if failure := p.world.Hosted.Schedules[pod].Failure; failure != "" {
			p.Warnings = append(p.Warnings, pod+": "+failure)
		}
	}
	for _, n := range p.present {
		if failure := p.world.Hosts[n.Name].SnapshotFailure(); failure != "" {
			p.Warnings = append(p.Warnings, n.Name+": "+failure)
		}
	}
}

// snapshot comes before the first thing that an upgrade stops.
func (p *planner) snapshot() {
	begins := p.upgrading() && !slices.Contains(p.world.running(services.APIServer), p.Version)
	if !p.State.Established || !begins && !p.replacesEtcd() {
		return
	}
	if p.Config.Services.Etcd.External() {
		p.Warnings = append(p.Warnings, "etcd is external, so no snapshot is taken before this upgrade")
		return
	}
	save := step.Snapshot{Prefix: "before-upgrade", Hosts: p.etcdHosts(), State: p.sealed(p.State), Reason: "before an upgrade"}
	if p.Hosted != nil && !p.Hosted.Persistent() {
		save.Beside = p.State
	}
	p.add("Take a snapshot", 0, save)
}

// Defragment plans it for each member in turn, the leader last.
func Defragment(c *config.Config, w World) (Plan, error) {
	if w.Etcd == nil {
		return Plan{}, errors.New("no member of etcd answers\nsee `slipway status`")
	} else if dead := w.Etcd.Dead(); dead != nil {
		return Plan{}, fmt.Errorf("a member answers nothing while it is defragmented, and %s is down already\nmend or remove that one first", strings.Join(dead, ", "))
	}
	folders := services.FoldersOf(c)
	if c.Hosted != nil {
		folders.Etcd = config.EtcdMount
	}
	var steps []step.Step
	var last string
	for _, leader := range []bool{false, true} {
		for _, m := range w.Etcd {
			if m.Leader == leader && !m.Learner {
				steps, last = append(steps, step.Defragment{Host: m.Host, Folders: folders, Size: m.Size}), m.Host
			}
		}
	}
	var p Plan
	p.add("Defragment", 1, steps...)
	p.add("Clear alarms", 0, step.ClearAlarms{Through: last})
	return p, nil
}
