package pki

import (
	"crypto"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"fmt"
	"net"
	"slices"
	"strings"
	"time"
)

const (
	lifetime = 10 * 365 * 24 * time.Hour

	// Backdate is how far into the past a certificate is valid, for hosts whose clock is behind.
	Backdate = time.Hour
)

// New makes the authorities and the token key of a new cluster.
func New(now time.Time) (Bundle, error) {
	b := Bundle{Authorities: map[string]Authority{}}
	for _, name := range authorities() {
		issuer, err := sign(&x509.Certificate{
			Subject: pkix.Name{CommonName: name}, IsCA: true, KeyUsage: x509.KeyUsageCertSign | x509.KeyUsageCRLSign,
		}, nil, now)
		if err != nil {
			return Bundle{}, fmt.Errorf("make the CA %s: %w", name, err)
		}
		b.Authorities[name] = Authority{Issuer: issuer, Accepted: []string{issuer.Certificate}}
	}
	key, encoded, err := newKey()
	if err != nil {
		return Bundle{}, err
	}
	public, err := x509.MarshalPKIXPublicKey(key.Public())
	if err != nil {
		return Bundle{}, fmt.Errorf("encode the service-account key: %w", err)
	}
	b.Tokens = TokenKeys{Signing: encoded, Accepted: []string{encode("PUBLIC KEY", public)}}
	return b, nil
}

// Ensure returns a bundle with exactly the given leaves. Those that still fit are kept, and b is not changed.
func (b Bundle) Ensure(rows []Row, now time.Time) (Bundle, error) {
	leaves := make(map[string]Pair, len(rows))
	for _, row := range rows {
		pair, authority := b.Leaves[row.ID()], b.Authorities[row.Signer]
		if !row.fits(pair, authority, now) {
			var err error
			if pair, err = sign(row.template(), &authority.Issuer, now); err != nil {
				return Bundle{}, fmt.Errorf("issue %s: %w", row.ID(), err)
			}
		}
		leaves[row.ID()] = pair
	}
	b.Leaves = leaves
	return b, nil
}

func (r Row) template() *x509.Certificate {
	t := &x509.Certificate{Subject: pkix.Name{CommonName: r.CommonName}, ExtKeyUsage: r.Usages}
	if r.Organization != "" {
		t.Subject.Organization = []string{r.Organization}
	}
	for _, name := range canonical(r.Names) {
		if ip := net.ParseIP(name); ip != nil {
			t.IPAddresses = append(t.IPAddresses, ip)
		} else {
			t.DNSNames = append(t.DNSNames, name)
		}
	}
	return t
}

func (r Row) fits(pair Pair, authority Authority, now time.Time) bool {
	parsed, err := pair.parse()
	if err != nil {
		return false
	}
	leaf := parsed.Leaf
	// A workstation whose clock is behind must not reissue everything.
	if now.Before(leaf.NotBefore) {
		now = leaf.NotBefore
	}
	_, err = leaf.Verify(x509.VerifyOptions{Roots: authority.pool(), CurrentTime: now, KeyUsages: r.Usages})
	names := slices.Clone(leaf.DNSNames)
	for _, ip := range leaf.IPAddresses {
		names = append(names, ip.String())
	}
	return err == nil && leaf.Subject.String() == r.template().Subject.String() &&
		slices.Equal(leaf.ExtKeyUsage, r.Usages) && slices.Equal(canonical(names), canonical(r.Names))
}

func canonical(names []string) []string {
	var out []string
	for _, name := range names {
		if ip := net.ParseIP(name); ip != nil {
			out = append(out, ip.String())
		} else if name != "" {
			out = append(out, strings.ToLower(strings.TrimSuffix(name, ".")))
		}
	}
	slices.Sort(out)
	return slices.Compact(out)
}

// sign gives the template a new key. With no issuer it signs itself.
func sign(template *x509.Certificate, issuer *Pair, now time.Time) (Pair, error) {
	key, encoded, err := newKey()
	if err != nil {
		return Pair{}, err
	}
	template.NotBefore, template.NotAfter = now.Add(-Backdate), now.Add(lifetime)
	template.KeyUsage |= x509.KeyUsageDigitalSignature
	template.BasicConstraintsValid = true
	parent, parentKey := template, crypto.PrivateKey(key)
	if issuer != nil {
		parsed, err := issuer.parse()
		if err != nil {
			return Pair{}, fmt.Errorf("read the CA: %w", err)
		}
		parent, parentKey = parsed.Leaf, parsed.PrivateKey
		if now.After(parent.NotAfter) {
			return Pair{}, fmt.Errorf("the CA %s expired on %s", parent.Subject.CommonName, parent.NotAfter.Format(time.DateOnly))
		}
		if template.NotAfter.After(parent.NotAfter) {
			template.NotAfter = parent.NotAfter
		}
	}
	der, err := x509.CreateCertificate(rand.Reader, template, parent, key.Public(), parentKey)
	if err != nil {
		return Pair{}, fmt.Errorf("sign: %w", err)
	}
	return Pair{Certificate: encode("CERTIFICATE", der), Key: encoded}, nil
}
