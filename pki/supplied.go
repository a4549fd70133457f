package pki

import (
	"cmp"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
)

// Stem is what a row's files are named after in a folder of requests or supplied certificates.
func (r Row) Stem() string { return strings.Replace(r.ID(), "@", "-", 1) }

// Request makes a signing request, in PEM, with the row's subject, names and uses.
func (r Row) Request(key Key) (string, error) {
	signer, err := key.signer()
	if err != nil {
		return "", err
	}
	oids := map[x509.ExtKeyUsage]asn1.ObjectIdentifier{
		x509.ExtKeyUsageServerAuth: {1, 3, 6, 1, 5, 5, 7, 3, 1},
		x509.ExtKeyUsageClientAuth: {1, 3, 6, 1, 5, 5, 7, 3, 2},
	}
	var uses []asn1.ObjectIdentifier
	for _, usage := range r.Usages {
		uses = append(uses, oids[usage])
	}
	encoded, err := asn1.Marshal(uses)
	if err != nil {
		return "", err
	}
	t := r.template()
	der, err := x509.CreateCertificateRequest(rand.Reader, &x509.CertificateRequest{
		Subject: t.Subject, DNSNames: t.DNSNames, IPAddresses: t.IPAddresses,
		ExtraExtensions: []pkix.Extension{{Id: asn1.ObjectIdentifier{2, 5, 29, 37}, Value: encoded}},
	}, signer)
	return encode("CERTIFICATE REQUEST", der), err
}

// A Folder is the user's certificates and keys: the content of each file, by name.
type Folder map[string]string

// pair reads a certificate and its key. It keeps only the certificates of the .pem file, because that content is
// published and the file may also contain a key.
func (f Folder) pair(stem string) (Pair, bool) {
	text, found := f[stem+".pem"]
	pair := Pair{Key: Key(f[stem+"-key.pem"]), Supplied: true}
	for _, c := range towardsRoot(chainOf(text)) {
		pair.Certificate += encode("CERTIFICATE", c.Raw)
	}
	if pair.Key != "" && !strings.HasSuffix(string(pair.Key), "\n") {
		pair.Key += "\n"
	}
	return pair, found
}

// towardsRoot puts each certificate of a chain before its issuer, in whatever order the file has them.
func towardsRoot(chain []*x509.Certificate) []*x509.Certificate {
	var ordered []*x509.Certificate
	for len(chain) > 0 {
		issuesNone := func(c *x509.Certificate) bool {
			return !slices.ContainsFunc(chain, func(other *x509.Certificate) bool {
				return !other.Equal(c) && other.CheckSignatureFrom(c) == nil
			})
		}
		i := max(0, slices.IndexFunc(chain, issuesNone))
		ordered = append(ordered, chain[i])
		chain = slices.Delete(chain, i, i+1)
	}
	return ordered
}

// TokenKeyFile is the key that signs service-account tokens, as RKE's folder of certificates has it.
const TokenKeyFile = "kube-service-account-token-key.pem"

// SupplyTokenKey gives a new cluster the folder's key for service-account tokens, if it has one.
// A running cluster keeps its own key, and unused is set if the folder has a different key.
func (f Folder) SupplyTokenKey(keys TokenKeys, isNew bool) (_ TokenKeys, unused bool, err error) {
	text, found := f[TokenKeyFile]
	if !found {
		return keys, false, nil
	}
	supplied, err := TokenKeys{}.Accept(Key(text))
	if err != nil {
		return keys, false, fmt.Errorf("%s: %w", TokenKeyFile, err)
	}
	supplied = supplied.Promote()
	if isNew {
		return supplied, false, nil
	}
	return keys, supplied.KeyID() != keys.KeyID(), nil
}

