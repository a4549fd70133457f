package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/netip"
	"os"
	"path/filepath"
	"slices"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/internal/desired"
	"github.com/slipway-k8s/slipway/internal/observe"
	"github.com/slipway-k8s/slipway/internal/reconcile"
	"github.com/slipway-k8s/slipway/internal/state"
	"github.com/slipway-k8s/slipway/pki"
	"github.com/slipway-k8s/slipway/services"
)

// DefaultCertDir is the folder of requests and supplied certificates that goes with a cluster file.
func DefaultCertDir(configPath string) string { return state.FilesBeside(configPath).Certificates }

// GenerateCSRs writes a key and a signing request for each certificate into [Options.CertDir], and returns the
// requests' names by CA. Existing keys are kept. It asks the hosts for their addresses if askHosts is set, or
// cluster.yml does not give them.
func GenerateCSRs(ctx context.Context, c *config.Config, o Options, askHosts bool) (map[string][]string, error) {
	return withRun(ctx, c, o, func(run *reconcile.Run) (map[string][]string, error) {
		return generateCSRs(ctx, run.Session, cmp.Or(o.CertDir, run.Session.Env.Files.Certificates), askHosts)
	})
}

func generateCSRs(ctx context.Context, s *observe.Session, dir string, askHosts bool) (map[string][]string, error) {
	c := s.Config
	unknown := func(n config.Node) bool {
		known, _ := s.Actual.State.Node(n.Name)
		_, err := netip.ParseAddr(n.InternalAddress)
		return known.IPs == nil && !n.Edge && (err != nil || len(c.ServiceCIDRs()) > 1)
	}
	if askHosts || slices.ContainsFunc(c.Nodes, unknown) {
		if _, err := observe.Survey(ctx, s, observe.Request{Lock: true}); err != nil || s.Unreachable != nil {
			return nil, errors.Join(err, s.Unreachable)
		}
	}
	endpoint, err := s.Kind.Endpoint(s.Actual)
	if err != nil {
		return nil, err
	}

	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	requests := map[string][]string{}
	for _, row := range services.Certificates(c, desired.Facts(c, s.Actual), endpoint) {
		if err := writeRequest(filepath.Join(dir, row.Stem()), row, services.Policy(c).KeyType); err != nil {
			return nil, err
		}
		requests[row.Signer] = append(requests[row.Signer], row.Stem()+"-csr.pem")
	}
	return requests, nil
}

func writeRequest(stem string, row pki.Row, keyType pki.KeyType) error {
	content, err := os.ReadFile(stem + "-key.pem")
	key := pki.Key(content)
	if errors.Is(err, fs.ErrNotExist) {
		key, err = keyType.NewKey()
		if err == nil {
			err = state.WritePrivate(stem+"-key.pem", string(key))
		}
	}
	if err != nil {
		return err
	}
	request, err := row.Request(key)
	if err != nil {
		return fmt.Errorf("%s-key.pem: %w", stem, err)
	}
	return state.WritePrivate(stem+"-csr.pem", request)
}
