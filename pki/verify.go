package pki

import (
	"bytes"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"time"
)

// check says why a pair cannot serve as the row's. A supplied pair may have more names and uses than are needed.
func (r Row) check(pair Pair, roots *x509.CertPool, now time.Time) error {
	if _, err := pair.parse(); err != nil {
		if _, keyErr := pair.Key.signer(); keyErr != nil {
			return fmt.Errorf("its key: %w", keyErr)
		}
		return fmt.Errorf("it is not a certificate, or its key does not match: %w", err)
	}
	chain := chainOf(pair.Certificate)
	if chain == nil {
		return errors.New("its chain cannot be read")
	}
	leaf := chain[0]
	// A workstation whose clock is behind must not reissue everything.
	if now.Before(leaf.NotBefore) && !pair.Supplied {
		now = leaf.NotBefore
	}
	if err := checkDates(leaf, now); err != nil {
		return err
	}
	options := x509.VerifyOptions{Roots: roots, Intermediates: poolOf(chain[1:]...), CurrentTime: now}
	for _, usage := range r.Usages {
		options.KeyUsages = []x509.ExtKeyUsage{usage}
		_, err := leaf.Verify(options)
		invalid, ok := errors.AsType[x509.CertificateInvalidError](err)
		if ok && invalid.Reason == x509.IncompatibleUsage {
			return fmt.Errorf("it lacks the extended key usage %s", usage)
		} else if err != nil {
			return fmt.Errorf("it does not chain to %s: %w", r.Signer, err)
		}
	}
	return r.checkNames(leaf, pair.Supplied)
}

func checkDates(c *x509.Certificate, now time.Time) error {
	switch {
	case now.Before(c.NotBefore):
		return fmt.Errorf("it is not valid until %s", c.NotBefore.Format(time.RFC3339))
	case now.After(c.NotAfter):
		return fmt.Errorf("it expired at %s", c.NotAfter.Format(time.RFC3339))
	}
	return nil
}

func (r Row) checkNames(leaf *x509.Certificate, supplied bool) error {
	has := slices.Clone(leaf.DNSNames)
	for _, ip := range leaf.IPAddresses {
		has = append(has, ip.String())
	}
	has = canonical(has)
	missing := slices.DeleteFunc(canonical(r.Names), func(name string) bool {
		return slices.Contains(has, name) || leaf.VerifyHostname(name) == nil
	})
	lacksGroup := slices.ContainsFunc(r.Groups, func(group string) bool {
		return !slices.Contains(leaf.Subject.Organization, group)
	})
	const masters = "system:masters"
	switch client := slices.Contains(r.Usages, x509.ExtKeyUsageClientAuth); {
	case client && (leaf.Subject.CommonName != r.CommonName || lacksGroup):
		return fmt.Errorf("its subject is %s, and must have %s", leaf.Subject, r.template().Subject)
	case slices.Contains(leaf.Subject.Organization, masters) && !slices.Contains(r.Groups, masters):
		return errors.New("it is in the group " + masters + ", which would give its host full access to the cluster")
	case len(missing) > 0:
		return errors.New("it lacks the names " + strings.Join(missing, ", "))
	case !supplied && (!slices.Equal(has, canonical(r.Names)) || !slices.Equal(leaf.ExtKeyUsage, r.Usages)):
		return errors.New("it has names or uses that are no longer needed")
	}
	return nil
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

// checkCA says why a supplied pair cannot serve as a CA.
func checkCA(pair Pair, now time.Time) error {
	chain := chainOf(pair.Certificate)
	if chain == nil {
		return errors.New("it is not a certificate in PEM; " +
			"`openssl x509 -inform DER -in FILE -out COPY` converts a certificate from DER")
	}
	own, root := chain[0], chain[len(chain)-1]
	maySign := own.KeyUsage == 0 || own.KeyUsage&x509.KeyUsageCertSign != 0
	if !own.IsCA || !maySign {
		return errors.New("it is not a CA: it needs CA:TRUE and the key usage keyCertSign")
	}
	if _, err := pair.Key.signer(); err != nil && pair.Key != "" {
		return fmt.Errorf("its key: %w", err)
	}
	if _, err := pair.parse(); err != nil && pair.Key != "" {
		return fmt.Errorf("its key does not match: %w", err)
	}
	if err := checkDates(own, now); err != nil {
		return err
	}
	if !bytes.Equal(root.RawSubject, root.RawIssuer) {
		return fmt.Errorf("its chain stops short of a root: append the certificate of %s", root.Issuer)
	}
	_, err := own.Verify(x509.VerifyOptions{
		Roots: poolOf(root), Intermediates: poolOf(chain...), CurrentTime: now,
		KeyUsages: []x509.ExtKeyUsage{x509.ExtKeyUsageAny},
	})
	if err != nil {
		return fmt.Errorf("it does not chain to the certificates after it: %w", err)
	}
	return nil
}
