package cluster

import (
	"cmp"
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/docker"
	"github.com/slipway-k8s/slipway/internal/plan"
	"github.com/slipway-k8s/slipway/internal/step"
	"github.com/slipway-k8s/slipway/pki"
	"github.com/slipway-k8s/slipway/services"
)

// A Certificate is one of the state's, and how the hosts compare with it.
type Certificate struct {
	Name    string    `json:"name"`
	CA      bool      `json:"ca"`
	Subject string    `json:"subject"`
	Issuer  string    `json:"issuer"`
	Serial  string    `json:"serial"`
	Expires time.Time `json:"expires"`
	Hosts   []string  `json:"hosts"`
	// Served is what the hosts present on the wire, for a server's certificate.
	Served []Served `json:"served"`
	// Differs names the hosts that have or serve another; Unchecked, those that could not be asked.
	Differs   []string `json:"differs"`
	Unchecked []string `json:"unchecked"`
	Matches   bool     `json:"matches"` // both of these are empty
}

// Served is the certificate at one address of one host.
type Served struct {
	Host    string `json:"host"`
	Address string `json:"address"`
	Serial  string `json:"serial"`
}

// ListCertificates returns the CAs and then the leaves. It changes nothing.
func ListCertificates(ctx context.Context, c *config.Config, o Options) ([]Certificate, error) {
	s, err := open(c, o)
	if err != nil {
		return nil, err
	}
	defer s.close(ctx)
	if err := s.look(ctx); err != nil {
		return nil, err
	}
	desired, err := plan.Desire(c, s.world, plan.Wish{AsIs: true}, time.Now())
	if err != nil {
		return nil, err
	}
	keys := s.world.State.PKI
	var list []Certificate
	for _, name := range slices.Sorted(maps.Keys(keys.Authorities)) {
		authority := keys.Authorities[name]
		for _, chain := range authority.Accepted {
			entry := certificateOf(name, pki.Pair{Certificate: chain})
			if chain != authority.Issuer.Certificate {
				entry.Name += " (accepted)"
			}
			list = append(list, entry)
		}
	}
	for _, id := range slices.Sorted(maps.Keys(keys.Leaves)) {
		list = append(list, certificateOf(id, keys.Leaves[id]))
	}
	var g errgroup.Group
	g.SetLimit(s.options.Parallel)
	for i := range list {
		g.Go(func() error { s.compare(ctx, desired, &list[i]); return nil })
	}
	return list, errors.Join(g.Wait(), context.Cause(ctx))
}

func serialOf(c *x509.Certificate) string { return fmt.Sprintf("%X", c.SerialNumber) }

func certificateOf(name string, pair pki.Pair) Certificate {
	c := pair.Parsed()
	return Certificate{
		Name: name, CA: c.IsCA, Subject: c.Subject.String(), Issuer: c.Issuer.String(), Serial: serialOf(c), Expires: c.NotAfter,
		Hosts: []string{}, Served: []Served{}, Differs: []string{}, Unchecked: []string{},
	}
}

func (s *session) compare(ctx context.Context, desired *plan.Desired, entry *Certificate) {
	name, _, _ := strings.Cut(entry.Name, " ")
	for _, n := range desired.Nodes {
		files, address := filesOf(desired.Components[n.Name], name, services.TrustPath(s.config, name))
		if files == nil {
			continue
		}
		entry.Hosts = append(entry.Hosts, n.Name)
		h := s.world.Hosts[n.Name]
		if h == nil || h.Facts == nil {
			entry.Unchecked = append(entry.Unchecked, n.Name)
			continue
		}
		differs := slices.ContainsFunc(files, func(f docker.File) bool { return !strings.HasPrefix(h.Facts.Files[f.Path], docker.Sum(f.Content)) })
		if address != "" {
			differs = entry.note(n.Name, address, func() (*x509.Certificate, error) { return s.env.Served(ctx, n.Name, address) }) || differs
		}
		if differs {
			entry.Differs = append(entry.Differs, n.Name)
		}
	}
	s.comparePods(ctx, desired, entry)
	entry.Matches = len(entry.Differs)+len(entry.Unchecked) == 0
}

// note asks what is served at an address, and reports whether that is another certificate.
func (c *Certificate) note(host, address string, ask func() (*x509.Certificate, error)) bool {
	served, err := ask()
	if err != nil {
		c.Unchecked = append(c.Unchecked, host)
		return false
	}
	c.Served = append(c.Served, Served{host, address, serialOf(served)})
	return serialOf(served) != c.Serial
}

// filesOf finds a leaf, or else the file of a CA, among a host's components.
func filesOf(components []services.Component, id, caPath string) (files []docker.File, address string) {
	for _, c := range components {
		paths := []string{caPath}
		if i := slices.IndexFunc(c.Leaves, func(l services.Leaf) bool { return l.ID == id }); i >= 0 {
			paths, address = c.Leaves[i].Paths, c.Leaves[i].Address
		}
		files = append(files, slices.DeleteFunc(slices.Clone(c.Files), func(f docker.File) bool { return !slices.Contains(paths, f.Path) })...)
	}
	return files, address
}

// warnOfExpiry ends every run that has a state.
func (s *session) warnOfExpiry() {
	current, now := cmp.Or(s.env.Saved, s.world.State), time.Now()
	if current == nil {
		return
	}
	names, first := current.PKI.ExpiringBy(now.AddDate(0, 0, 30))
	if names == nil {
		return
	}
	when, cure := "expire within 30 days", "run `slipway cert rotate`"
	if first.Before(now) {
		when = "have expired, or soon will"
	}
	for _, name := range names {
		if _, isCA := current.PKI.Authorities[name]; isCA {
			cure = "run `slipway cert rotate --rotate-ca`"
			break
		} else if current.PKI.Leaves[name].Supplied {
			cure = "have new ones signed, and run `slipway up --custom-certs`"
		}
	}
	s.options.Log.Warnf("certificates %s, the first at %s: %s\n%s", when, first.Format(time.RFC3339), step.Few(names), cure)
}
