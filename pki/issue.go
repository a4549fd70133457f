package pki

import (
	"cmp"
	"crypto"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"errors"
	"fmt"
	"maps"
	"net"
	"runtime"
	"slices"
	"strings"
	"sync"
	"time"
)

const (
	defaultLifetime = 10 * 365 * 24 * time.Hour

	// Backdate is how far into the past a certificate is valid, for hosts whose clock is behind.
	Backdate = time.Hour
)

// A Policy is how new keys and certificates are made. The zero value gives ECDSA P-256 and ten years.
type Policy struct {
	KeyType              KeyType
	Lifetime, CALifetime time.Duration
}

// New makes the authorities and the token key of a new cluster.
func New(p Policy, now time.Time) (Bundle, error) {
	b := Bundle{Authorities: map[string]Authority{}}
	for _, name := range authorities() {
		issuer, err := p.newCA(name, now)
		if err != nil {
			return Bundle{}, err
		}
		b.Authorities[name] = Authority{Issuer: issuer, Accepted: []string{issuer.Certificate}}
	}
	key, err := p.KeyType.NewKey()
	b.Tokens = TokenKeys{Signing: key}.DropOld()
	return b, err
}

func (p Policy) newCA(name string, now time.Time) (Pair, error) {
	p.Lifetime = p.CALifetime
	issuer, err := p.sign(&x509.Certificate{
		Subject: pkix.Name{CommonName: name}, IsCA: true, KeyUsage: x509.KeyUsageCertSign | x509.KeyUsageCRLSign,
	}, nil, now)
	if err != nil {
		return Pair{}, fmt.Errorf("make the CA %s: %w", name, err)
	}
	return issuer, nil
}

// Ensure returns a bundle with the given leaves and no others; b is not changed. A leaf that still matches its row is
// kept until the last fifth of its lifetime. If there is an error, the leaves that could not be issued are unchanged.
func (b Bundle) Ensure(rows []Row, p Policy, now time.Time) (Bundle, error) {
	leaves := make(map[string]Pair, len(rows))
	failed, causes := map[string][]string{}, map[string]error{}
	stale := b.staleLeaves(rows, now)
	for i, row := range rows {
		pair, had := b.Leaves[row.ID()]
		if stale[i] {
			if issued, err := p.Issue(row, b.Authorities[row.Signer], now); err == nil {
				pair, had = issued, true
			} else {
				failed[row.Signer], causes[row.Signer] = append(failed[row.Signer], row.ID()), err
			}
		}
		if had {
			leaves[row.ID()] = pair
		}
	}
	var errs []error
	for _, name := range slices.Sorted(maps.Keys(failed)) {
		errs = append(errs, fmt.Errorf("cannot issue %s: %w", strings.Join(failed[name], ", "), causes[name]))
	}
	b.Leaves = leaves
	return b, errors.Join(errs...)
}

// staleLeaves says of each row whether its leaf must be issued. It uses every core, since each host has leaves.
func (b Bundle) staleLeaves(rows []Row, now time.Time) []bool {
	roots := map[string]*x509.CertPool{}
	for _, row := range rows {
		if roots[row.Signer] == nil {
			roots[row.Signer] = b.Authorities[row.Signer].pool()
		}
	}
	stale, cores := make([]bool, len(rows)), runtime.GOMAXPROCS(0)
	var checks sync.WaitGroup
	for core := range cores {
		checks.Go(func() {
			for i := core; i < len(rows); i += cores {
				row, pair := rows[i], b.Leaves[rows[i].ID()]
				isValid := row.check(pair, roots[row.Signer], now) == nil
				stale[i] = !isValid || pair.needsRenewal(b.Authorities[row.Signer].Issuer, now)
			}
		})
	}
	checks.Wait()
	return stale
}

// needsRenewal is true of a leaf that Slipway issued and that is in the last fifth of its lifetime, if a new leaf would
// last longer.
func (p Pair) needsRenewal(issuer Pair, now time.Time) bool {
	leaf := p.Parsed()
	life := leaf.NotAfter.Sub(leaf.NotBefore) - Backdate
	return !p.Supplied && leaf.NotAfter.Sub(now) < life/5 && leaf.NotAfter.Before(issuer.Parsed().NotAfter)
}

// Issue makes a key and a certificate for a row.
func (p Policy) Issue(row Row, authority Authority, now time.Time) (Pair, error) {
	switch issuer := authority.Issuer; {
	case issuer.Expired(now):
		return Pair{}, fmt.Errorf("the CA %s expired on %s\nreplace the CA: slipway cert rotate --rotate-ca",
			row.Signer, issuer.Parsed().NotAfter.Format(time.DateOnly))
	case issuer.Key == "":
		return Pair{}, fmt.Errorf("the key of the CA %s is not in the state\nrun `slipway cert generate-csr`, "+
			"sign the requests with that CA, and run `slipway up --custom-certs`", row.Signer)
	}
	return p.sign(row.template(), &authority.Issuer, now)
}

func (r Row) template() *x509.Certificate {
	t := &x509.Certificate{Subject: pkix.Name{CommonName: r.CommonName, Organization: r.Groups}, ExtKeyUsage: r.Usages}
	for _, name := range canonical(r.Names) {
		if ip := net.ParseIP(name); ip != nil {
			t.IPAddresses = append(t.IPAddresses, ip)
		} else {
			t.DNSNames = append(t.DNSNames, name)
		}
	}
	return t
}

// sign gives the template a new key. With no issuer it signs itself.
func (p Policy) sign(template *x509.Certificate, issuer *Pair, now time.Time) (Pair, error) {
	encoded, err := p.KeyType.NewKey()
	if err != nil {
		return Pair{}, err
	}
	key, err := encoded.signer()
	if err != nil {
		return Pair{}, err
	}
	template.NotBefore, template.NotAfter = now.Add(-Backdate), now.Add(cmp.Or(p.Lifetime, defaultLifetime))
	template.KeyUsage |= x509.KeyUsageDigitalSignature
	template.BasicConstraintsValid = true
	parent, parentKey := template, crypto.PrivateKey(key)
	if issuer != nil {
		parsed, err := issuer.parse()
		if err != nil {
			return Pair{}, fmt.Errorf("read the CA: %w", err)
		}
		parent, parentKey = parsed.Leaf, parsed.PrivateKey
		if template.NotAfter.After(parent.NotAfter) {
			template.NotAfter = parent.NotAfter
		}
	}
	der, err := x509.CreateCertificate(rand.Reader, template, parent, key.Public(), parentKey)
	if err != nil {
		return Pair{}, fmt.Errorf("sign: %w", err)
	}
	pair := Pair{Certificate: encode("CERTIFICATE", der), Key: encoded}
	if issuer != nil && issuer.Supplied {
		// A supplied CA may be limited to names or uses that exclude this certificate.
		_, err = pair.Parsed().Verify(x509.VerifyOptions{
			Roots: poolOf(parent), CurrentTime: now, KeyUsages: template.ExtKeyUsage,
		})
	}
	return pair, err
}
