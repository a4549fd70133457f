// Package adopt takes over a running cluster that RKE made: it checks the cluster, converts its hosts, and then
// finishes or rolls back. Other packages see an adoption only as [desired.Constraints], and as phases that
// package reconcile inserts.
package adopt

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/internal/actual"
	"github.com/slipway-k8s/slipway/internal/desired"
	"github.com/slipway-k8s/slipway/internal/phase"
	"github.com/slipway-k8s/slipway/internal/phase/member"
	"github.com/slipway-k8s/slipway/internal/phase/persist"
	"github.com/slipway-k8s/slipway/internal/phase/preflight"
	"github.com/slipway-k8s/slipway/internal/plan"
	"github.com/slipway-k8s/slipway/internal/state"
	"github.com/slipway-k8s/slipway/pki"
	"github.com/slipway-k8s/slipway/services"
	"github.com/slipway-k8s/slipway/templates"
)

// Constrain returns what an adopted cluster imposes on the desired cluster. For any other cluster it imposes nothing.
func Constrain(c *config.Config, seen actual.Cluster, request desired.Request) desired.Constraints {
	s := seen.State
	limits := desired.Constraints{Config: WithDefaults(c, s)}
	if !s.Adopted() {
		return limits
	}
	next := state.Adoption{Phase: nextPhase(s.Adoption, request.Phase)}
	limits.Adoption, limits.RanUnderDocker = next.Phase, true
	limits.ReplacedAddOns, limits.KeptAddOns = sortAddOns(c, seen, request)
	limits.MovesEtcdCA = next.Phase == state.Finishing
	limits.BeginEtcdCA = limits.MovesEtcdCA && s.SharesEtcdCA() && s.Rotations.CA.Phase == ""
	limits.UnverifiedKubelets = next.Mixed() && s.Adoption.UnverifiedKubelets
	// An adoption leaves the nodes as it found them, though RKE may have failed to apply a taint.
	limits.KeepNodeLabels = seen.Adoption.MayTakeOver && next.Phase == state.Converted
	// RKE's kubeconfig may have been pointed at a load balancer since.
	limits.KeepKubeconfig = next.Reversible() && c.APIEndpoint == ""
	keepTunnel(&limits, c, seen)
	limits.SharedHosts = map[string]bool{}
	for name, h := range seen.Hosts {
		limits.SharedHosts[name] = h.HasAdoptable()
	}
	return limits
}

// WithDefaults returns the configuration with RKE's defaults, where they differ from Slipway's defaults.
func WithDefaults(c *config.Config, s *state.State) *config.Config {
	if !s.Adopted() {
		return c
	}
	own := *c
	if c.Unset("network.plugin") {
		own.Network.Plugin = s.Network.Plugin
	}
	own.Network.Options = networkOptions(c, s)
	// RKE's Flannel never enforced NetworkPolicies, so enforcing them now could block traffic.
	if c.Unset("network.policy") && s.Network.Plugin == config.Flannel && !s.WasCanal {
		enforces := func(o state.Object) bool { return o.Kind == "DaemonSet" && o.Name == templates.PolicyDaemonSet }
		own.Network.Policy = new(slices.ContainsFunc(s.Objects, enforces))
	}
	// RKE's etcd, and lists of cipher suites that were written for RKE, may allow no other key type.
	if c.Unset("certificates.key_type") {
		own.Certificates.KeyType = string(pki.RSA2048)
	}
	// All members must have the same timeouts, and slow disks may need RKE's long timeouts.
	own.Services.Etcd.ExtraArgs = map[string]string{"election-timeout": "5000", "heartbeat-interval": "500"}
	maps.Copy(own.Services.Etcd.ExtraArgs, c.Services.Etcd.ExtraArgs)
	return &own
}

// nextPhase is the requested phase, if the adoption can go there from where it is.
func nextPhase(current state.Adoption, requested state.AdoptionPhase) state.AdoptionPhase {
	possible := map[state.AdoptionPhase]bool{
		state.Converting: current.Mixed(),
		state.Reverting:  current.Reversible(),
		state.Finishing:  current.Phase == state.Converted,
	}
	if possible[requested] {
		return requested
	}
	return current.Phase
}

// CheckChanges refuses a change that would break a rollback to RKE's containers, while a rollback is still possible.
func CheckChanges(_ *plan.Builder, in phase.Input) error {
	old := in.Actual.State
	if !old.Adopted() || !old.Adoption.Reversible() {
		return nil
	}
	const fix = "\nundo this change in cluster.yml; you can make it after `slipway adopt --finish`"
	ran, err := config.ParseVersion(old.Version)
	before, after := old.EncryptionConfig(), in.State.EncryptionConfig()
	keysDiffer := services.DroppedBy(before, after) != "" || services.DroppedBy(after, before) != ""
	switch {
	case err != nil:
		return err
	case old.Adoption.Mixed() && !in.Actual.Adoption.MayTakeOver:
		return errors.New("an adoption was interrupted\n" +
			"`slipway adopt` continues it, and `slipway adopt --rollback` undoes it")
	case old.Adoption.Mixed() && len(in.Unreachable) > 0:
		return errors.New("an adoption or a rollback needs every host\n" +
			"bring back the hosts that cannot be reached, or remove them from cluster.yml")
	case in.Config.Tunnels():
		return errors.New("RKE's API servers have no tunnel, so there can be no edge nodes" + fix)
	case in.Desired.Version.Minor != ran.Minor:
		return fmt.Errorf("kubernetes_version is %s, and RKE ran %s"+fix, in.Desired.Version, ran)
	case in.State.Rotations.Encryption.Phase != "" || keysDiffer:
		return errors.New("the keys of secrets_encryption_config would differ from those that RKE ran with" + fix)
	case in.Desired.EtcdVersion() != nil && member.MinorChanges(in):
		return fmt.Errorf("the etcd image is %s, but RKE ran another minor version of etcd\n"+
			"set system_images.etcd to an image of the minor version that RKE ran", in.Desired.EtcdVersion())
	}
	return nil
}

// CheckRotation refuses to rotate the CAs or the service-account key while RKE's containers are kept.
func CheckRotation(in phase.Input) error {
	old, asked := in.Actual.State, in.Options.Rotate
	unfinished := old.Adopted() && old.Adoption.Phase != state.Finished
	if unfinished && (asked.CA || asked.Tokens) {
		return errors.New("this rotation must wait until the adoption is finished\nrun `slipway adopt --finish` first")
	}
	return nil
}

// KeepMoreFiles keeps a copy of RKE's files that a change in cluster.yml makes Slipway overwrite for the first time.
func KeepMoreFiles(b *plan.Builder, in phase.Input) error {
	var steps []plan.Step
	for _, n := range in.Online {
		if in.Host(n.Name).HasAdoptable() && preflight.ForeignFile(in, n.Name) != "" {
			steps = append(steps, KeepFiles{Host: n.Name, Paths: persist.ComponentPaths(in, n.Name)})
		}
	}
	b.Add("Keep RKE's files", steps...)
	return nil
}
