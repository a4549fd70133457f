package desired

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/internal/state"
	"github.com/slipway-k8s/slipway/pki"
	"github.com/slipway-k8s/slipway/services"
)

// buildKeys begins the requested rotations, does what their current phases need, and issues the certificates.
func (d *Cluster) buildKeys(c *config.Config, rows []pki.Row, request Request) error {
	s, policy := d.State, services.Policy(c)
	s.GainKeys(request.ReadKeys)
	if d.Constraints.BeginEtcdCA {
		if err := s.BeginEtcdCA(policy, d.Now); err != nil {
			return err
		}
	}
	err := errors.Join(d.buildCAs(rows, policy, request),
		beginTokens(s, policy, request), beginEncryption(c, s, request))
	if err != nil {
		return err
	}
	for _, r := range []*state.Rotation{&s.Rotations.CA, &s.Rotations.Tokens} {
		if r.Phase == state.Pods && r.Since.IsZero() {
			r.Since = d.Now.UTC().Round(0)
			s.RestartAddOns(d.Now)
		}
	}
	switch {
	case request.AsIs:
	case s.Rotations.CA.Phase == state.Switch:
		s.PKI = s.PKI.Promote()
	default:
		s.PKI = s.PKI.SkipExpired(d.Now)
	}
	if request.Leaves != nil {
		s.PKI = s.PKI.Forget(request.Leaves)
	}
	before := s.PKI.Leaves
	s.PKI, d.IssueError = s.PKI.Ensure(rows, policy, d.Now)
	if request.AsIs {
		maps.Copy(s.PKI.Leaves, before)
	}
	if slices.ContainsFunc(rows, func(r pki.Row) bool { return s.PKI.Leaves[r.ID()].Certificate == "" }) {
		return d.IssueError
	}
	return nil
}

func (d *Cluster) buildCAs(rows []pki.Row, policy pki.Policy, request Request) (err error) {
	s := d.State
	var supplied pki.Set
	if request.Supplied != nil {
		supplied, d.UnusedCertificates, err = request.Supplied.Read(rows, d.Now)
		if err != nil {
			return fmt.Errorf("the supplied certificates cannot be used:\n%w\n"+
				"`slipway cert generate-csr` writes a signing request for each certificate that is needed", err)
		}
	}
	s.PKI.Tokens, d.UnusedTokenKey, err = request.Supplied.SupplyTokenKey(s.PKI.Tokens, !s.Established)
	if err != nil {
		return err
	}
	_, hasCA := supplied.CAs[pki.KubernetesCA]
	switch {
	case request.Supplied != nil && !hasCA:
		return fmt.Errorf("the folder of certificates has no %s.pem\n"+
			"put the CA there, or name another folder with --cert-dir", pki.KubernetesCA)
	case request.CA && s.Rotations.CA.Phase == "":
		return d.beginCAs(rows, policy, supplied, request)
	case request.Supplied != nil:
		s.PKI, err = s.PKI.Supply(supplied, !s.Established)
	}
	return err
}

func (d *Cluster) beginCAs(rows []pki.Row, policy pki.Policy, supplied pki.Set, request Request) (err error) {
	s := d.State
	for name, authority := range s.PKI.Authorities {
		if authority.Issuer.Supplied && request.Supplied == nil {
			return fmt.Errorf("you supplied the CA %s, so Slipway cannot make the next one\n"+
				"supply the new CA with --cert-dir", name)
		}
	}
	s.PKI, err = s.PKI.TrustNext(supplied, policy, d.Now)
	if err != nil {
		return err
	}
	s.Rotations.CA = state.Rotation{Phase: state.Trust}
	// An error that would stop the rotation half way must keep it from beginning.
	_, err = s.PKI.Promote().Ensure(rows, policy, d.Now)
	return err
}

func beginTokens(s *state.State, policy pki.Policy, request Request) error {
	if !request.Tokens || s.Rotations.Tokens.Phase != "" {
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

func beginEncryption(c *config.Config, s *state.State, request Request) error {
	enabled := s.Encrypts()
	if set := c.Services.KubeAPI.SecretsEncryption.Enabled; set != nil {
		enabled = *set
		s.AbandonEncryptionUnless(enabled)
	}
	switch {
	case request.EncryptionKey && s.CustomEncryption != "":
		return errors.New("the encryption keys come from custom_config, so Slipway cannot rotate them\n" +
			"change the keys in custom_config, and run `slipway up`")
	case request.EncryptionKey && !enabled:
		return errors.New("there is no key to rotate, since Secrets are not encrypted\n" +
			"set secrets_encryption_config.enabled to true, and run `slipway up`")
	case s.CustomEncryption != "" || s.Rotations.Encryption.Phase != "":
	case enabled && (request.EncryptionKey || !s.Encrypts()):
		s.BeginEncryption(state.NewEncryptionKey())
	case !enabled && s.Encrypts():
		s.BeginEncryption(services.EncryptionKey{Provider: services.Plain})
	}
	return nil
}
