package plan

import (
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/internal/state"
	"github.com/slipway-k8s/slipway/pki"
	"github.com/slipway-k8s/slipway/services"
	"github.com/slipway-k8s/slipway/templates"
)

// keepToRehearsal leaves etcd and the API servers. With no kubelet and no controller, nothing in the data can act on the world.
func (d *Desired) keepToRehearsal() (err error) {
	for node, components := range d.Components {
		d.Components[node] = slices.DeleteFunc(components, func(c services.Component) bool {
			return c.Spec.Name != services.Etcd && c.Spec.Name != services.APIServer
		})
	}
	d.Applied, err = templates.Applied(d.file)
	return err
}

// checkRehearsal keeps a rehearsal and a real cluster from sharing hosts, or a folder.
func checkRehearsal(c *config.Config, w World, rehearse bool) error {
	isRehearsal := w.State != nil && w.State.Rehearsal
	hasRKE := slices.ContainsFunc(slices.Collect(maps.Values(w.Hosts)), (*Host).HasRKE)
	switch {
	case !rehearse && isRehearsal:
		return errors.New("this is a rehearsal, with keys of its own\nadd --rehearse, or first take it off the hosts with `slipway remove`")
	case !rehearse || isRehearsal:
	case c.Tunnels():
		return errors.New("a rehearsal runs on ordinary hosts\nleave hosted and any edge nodes out of its cluster.yml")
	case !w.Fresh() || hasRKE:
		return errors.New("these hosts hold a cluster, and a rehearsal needs empty ones\nlist other hosts in its cluster.yml")
	case w.State != nil:
		return errors.New("this folder has a real cluster's state and kubeconfig, which a rehearsal would replace\n" +
			"put the rehearsal's cluster.yml in a folder of its own")
	}
	return nil
}

// beginRehearsal gives a copy new keys, so that no credential of either cluster opens the other. Only the keys that read Secrets stay.
func beginRehearsal(s *state.State, policy pki.Policy, now time.Time) (err error) {
	s.Rehearsal, s.StaticToken = true, ""
	s.Rotations.CA, s.Rotations.Tokens = state.Rotation{}, state.Rotation{}
	s.PKI, err = pki.New(policy, now)
	return err
}

// rehearse is all of [Up] for a rehearsal.
func (p *planner) rehearse() (Plan, error) {
	p.findChanges()
	p.checksAndPulls()
	p.saveState()
	p.writeFiles()
	p.startEtcd(p.starts(services.Etcd)...)
	p.roll(services.Etcd)
	p.start("API servers", services.APIServer)
	p.roll(services.APIServer)
	p.renew()
	err := p.saveKubeconfig()
	return p.Plan, errors.Join(err, p.err)
}
