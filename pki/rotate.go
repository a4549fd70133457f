package pki

import (
	"bytes"
	"crypto/x509"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
)

// Forget removes leaves, so that [Bundle.Ensure] issues them again.
func (b Bundle) Forget(chosen func(name string) bool) Bundle {
	b.Leaves = maps.Clone(b.Leaves)
	maps.DeleteFunc(b.Leaves, func(id string, _ Pair) bool {
		name, _, _ := strings.Cut(id, "@")
		return chosen(name)
	})
	return b
}

// TrustNext begins a rotation: the new CAs are accepted in addition to the CAs that issue. It creates each new CA that
// was not supplied. If any CAs are named, only these CAs are replaced.
func (b Bundle) TrustNext(supplied Set, p Policy, now time.Time, only ...string) (Bundle, error) {
	b.Next = &Set{CAs: map[string]Pair{}, Leaves: supplied.Leaves}
	b.Authorities = maps.Clone(b.Authorities)
	for name, authority := range b.Authorities {
		if only != nil && !slices.Contains(only, name) {
			continue
		}
		next, given := supplied.CAs[name]
		if !given {
			var err error
			// A unique name keeps a verifier that looks up CAs by name from trying the wrong key.
			next, err = p.newCA(fmt.Sprint(name, "-", now.UTC().Format("20060102T150405Z")), now)
			if err != nil {
				return Bundle{}, err
			}
		}
		if sameKey(authority.Issuer.Parsed(), next.Parsed()) {
			return Bundle{}, fmt.Errorf("%s.pem has the key of the CA that the cluster uses now, "+
				"so it would replace nothing\nsupply a CA with a new key", name)
		}
		authority.Accepted = append(slices.Clone(authority.Accepted), next.Certificate)
		b.Authorities[name], b.Next.CAs[name] = authority, next
	}
	return b, nil
}

// SkipExpired lets a next CA issue at once if the current CA has expired, because nobody can use an expired CA.
func (b Bundle) SkipExpired(now time.Time) Bundle {
	b.Authorities = maps.Clone(b.Authorities)
	for name, authority := range b.Authorities {
		if b.Next != nil && b.Next.CAs[name] != (Pair{}) && authority.Issuer.Expired(now) {
			next := b.Next.CAs[name]
			b.Authorities[name] = Authority{Issuer: next, Accepted: []string{next.Certificate}}
			b = b.withLeavesOf(next, b.Next.Leaves)
		}
	}
	return b
}

func sameKey(a, b *x509.Certificate) bool {
	return bytes.Equal(a.RawSubjectPublicKeyInfo, b.RawSubjectPublicKeyInfo)
}

// withLeavesOf adds the leaves that a CA has signed.
func (b Bundle) withLeavesOf(ca Pair, leaves map[string]Pair) Bundle {
	merged := map[string]Pair{}
	maps.Copy(merged, b.Leaves)
	for id, pair := range leaves {
		if pair.Parsed().CheckSignatureFrom(ca.Parsed()) == nil {
			merged[id] = pair
		}
	}
	b.Leaves = merged
	return b
}

// Promote lets the next CAs issue, if there are any, and removes every leaf of the old CAs.
func (b Bundle) Promote() Bundle {
	if b.Next == nil {
		return b
	}
	b.Authorities = maps.Clone(b.Authorities)
	for name, next := range b.Next.CAs {
		b.Authorities[name] = Authority{Issuer: next, Accepted: b.Authorities[name].Accepted}
	}
	next, old := b.Next, b.Leaves
	b.Leaves, b.Next = next.Leaves, nil
	for name, authority := range b.Authorities {
		if _, replaced := next.CAs[name]; !replaced {
			b = b.withLeavesOf(authority.Issuer, old)
		}
	}
	// A CA that stays may have signed etcd's certificates too.
	if _, replaced := next.CAs[EtcdCA]; replaced && len(next.CAs) == 1 {
		return b.Forget(func(name string) bool { return name == Etcd || name == EtcdClient })
	}
	return b
}

// DropOld accepts only the CAs that issue.
func (b Bundle) DropOld() Bundle {
	b.Authorities = maps.Clone(b.Authorities)
	for name, authority := range b.Authorities {
		b.Authorities[name] = Authority{Issuer: authority.Issuer, Accepted: []string{authority.Issuer.Certificate}}
	}
	return b
}
