package plan

import (
	"errors"
	"slices"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/docker"
	"github.com/slipway-k8s/slipway/internal/etcd"
	"github.com/slipway-k8s/slipway/internal/state"
	"github.com/slipway-k8s/slipway/internal/step"
	"github.com/slipway-k8s/slipway/services"
)

// Options are the choices of one run.
type Options struct {
	SkipPortCheck       bool
	IgnoreDockerVersion bool
	// UpdateOnly leaves alone the etcd and control-plane containers that exist.
	UpdateOnly bool
	// PruneData lets a definition, a namespace or a volume be deleted once the file has dropped it.
	PruneData bool
	// CheckBackups ends the run with a snapshot, if none has been seen to arrive where they go now.
	CheckBackups bool
	Rotate       Rotate
}

type planner struct {
	*Desired
	Plan
	world   World
	options Options
	// The file's nodes, by whether they could be reached. An edge node that could not is pending, and holds up nothing.
	present, absent, pending []config.Node
	changes                  []change
	members                  membership
	saved                    *state.State      // as the stages so far leave it
	err                      error             // of sealing a state
	heldBack                 bool              // some nodes are not rolled
	newPods                  []string          // of a hosted etcd, which the stages so far have started
	givenSums                map[string]string // of the state that each hosted member's schedule has, likewise
}

func newPlanner(d *Desired, w World, o Options) *planner {
	p := &planner{Desired: d, world: w, options: o, saved: d.State, givenSums: map[string]string{}}
	for pod, schedule := range w.Hosted.Schedules {
		p.givenSums[pod] = schedule.StateSum
	}
	for _, n := range d.Nodes {
		if w.Hosts[n.Name] != nil {
			p.present = append(p.present, n)
		} else if n.Edge {
			p.pending = append(p.pending, n)
		} else {
			p.absent = append(p.absent, n)
		}
	}
	return p
}

// Up plans the way from the world to the desired cluster. The plan is empty if they agree.
func Up(d *Desired, w World, o Options) (Plan, error) {
	p := newPlanner(d, w, o)
	if err := errors.Join(p.checkChanges(), p.checkHosts(), p.checkAdoption(), p.checkAddOns(), p.checkEdges(), p.checkHosted()); err != nil {
		return Plan{Warnings: p.Warnings}, err
	}
	if err := p.planMembership(); err != nil {
		return Plan{}, err
	}
	// A member that joined would take whichever data the leader has.
	if noMajority(w.Etcd) && len(p.members.dead)+len(p.members.joins)+len(p.members.living) > 0 {
		return Plan{}, errNoMajority
	}
	p.dropOneOffs()
	if p.State.Rehearsal {
		return p.rehearse()
	}
	if slices.ContainsFunc(w.Etcd, func(m etcd.Member) bool { return m.Alarmed }) {
		return p.answerAlarm()
	}
	p.Unresolved = EtcdProblems(w.Etcd)
	switch p.State.Adoption.Standing {
	case state.Converting:
		return p.convert()
	case state.Reverting:
		return p.revert()
	case state.Finishing:
		p.options.Rotate.CA = true
	default:
	}
	if p.awaitsAddress() {
		return p.Plan, p.err
	}
	p.findChanges()
	p.warnOfSnapshots()

	p.checksAndPulls()
	p.saveState()
	p.keepMoreFiles()
	p.writeFiles()
	p.clearScratch()

	p.startEtcd(p.starts(services.Etcd)...)
	if p.awaitsHostedEtcd() {
		return p.Plan, p.err
	}
	p.record("etcd holds data from here on", func(s *state.State) {
		if s.Established = true; p.startsAtOnce() {
			p.claims(s) // which saves copying the state once more
		}
	})
	p.add("Drop dead etcd members", 1, p.members.dead...)
	p.snapshot()
	if err := p.checkpoint(); err != nil {
		return Plan{}, err
	}
	p.roll(services.Etcd)
	p.add("Join etcd", 1, p.members.joins...)

	p.changeHostedEtcd()
	p.recordEtcdMinor()
	startRest := p.changeRest
	if p.startsAtOnce() {
		startRest = p.startRest
	}
	if err := startRest(); err != nil {
		return Plan{}, err
	}

	// What follows would count on every node being as the file says.
	if p.heldBack {
		return p.Plan, p.err
	}
	p.awaitWaysToAPI()
	p.await("Wait for the cluster")
	p.awaitTunnels()
	p.retireAddOns()
	before := len(p.Stages)
	if p.departures(); len(p.Stages) > before && slices.ContainsFunc(p.State.Nodes, isLeaving) {
		p.await("Wait for what has moved")
	}
	p.record("the run is done", func(s *state.State) {
		s.Version, s.Nodes = p.Version.String(), slices.DeleteFunc(s.Nodes, isLeaving)
		p.caughtUp(s)
	})
	p.storeConfig()
	p.add("Mend etcd", 1, p.members.late...)
	if err := p.advance(); err != nil {
		return Plan{}, err
	}
	// These come last, so that a broken one holds up nothing else. A chart may take the place of a built-in add-on.
	p.prune(false)
	p.ownAddOns()
	p.prune(true)
	p.unpinImages()
	p.awaitWorkloads()
	p.checkBackups()
	return p.Plan, p.err
}

