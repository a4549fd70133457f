// Package pki is not part of the Go API. It owns the cluster's keys and certificates: which ones exist,
// issuing and rotating them, and telling when a certificate must be issued again. It touches no
// disk, and the time is always passed in.
package pki

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"k8s.io/client-go/util/cert"
)

// A Pair is a certificate in PEM, followed by its chain to the root, and its key.
type Pair struct {
	Certificate string `json:"certificate"`
	Key         Key    `json:"key"` // empty for a CA whose key the user keeps
	Supplied    bool   `json:"supplied,omitempty"`
}

// Parsed returns the certificate, or nil if there is none that can be read.
func (p Pair) Parsed() *x509.Certificate {
	if chain := chainOf(p.Certificate); chain != nil {
		return chain[0]
	}
	return nil
}

// Alone returns the certificate in PEM, without its chain.
func (p Pair) Alone() string {
	if own := p.Parsed(); own != nil {
		return encode("CERTIFICATE", own.Raw)
	}
	return ""
}

// Expired is false if there is no certificate.
func (p Pair) Expired(now time.Time) bool {
	own := p.Parsed()
	return own != nil && now.After(own.NotAfter)
}

func (p Pair) parse() (tls.Certificate, error) {
	return tls.X509KeyPair([]byte(p.Certificate), []byte(p.Key))
}

func chainOf(text string) []*x509.Certificate {
	chain, err := cert.ParseCertsPEM([]byte(text))
	if err != nil {
		return nil
	}
	return chain
}

func poolOf(certificates ...*x509.Certificate) *x509.CertPool {
	pool := x509.NewCertPool()
	for _, c := range certificates {
		pool.AddCert(c)
	}
	return pool
}

// An Authority is a CA. While it is being replaced, verifiers accept more certificates than the CA that issues.
type Authority struct {
	Issuer   Pair     `json:"issuer"`
	Accepted []string `json:"accepted"`
}

// Trust returns the accepted certificates as one PEM file. It has no
// intermediate's parents, so other certificates that these parents have signed are not accepted.
func (a Authority) Trust() string {
	var text strings.Builder
	for _, chain := range a.Accepted {
		text.WriteString(Pair{Certificate: chain}.Alone())
	}
	return text.String()
}

// Chains is [Authority.Trust] with the parents, for checking servers: OpenSSL must reach a root.
func (a Authority) Chains() string { return strings.Join(a.Accepted, "") }

// Signed reports whether one of the accepted CAs has signed a certificate.
func (a Authority) Signed(c *x509.Certificate) bool {
	return slices.ContainsFunc(chainOf(a.Trust()), func(ca *x509.Certificate) bool {
		return c.CheckSignatureFrom(ca) == nil
	})
}

// IsAmong reports whether one of the accepted CAs is in a PEM file.
func (a Authority) IsAmong(text string) bool {
	return slices.ContainsFunc(chainOf(a.Trust()), func(ca *x509.Certificate) bool {
		return slices.ContainsFunc(chainOf(text), ca.Equal)
	})
}

func (a Authority) pool() *x509.CertPool { return poolOf(chainOf(a.Trust())...) }

// A Bundle is all of a cluster's PKI.
type Bundle struct {
	Authorities map[string]Authority `json:"authorities"`
	Leaves      map[string]Pair      `json:"leaves"` // by [Row.ID]
	Tokens      TokenKeys            `json:"tokens"`
	// Next holds the CAs that are trusted and do not issue yet, with their leaves.
	Next *Set `json:"next,omitempty"`
}

// A Set is CAs and leaves that are not in use yet.
type Set struct {
	CAs    map[string]Pair `json:"cas"`
	Leaves map[string]Pair `json:"leaves"`
}

// ClientTLS trusts an authority and presents a leaf.
func (b Bundle) ClientTLS(authority, leaf string) (*tls.Config, error) {
	pair, err := b.Leaves[leaf].parse()
	if err != nil {
		return nil, fmt.Errorf("certificate %s: %w", leaf, err)
	}
	return &tls.Config{
		MinVersion: tls.VersionTLS12, RootCAs: b.Authorities[authority].pool(), Certificates: []tls.Certificate{pair},
	}, nil
}

// HasLeaf reports whether a certificate is one of the bundle's.
func (b Bundle) HasLeaf(c *x509.Certificate) bool {
	text := encode("CERTIFICATE", c.Raw)
	return slices.ContainsFunc(slices.Collect(maps.Values(b.Leaves)), func(leaf Pair) bool {
		return strings.HasPrefix(leaf.Certificate, text)
	})
}

// Check returns an error if a key is missing, damaged, or not its certificate's.
func (b Bundle) Check() error {
	var errs []error
	for _, name := range authorities() {
		issuer := b.Authorities[name].Issuer
		userKeepsKey := issuer.Supplied && issuer.Key == "" && issuer.Parsed() != nil
		if _, err := issuer.parse(); err != nil && !userKeepsKey {
			errs = append(errs, fmt.Errorf("CA %s: %w", name, err))
		}
	}
	for id, pair := range b.Leaves {
		if _, err := pair.parse(); err != nil {
			errs = append(errs, fmt.Errorf("certificate %s: %w", id, err))
		}
	}
	if _, err := b.Tokens.Signing.signer(); err != nil {
		errs = append(errs, fmt.Errorf("the service-account key: %w", err))
	}
	return errors.Join(errs...)
}

// ExpiringBy names the CAs and leaves that are no longer valid at a time, the first to expire first.
func (b Bundle) ExpiringBy(limit time.Time) (names []string, first time.Time) {
	pairs, ends := map[string]Pair{}, map[string]time.Time{}
	maps.Copy(pairs, b.Leaves)
	for name, authority := range b.Authorities {
		pairs[name] = authority.Issuer
	}
	for name, pair := range pairs {
		if own := pair.Parsed(); own != nil && own.NotAfter.Before(limit) {
			ends[name] = own.NotAfter
		}
	}
	if len(ends) == 0 {
		return nil, first
	}
	names = slices.SortedFunc(maps.Keys(ends), func(a, b string) int {
		return cmp.Or(ends[a].Compare(ends[b]), strings.Compare(a, b))
	})
	return names, ends[names[0]]
}
