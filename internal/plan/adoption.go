package plan

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/docker"
	"github.com/slipway-k8s/slipway/internal/rke"
	"github.com/slipway-k8s/slipway/internal/state"
	"github.com/slipway-k8s/slipway/internal/step"
	"github.com/slipway-k8s/slipway/pki"
	"github.com/slipway-k8s/slipway/services"
	"github.com/slipway-k8s/slipway/templates"
)

// Inherit returns the configuration with what RKE ran in place of the defaults that differ from it.
func Inherit(c *config.Config, s *state.State) *config.Config {
	if !s.Adopted() {
		return c
	}
	own := *c
	if c.Unset("network.plugin") {
		own.Network.Plugin = s.Network.Plugin
	}
	// Policies that RKE's Flannel never enforced may well not hold.
	if c.Unset("network.policy") && own.Network.Plugin == config.Flannel {
		own.Network.Policy = new(slices.ContainsFunc(s.Objects, func(o state.Object) bool { return o.Kind == "DaemonSet" && o.Name == templates.PolicyDaemonSet }))
	}
	// RKE's etcd, and lists of cipher suites that were written for RKE, may allow no other.
	if c.Unset("certificates.key_type") {
		own.Certificates.KeyType = string(pki.RSA2048)
	}
	// Members must agree on these, and slow disks may need them.
	own.Services.Etcd.ExtraArgs = map[string]string{"election-timeout": "5000", "heartbeat-interval": "500"}
	maps.Copy(own.Services.Etcd.ExtraArgs, c.Services.Etcd.ExtraArgs)
	return &own
}

func nextStanding(a state.Adoption, wished state.Standing) state.Standing {
	switch {
	case wished == state.Converting && a.Mixed(), wished == state.Reverting && a.Reversible(), wished == state.Finishing && a.Standing == state.Converted:
		return wished
	}
	return a.Standing
}

// checkAdoption refuses what RKE's containers could not go on from.
func (p *planner) checkAdoption() error {
	old, now := p.world.State, p.State
	if !old.Adopted() || !old.Adoption.Reversible() {
		return nil
	}
	const cure = "\nput the file back as RKE had it; this can be changed after `slipway adopt --finish`"
	version, _ := config.ParseVersion(old.Version)
	before, after := old.EncryptionConfig(), now.EncryptionConfig()
	switch {
	case old.Adoption.Mixed() && !p.world.TakesRKE:
		return errors.New("an adoption was cut off\n`slipway adopt` goes on with it, and `slipway adopt --rollback` goes back")
	case old.Adoption.Mixed() && len(p.absent) > 0:
		return errors.New("this needs every host\nbring back those that cannot be reached, or drop them from the file")
	case p.Config.Tunnels():
		return errors.New("RKE's API servers have no tunnel, so there can be no edge nodes" + cure)
	case p.Version.Minor != version.Minor:
		return fmt.Errorf("kubernetes_version is %s, and RKE ran %s"+cure, p.Version, version)
	case now.Rotations.Encryption.Phase != "" || services.DroppedBy(before, after)+services.DroppedBy(after, before) != "":
		return errors.New("the keys of secrets_encryption_config would differ from those that RKE ran with" + cure)
	case p.etcdVersion() != nil && p.etcdMinorChanges():
		return fmt.Errorf("the etcd image is %s, and RKE ran another minor of etcd\nname an image of that one in system_images.etcd", p.etcdVersion())
	}
	return nil
}

// keepMoreFiles serves a change that makes Slipway write a file of RKE's that it had no use for before.
func (p *planner) keepMoreFiles() {
	var steps []step.Step
	for _, n := range p.present {
		if h := p.world.Hosts[n.Name]; h.HasRKE() && h.Facts != nil && p.checkFilesFree(n, h) != nil {
			steps = append(steps, step.KeepFiles{Host: n.Name, Paths: p.paths(n.Name)})
		}
	}
	p.add("Keep RKE's files", 0, steps...)
}

// beginEtcdCA starts etcd's move to a CA of its own.
func beginEtcdCA(s *state.State, policy pki.Policy, now time.Time) (err error) {
	if s.Adoption.Standing == state.Finishing && s.SharesEtcdCA() && s.Rotations.CA.Phase == "" {
		s.Rotations.CA.Phase = state.Trust
		s.PKI, err = s.PKI.TrustNext(pki.Set{}, policy, now, pki.EtcdCA)
	}
	return err
}

func dropOldEtcdCA(s *state.State) {
	alone := s.PKI.DropOld().Authorities[pki.EtcdCA]
	s.PKI.Authorities = maps.Clone(s.PKI.Authorities)
	s.PKI.Authorities[pki.EtcdCA] = alone
}

// finishAdoption passes the phases of that move, for which no pod need restart, and then takes RKE away.
func (p *planner) finishAdoption() {
	if !p.carries(true) {
		p.Warnings = append(p.Warnings, "the adoption is finished by a run that reaches every host")
		return
	}
	switch p.State.Rotations.CA.Phase {
	case state.Trust:
		p.nextPhase("next, etcd's own CA issues its certificates", func(s *state.State) { s.Rotations.CA.Phase = state.Switch })
	case state.Switch:
		p.nextPhase("next, etcd accepts no other", func(s *state.State) { dropOldEtcdCA(s); s.Rotations.CA.Phase = state.Drop })
	default:
		p.closeHoles()
		var drops []step.Step
		for _, n := range p.present {
			if h := p.world.Hosts[n.Name]; h.HasRKE() || h.Facts != nil && h.Facts.Exists[docker.KeptDir] {
				drops = append(drops, p.dropRKE(n.Name))
			}
		}
		p.add("Remove RKE", 0, drops...)
		p.nextPhase("the adoption is finished", func(s *state.State) { s.Adoption.Standing, s.Rotations.CA = state.Finished, state.Rotation{} })
	}
}

// endAdoption is the same at one stroke, for a restore, which stops everything anyway.
func endAdoption(s *state.State, policy pki.Policy, now time.Time) error {
	if !s.Adopted() || s.Adoption.Standing == state.Finished {
		return nil
	}
	s.Adoption.Standing = state.Finishing
	if err := beginEtcdCA(s, policy, now); err != nil {
		return err
	}
	s.PKI, s.Adoption.Standing, s.Rotations.CA = s.PKI.Promote(), state.Finished, state.Rotation{}
	dropOldEtcdCA(s)
	return nil
}

func (p *planner) closeHoles() {
	if p.State.Adopted() {
		p.add("Close RKE's holes", 0, step.Delete{Objects: rke.Holes(), Subject: "RKE's bindings, jobs and stored state", Reason: "they give any node every Secret"})
	}
}

func (p *planner) dropRKE(host string) step.DropRKE {
	drop := step.DropRKE{Host: host, Folders: services.FoldersOf(p.Config), Ours: p.paths(host), Unconverted: !p.world.Hosts[host].has(services.Kubelet)}
	for _, c := range p.Components[host] {
		for _, word := range c.Spec.Command {
			if _, value, _ := strings.Cut(word, "="); strings.HasPrefix(value, "/") {
				drop.Named = append(drop.Named, value)
			}
		}
	}
	return drop
}

// paths are those of the files that a host's components have.
func (p *planner) paths(host string) []string {
	var paths []string
	for _, c := range p.Components[host] {
		for _, f := range c.Files {
			paths = append(paths, f.Path)
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(paths)))
}
