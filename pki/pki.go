// Package pki owns the cluster's keys and certificates: which ones exist,
// issuing them, and telling when one no longer fits. It touches no disk, and
// the time is always passed in.
package pki

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
)

// A Key is a private key in PEM. It hides itself when printed, but not in JSON, which is how it is stored.
type Key string

func (Key) String() string { return "[private key]" }

// GoString hides the key from the %#v verb.
func (k Key) GoString() string { return k.String() }

// A Pair is a certificate in PEM and its key.
type Pair struct {
	Certificate string `json:"certificate"`
	Key         Key    `json:"key"`
}

// An Authority is a CA. While it is being replaced, verifiers accept more certificates than the one that issues.
type Authority struct {
	Issuer   Pair     `json:"issuer"`
	Accepted []string `json:"accepted"`
}

// Trust returns the accepted certificates as one PEM file.
func (a Authority) Trust() string { return strings.Join(a.Accepted, "") }

// TokenKeys sign service-account tokens. Accepted holds public keys in PEM, the signing one among them.
type TokenKeys struct {
	Signing  Key      `json:"signing"`
	Accepted []string `json:"accepted"`
}

// A Bundle is all of a cluster's PKI.
type Bundle struct {
	Authorities map[string]Authority `json:"authorities"`
	Leaves      map[string]Pair      `json:"leaves"` // by [Row.ID]
	Tokens      TokenKeys            `json:"tokens"`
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

// Check returns an error if a key is missing, damaged, or not its certificate's.
func (b Bundle) Check() error {
	var errs []error
	for _, name := range authorities() {
		if _, err := b.Authorities[name].Issuer.parse(); err != nil {
			errs = append(errs, fmt.Errorf("CA %s: %w", name, err))
		}
	}
	for id, pair := range b.Leaves {
		if _, err := pair.parse(); err != nil {
			errs = append(errs, fmt.Errorf("certificate %s: %w", id, err))
		}
	}
	if block, _ := pem.Decode([]byte(b.Tokens.Signing)); block == nil {
		errs = append(errs, errors.New("the service-account key is missing"))
	}
	return errors.Join(errs...)
}

func (p Pair) parse() (tls.Certificate, error) {
	return tls.X509KeyPair([]byte(p.Certificate), []byte(p.Key))
}

func (a Authority) pool() *x509.CertPool {
	pool := x509.NewCertPool()
	pool.AppendCertsFromPEM([]byte(a.Trust()))
	return pool
}

func newKey() (crypto.Signer, Key, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, "", fmt.Errorf("make a key: %w", err)
	}
	der, err := x509.MarshalPKCS8PrivateKey(key)
	if err != nil {
		return nil, "", fmt.Errorf("encode a key: %w", err)
	}
	return key, Key(encode("PRIVATE KEY", der)), nil
}

func encode(kind string, der []byte) string {
	return string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}))
}

// FirstExpiry names the certificate that expires first.
func (b Bundle) FirstExpiry() (name string, when time.Time) {
	pairs := maps.Clone(b.Leaves)
	for _, id := range authorities() {
		pairs[id] = b.Authorities[id].Issuer
	}
	for _, id := range slices.Sorted(maps.Keys(pairs)) {
		if parsed, err := pairs[id].parse(); err == nil && (name == "" || parsed.Leaf.NotAfter.Before(when)) {
			name, when = id, parsed.Leaf.NotAfter
		}
	}
	return name, when
}