// startsAtOnce is true of a new cluster whose hosts reach each other with no tunnel.
func (p *planner) startsAtOnce() bool {
	return !p.State.Established && p.world.API == nil && p.Hosted == nil && !p.Config.Tunnels()
}

// startRest follows etcd in a new cluster. Each part waits only for what it cannot start without.
func (p *planner) startRest() error {
	p.start("API servers and runtime", services.APIServer, services.Containerd)
	err := p.saveKubeconfig()
	p.importImages(false)
	p.addOns(p.starts(services.ControllerManager, services.Scheduler, services.APIProxy, services.Snapshots, services.Kubelet, services.KubeProxy)...)
	return err
}

// changeRest follows etcd in any other.
func (p *planner) changeRest() error {
	p.retire("Make way for API servers", 0, false, services.APIProxy)
	p.tunnelEnds()
	p.start("API servers", services.APIServer)
	p.roll(services.APIServer)
	p.rollHosted()
	p.renew()
	p.deleteLostNodes()
	if err := p.saveKubeconfig(); err != nil {
		return err
	}
	p.start("controllers and runtime", services.ControllerManager, services.Scheduler, services.APIProxy, services.Containerd, services.Snapshots)
	for _, name := range []string{services.ControllerManager, services.Scheduler, services.APIProxy, services.Snapshots} {
		p.roll(name)
	}
	p.awaitLeader()
	p.agents()
	p.publish()
	p.importImages(false)
	p.registerNodes()
	p.start("nodes", services.Kubelet, services.KubeProxy)
	p.awaitNewKubelets()
	p.rollNodes()
	p.makeWayForAddOns()
	p.addOns()
	return nil
}

func isLeaving(n state.Node) bool { return n.Leaving }

func (p *planner) findChanges() {
	// A new member is of no use until the API servers know it.
	updateOnly := p.options.UpdateOnly && p.State.Established && p.members.joins == nil && p.members.living == nil
	for _, n := range p.present {
		h := p.world.Hosts[n.Name]
		if h.Facts == nil && h.ClusterID() != "" {
			p.Warnings = append(p.Warnings, n.Name+": its helper container is not running, so this plan misses any change to its flags and files")
		}
		for _, c := range p.Components[n.Name] {
			name := c.Spec.Name
			switch {
			case name == services.Etcd && p.whyJoin(n) != "":
				p.changes = append(p.changes, change{host: n.Name, component: c, files: h.stale(c.Files...), joins: true})
			case updateOnly && (isControlPlane(name) || name == services.TunnelAgent && n.Is(config.ControlPlane)) && h.has(name):
			default:
				ch := p.changeOf(n.Name, c)
				if name == services.Kubelet && ch.rolls() && services.OnlyKeys(ch.differences) && p.State.Rotations.Tokens.Phase == state.Switch && p.apiServersHeldBack() {
					continue // it would fetch tokens of the old key
				}
				// A kubelet registers only when it starts. Its node may have been deleted, or it may have missed a restore.
				if name == services.Kubelet && ch.step == nil && p.unregistered(n.Name) {
					ch.step, ch.serving = step.Deploy{Host: n.Name, Component: c, Replaces: true, Reason: "its node is not in the API"}, false
				}
				ch.late = name == services.APIProxy && h.has(services.APIServer) && ch.step != nil
				if _, cutOff := h.Containers[docker.Previous(name)]; name == services.Etcd && p.State.Established && ch.changesImage() && !ch.serving && !cutOff {
					// A new etcd gets the data only after a snapshot, and one member at a time; so the old one must run first.
					p.changes = append(p.changes, change{host: n.Name, component: c, step: step.Revive{Host: n.Name, Component: c, Stopped: true, Reason: "it is to be upgraded"}})
					deploy := ch.step.(step.Deploy)
					deploy.Serving, ch.serving = true, true
					ch.step = deploy
				}
				p.changes = append(p.changes, ch)
			}
		}
	}
}

func isControlPlane(name string) bool {
	return slices.Contains([]string{services.Etcd, services.APIServer, services.ControllerManager, services.Scheduler, services.TunnelServer}, name)
}
