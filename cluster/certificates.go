package cluster

import (
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/docker"
	"github.com/slipway-k8s/slipway/internal/controlplane"
	"github.com/slipway-k8s/slipway/internal/desired"
	"github.com/slipway-k8s/slipway/internal/observe"
	"github.com/slipway-k8s/slipway/internal/probe"
	"github.com/slipway-k8s/slipway/internal/reconcile"
	"github.com/slipway-k8s/slipway/pki"
	"github.com/slipway-k8s/slipway/services"
)

// A Certificate describes a certificate in the state, and whether the hosts use it.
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
	// Differs names the hosts that have or serve a different certificate. Unchecked names the hosts that could not be
	// checked.
	Differs   []string `json:"differs"`
	Unchecked []string `json:"unchecked"`
	Matches   bool     `json:"matches"` // Differs and Unchecked are both empty
}

// Served is the certificate at one address of one host.
type Served struct {
	Host    string `json:"host"`
	Address string `json:"address"`
	Serial  string `json:"serial"`
}

// ListCertificates returns the CAs, and then the other certificates. It changes nothing.
func ListCertificates(ctx context.Context, c *config.Config, o Options) ([]Certificate, error) {
	return withRun(ctx, c, o, func(run *reconcile.Run) ([]Certificate, error) {
		s := run.Session
		if err := observe.ReadOnly(ctx, s); err != nil {
			return nil, err
		}
		d, err := reconcile.BuildDesired(c, s.Actual, desired.Request{AsIs: true}, time.Now())
		if err != nil {
			return nil, err
		}
		list := certificatesOf(s.Actual.State.PKI)
		errs := make([]error, len(list))
		observe.Each(list, s.Options.Parallel, func(i int, _ Certificate) { errs[i] = list[i].compare(ctx, s, d) })
		return list, errors.Join(append(errs, context.Cause(ctx))...)
	})
}

func certificatesOf(keys pki.Bundle) []Certificate {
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
	return list
}

func serialOf(c *x509.Certificate) string { return fmt.Sprintf("%X", c.SerialNumber) }

func certificateOf(name string, pair pki.Pair) Certificate {
	c := pair.Parsed()
	return Certificate{
		Name: name, CA: c.IsCA, Subject: c.Subject.String(), Issuer: c.Issuer.String(), Serial: serialOf(c),
		Expires: c.NotAfter,
		Hosts:   []string{}, Served: []Served{}, Differs: []string{}, Unchecked: []string{},
	}
}

// compare notes which hosts and pods have this certificate, and which have or serve a different certificate.
func (c *Certificate) compare(ctx context.Context, s *observe.Session, d *desired.Cluster) error {
	name, _, _ := strings.Cut(c.Name, " ")
	pods, err := s.ControlPlane.Holders(d, s.Actual.HostCluster, name)
	for _, holder := range append(hostsWith(s, d, name), pods...) {
		c.Hosts = append(c.Hosts, holder.Name)
		if holder.Served != nil {
			served, err := holder.Served(ctx)
			holder.Unread = err != nil
			if err == nil {
				c.Served = append(c.Served, Served{holder.Name, holder.Address, serialOf(served)})
				holder.Differs = holder.Differs || serialOf(served) != c.Serial
			}
		}
		if holder.Unread {
			c.Unchecked = append(c.Unchecked, holder.Name)
		}
		if holder.Differs {
			c.Differs = append(c.Differs, holder.Name)
		}
	}
	c.Matches = len(c.Differs)+len(c.Unchecked) == 0
	return err
}

// hostsWith lists the hosts that should have a certificate.
func hostsWith(s *observe.Session, d *desired.Cluster, name string) []controlplane.Holder {
	var holders []controlplane.Holder
	for _, n := range d.Nodes {
		files, address := services.FilesOf(d.Components[n.Name], s.Config, name)
		if files == nil {
			continue
		}
		h := s.Actual.Hosts[n.Name]
		if h == nil || h.Facts == nil {
			holders = append(holders, controlplane.Holder{Name: n.Name, Unread: true})
			continue
		}
		differs := func(f docker.File) bool { return !strings.HasPrefix(h.Facts.Files[f.Path], docker.Sum(f.Content)) }
		holder := controlplane.Holder{Name: n.Name, Differs: slices.ContainsFunc(files, differs), Address: address}
		if address != "" {
			holder.Served = func(ctx context.Context) (*x509.Certificate, error) {
				return probe.ServedCertificate(ctx, s.Env, n.Name, address)
			}
		}
		holders = append(holders, holder)
	}
	return holders
}