// Read checks the CAs that are there, and their leaves: chain, names, uses, dates and keys.
// It also names the certificates that it does not use, such as those whose CA is not there.
func (f Folder) Read(rows []Row, now time.Time) (set Set, unused []string, err error) {
	set = Set{CAs: map[string]Pair{}, Leaves: map[string]Pair{}}
	var errs []error
	left := maps.Clone(f)
	for _, name := range authorities() {
		if pair, found := f.pair(name); found {
			delete(left, name+".pem")
			set.CAs[name] = pair
			if err := checkCA(pair, now); err != nil {
				errs = append(errs, fmt.Errorf("%s.pem: %w", name, err))
			}
		}
	}
	if err := cmp.Or(errors.Join(errs...), checkSeparate(set.CAs)); err != nil {
		return Set{}, nil, err
	}
	for _, row := range rows {
		stem := row.Stem()
		pair, found := f.pair(stem)
		if !found {
			stem = row.Name
			pair, found = f.pair(stem)
		}
		ca, hasCA := set.CAs[row.Signer]
		switch {
		case !hasCA:
		case found && pair.Key == "":
			errs = append(errs, fmt.Errorf("%s-key.pem is missing", stem))
		case found:
			if err := row.check(pair, Authority{Accepted: []string{ca.Certificate}}.pool(), now); err != nil {
				errs = append(errs, fmt.Errorf("%s.pem, as %s: %w", stem, row.ID(), err))
			}
			set.Leaves[row.ID()] = pair
			delete(left, stem+".pem")
		case ca.Key == "":
			errs = append(errs,
				fmt.Errorf("%s.pem is missing, and cannot be issued without %s-key.pem", row.Stem(), row.Signer))
		}
	}
	maps.DeleteFunc(left, func(name, _ string) bool {
		// RKE keeps a certificate for the key that signs tokens, of which only the key counts.
		return strings.HasSuffix(name, "-key.pem") || strings.HasSuffix(name, "-csr.pem") ||
			name == "kube-service-account-token.pem"
	})
	return set, slices.Sorted(maps.Keys(left)), errors.Join(errs...)
}

// checkSeparate refuses a CA that is the same as another CA, or is its parent: etcd would then accept a node's
// certificate.
func checkSeparate(cas map[string]Pair) error {
	for _, name := range slices.Sorted(maps.Keys(cas)) {
		for other, pair := range cas {
			isIt := func(c *x509.Certificate) bool { return sameKey(c, cas[name].Parsed()) }
			if other != name && slices.ContainsFunc(chainOf(pair.Certificate), isIt) {
				return fmt.Errorf("%s.pem is the CA in %s.pem, or its parent, "+
					"so the certificates of one CA would be accepted for the other CA\n"+
					"supply separate CAs, or only %s.pem", name, other, KubernetesCA)
			}
		}
	}
	return nil
}

// Supply takes the user's CAs and leaves, either the current or the next ones.
// A CA may differ from the bundle's only if replace is set; a key that the bundle has is never dropped.
func (b Bundle) Supply(set Set, replace bool) (Bundle, error) {
	if b.Next != nil && b.Next.CAs[KubernetesCA].Alone() == set.CAs[KubernetesCA].Alone() {
		next, err := b.Promote().Supply(set, false)
		b.Next = &Set{CAs: b.Next.CAs, Leaves: next.Leaves}
		return b, err
	}
	b.Authorities, b.Leaves = maps.Clone(b.Authorities), maps.Clone(b.Leaves)
	for name, ca := range set.CAs {
		authority := b.Authorities[name]
		switch {
		case authority.Issuer.Alone() == ca.Alone():
			authority.Issuer.Key = cmp.Or(authority.Issuer.Key, ca.Key)
		case replace:
			authority = Authority{Issuer: ca, Accepted: []string{ca.Certificate}}
		default:
			return Bundle{}, fmt.Errorf("%s.pem is not the CA that the cluster uses\n"+
				"to switch to this CA: slipway cert rotate --rotate-ca --cert-dir FOLDER", name)
		}
		b.Authorities[name] = authority
	}
	if b.Leaves == nil {
		b.Leaves = map[string]Pair{}
	}
	maps.Copy(b.Leaves, set.Leaves)
	return b, nil
}
