package hosts

import (
	"crypto/rsa"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/crypto/ssh"

	"github.com/slipway-k8s/slipway/internal/sshconfig"
)

// transportConfig keeps a connection to the algorithms that the SSH configuration allows.
func transportConfig(allowed sshconfig.Algorithms) (ssh.Config, error) {
	usual, old := ssh.SupportedAlgorithms(), ssh.InsecureAlgorithms()
	ciphers := slices.Concat(usual.Ciphers, old.Ciphers)
	exchanges := slices.Concat(usual.KeyExchanges, old.KeyExchanges, []string{"curve25519-sha256@libssh.org"})
	c := ssh.Config{
		Ciphers: common(allowed.Ciphers, ciphers), KeyExchanges: common(allowed.KeyExchanges, exchanges),
		MACs: common(allowed.MACs, slices.Concat(usual.MACs, old.MACs)),
	}
	switch {
	case allowed.Ciphers != nil && c.Ciphers == nil:
		return c, noAlgorithm("Ciphers", usual.Ciphers)
	case allowed.KeyExchanges != nil && c.KeyExchanges == nil:
		return c, noAlgorithm("KexAlgorithms", usual.KeyExchanges)
	case allowed.MACs != nil && c.MACs == nil:
		needNoMAC := []string{ssh.CipherAES128GCM, ssh.CipherAES256GCM, ssh.CipherChaCha20Poly1305}
		c.Ciphers = allowedOf(needNoMAC, allowed.Ciphers)
		if c.Ciphers == nil {
			return c, noAlgorithm("MACs", usual.MACs)
		}
	}
	return c, nil
}

func noAlgorithm(option string, supported []string) error {
	return fmt.Errorf("%s in the SSH configuration has no algorithm that Slipway supports\nadd one of: %s",
		option, strings.Join(supported, ", "))
}

// common returns the names of a list that another list has too. It is nil if there are none.
func common(list, other []string) []string {
	var both []string
	for _, name := range list {
		if slices.Contains(other, name) && !slices.Contains(both, name) {
			both = append(both, name)
		}
	}
	return both
}

// allowedOf is [common] for a list of the SSH configuration, where nil allows every name.
func allowedOf(list, allowed []string) []string {
	if allowed == nil {
		return common(list, list)
	}
	return common(list, allowed)
}

func plainAlgorithms() []string {
	return []string{
		ssh.KeyAlgoED25519, ssh.KeyAlgoECDSA256, ssh.KeyAlgoECDSA384, ssh.KeyAlgoECDSA521, ssh.KeyAlgoRSASHA512,
		ssh.KeyAlgoRSASHA256,
	}
}

func certificateAlgorithms() []string {
	return []string{
		ssh.CertAlgoED25519v01, ssh.CertAlgoECDSA256v01, ssh.CertAlgoECDSA384v01, ssh.CertAlgoECDSA521v01,
		ssh.CertAlgoRSASHA512v01, ssh.CertAlgoRSASHA256v01,
	}
}

// algorithmsOf returns the signature algorithms of a type of key, best first.
func algorithmsOf(keyType string) []string {
	switch keyType {
	case ssh.KeyAlgoRSA:
		return []string{ssh.KeyAlgoRSASHA512, ssh.KeyAlgoRSASHA256, ssh.KeyAlgoRSA}
	case ssh.CertAlgoRSAv01:
		return []string{ssh.CertAlgoRSASHA512v01, ssh.CertAlgoRSASHA256v01, ssh.CertAlgoRSAv01}
	}
	return []string{keyType}
}

// hostKeyAlgorithms returns the types of key to ask a host for: the preferred ones, and then all others.
func hostKeyAlgorithms(preferred, allowed []string) ([]string, error) {
	// Otherwise the host would present another key, which would look like a changed one.
	if len(preferred) > 0 && allowedOf(preferred, allowed) == nil {
		return nil, fmt.Errorf("the HostKeyAlgorithms of the SSH configuration rule out the host's known key, %s\n"+
			"allow that algorithm, or put another of the host's keys in known_hosts or in host_key", preferred[0])
	}
	// A type that is not in the usual list is asked for only if the configuration names it.
	named := common(allowed, slices.Concat(certificateAlgorithms(), ssh.InsecureAlgorithms().HostKeys))
	algorithms := allowedOf(slices.Concat(preferred, plainAlgorithms(), named), allowed)
	if algorithms == nil {
		return nil, noAlgorithm("HostKeyAlgorithms", plainAlgorithms())
	}
	return algorithms, nil
}

// allowedSigners keeps the keys and the signatures that PubkeyAcceptedAlgorithms and RequiredRSASize allow.
func allowedSigners(signers []ssh.Signer, allowed sshconfig.Algorithms) ([]ssh.Signer, error) {
	var kept []ssh.Signer
	for _, signer := range signers {
		all := algorithmsOf(signer.PublicKey().Type())
		usable := allowedOf(all, allowed.UserKeys)
		if usable == nil || isShortRSA(signer.PublicKey(), allowed.RSABits) {
			continue
		}
		if choosing, hasChoice := signer.(ssh.AlgorithmSigner); hasChoice && len(usable) < len(all) {
			for i, name := range usable {
				usable[i] = strings.TrimSuffix(name, "-cert-v01@openssh.com")
			}
			var err error
			signer, err = ssh.NewSignerWithAlgorithms(choosing, usable)
			if err != nil {
				return nil, fmt.Errorf("apply PubkeyAcceptedAlgorithms: %w", err)
			}
		}
		kept = append(kept, signer)
	}
	return kept, nil
}

func isShortRSA(key ssh.PublicKey, minBits int) bool {
	// A key of the agent does not show its numbers until it is parsed.
	parsed, err := ssh.ParsePublicKey(key.Marshal())
	if err != nil {
		return false
	}
	withNumbers, ok := plainKey(parsed).(ssh.CryptoPublicKey)
	if !ok {
		return false
	}
	public, isRSA := withNumbers.CryptoPublicKey().(*rsa.PublicKey)
	return isRSA && public.N.BitLen() < minBits
}

// plainKey returns the key inside a certificate, or else the key itself.
func plainKey(key ssh.PublicKey) ssh.PublicKey {
	if certificate, ok := key.(*ssh.Certificate); ok {
		return certificate.Key
	}
	return key
}
