package plan

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/internal/state"
	"github.com/slipway-k8s/slipway/pki"
	"github.com/slipway-k8s/slipway/services"
	"github.com/slipway-k8s/slipway/templates"
)

// A Wish is what a command asks of the keys, beyond what the file says. A rotation that is under way is not begun again.
type Wish struct {
	// Leaves, if set, picks by name the certificates to issue anew.
	Leaves func(name string) bool
	// These begin a rotation.
	CA, Tokens, EncryptionKey bool
	// Supplied is the user's certificates: the next CAs' with CA, and otherwise the present ones'.
	Supplied pki.Folder
	// Gained are encryption keys that must be able to read.
	Gained []services.EncryptionKey
	// Standing, if set, is where an adoption is to go, if it can from where it is.
	Standing state.Standing
	// AddOns are those of RKE's to replace.
	AddOns []templates.AddOn
	// AsIs keeps the certificates that the state has, whether or not they fit.
	AsIs bool
}

// desireKeys begins what is wished for, does what the present phases call for, and issues the leaves.
func (d *Desired) desireKeys(c *config.Config, rows []pki.Row, wish Wish) error {
	s, policy := d.State, services.Policy(c)
	s.GainKeys(wish.Gained)
	if err := beginEtcdCA(s, policy, d.Now); err != nil {
		return err
	}
	if err := errors.Join(d.desireCAs(rows, policy, wish), beginTokens(s, policy, wish), beginEncryption(c, s, wish)); err != nil {
		return err
	}
	for _, r := range []*state.Rotation{&s.Rotations.CA, &s.Rotations.Tokens} {
		if r.Phase == state.Pods && r.Since.IsZero() {
			r.Since, s.AddOnStamp = d.Now.UTC().Round(0), stamp(d.Now)
		}
	}
	switch {
	case wish.AsIs:
	case s.Rotations.CA.Phase == state.Switch:
		s.PKI = s.PKI.Promote()
	default:
		s.PKI = s.PKI.SkipExpired(d.Now)
	}
	if wish.Leaves != nil {
		s.PKI = s.PKI.Forget(wish.Leaves)
	}
	had := s.PKI.Leaves
	if s.PKI, d.unissued = s.PKI.Ensure(rows, policy, d.Now); wish.AsIs {
		maps.Copy(s.PKI.Leaves, had)
	}
	if slices.ContainsFunc(rows, func(r pki.Row) bool { return s.PKI.Leaves[r.ID()].Certificate == "" }) {
		return d.unissued
	}
	return nil
}

func stamp(now time.Time) string { return now.UTC().Format(time.RFC3339Nano) }

func (d *Desired) desireCAs(rows []pki.Row, policy pki.Policy, wish Wish) (err error) {
	s := d.State
	var supplied pki.Set
	if wish.Supplied != nil {
		if supplied, d.Unused, err = wish.Supplied.Read(rows, d.Now); err != nil {
			return fmt.Errorf("the supplied certificates cannot be used:\n%w\n`slipway cert generate-csr` writes a request for each that is needed", err)
		}
	}
	if s.PKI.Tokens, d.UnusedTokenKey, err = wish.Supplied.SupplyTokenKey(s.PKI.Tokens, !s.Established); err != nil {
		return err
	}
	_, hasCA := supplied.CAs[pki.KubernetesCA]
	switch begins := wish.CA && s.Rotations.CA.Phase == ""; {
	case wish.Supplied != nil && !hasCA:
		return fmt.Errorf("the folder of certificates has no %s.pem\nput the CA there, or name another folder with --cert-dir", pki.KubernetesCA)
	case !begins && wish.Supplied != nil:
		s.PKI, err = s.PKI.Supply(supplied, !s.Established)
		return err
	case !begins:
		return nil
	}
	for name, authority := range s.PKI.Authorities {
		if authority.Issuer.Supplied && wish.Supplied == nil {
			return fmt.Errorf("you supplied the CA %s\ngive its successor with --cert-dir", name)
		}
	}
	if s.PKI, err = s.PKI.TrustNext(supplied, policy, d.Now); err != nil {
		return err
	}
	s.Rotations.CA = state.Rotation{Phase: state.Trust}
	// What would stop the rotation half way must keep it from beginning.
	_, err = s.PKI.Promote().Ensure(rows, policy, d.Now)
	return err
}

func beginTokens(s *state.State, policy pki.Policy, wish Wish) error {
	if !wish.Tokens || s.Rotations.Tokens.Phase != "" {
		return nil
	}
	key, err := policy.KeyType.NewKey()
	if err != nil {
		return err
	}
	s.Rotations.Tokens = state.Rotation{Phase: state.Trust}
	s.PKI.Tokens, err = s.PKI.Tokens.Accept(key)
	return err
}

func beginEncryption(c *config.Config, s *state.State, wish Wish) error {
	enabled := s.Encrypts()
	if set := c.Services.KubeAPI.SecretsEncryption.Enabled; set != nil {
		enabled = *set
		s.AbandonEncryptionUnless(enabled)
	}
	switch {
	case wish.EncryptionKey && s.CustomEncryption != "":
		return errors.New("the keys are those of custom_config: rotate them there, with `slipway up`")
	case wish.EncryptionKey && !enabled:
		return errors.New("there is no key to rotate, since Secrets are not encrypted\nset secrets_encryption_config.enabled to true, and run `slipway up`")
	case s.CustomEncryption != "" || s.Rotations.Encryption.Phase != "":
	case enabled && (wish.EncryptionKey || !s.Encrypts()):
		s.BeginEncryption(state.NewEncryptionKey())
	case !enabled && s.Encrypts():
		s.BeginEncryption(services.EncryptionKey{Provider: services.Plain})
	}
	return nil
}

// checkEncryption refuses a custom_config under which some API server could not read what is stored.
func (p *planner) checkEncryption() error {
	old := p.world.State
	if old.CustomEncryption == p.State.CustomEncryption {
		return nil
	}
	before, after := old.EncryptionConfig(), p.State.EncryptionConfig()
	if p.apiServersRun(after) {
		return nil // this takes back a change that none of them accepted
	}
	lost := services.UnreadableAfter(before, after)
	if old.Rotations.Encryption.Phase != "" {
		lost = services.DroppedBy(before, after)
	}
	if lost != "" {
		return fmt.Errorf("secrets_encryption_config would drop %s, with which stored data is written\n"+
			"keep it in custom_config, after the new one, for a run of up, which rewrites the Secrets", lost)
	}
	// A hosted API server's successor starts beside it.
	if len(p.Config.NodesWith(config.ControlPlane)) == 1 {
		return nil
	}
	if unknown := services.UnreadableAfter(after, before); unknown != "" {
		return fmt.Errorf("secrets_encryption_config would write with %s before every API server can read it\n"+
			"first put it after the one that writes now, and run up", unknown)
	}
	if services.SecretsWriterChanges(before, after) && !p.apiServersRun(before) {
		return errors.New("the last change to secrets_encryption_config has not reached every API server\nput that one back, and let a run of up finish")
	}
	return nil
}

// apiServersRun reports whether every API server is seen to have started with this configuration.
func (p *planner) apiServersRun(encryption string) bool {
	if p.Hosted != nil {
		return p.hostedServersRun(encryption)
	}
	file, seen := services.EncryptionFile(p.Config, encryption), false
	for _, n := range p.Config.NodesWith(config.ControlPlane) {
		h := p.world.Hosts[n.Name]
		if h != nil && !h.has(services.APIServer) {
			continue
		}
		if h == nil || !h.proven(services.APIServer).StartedWith(file) || !h.Containers[services.APIServer].StartedWith(file) {
			return false
		}
		seen = true
	}
	return seen
}
