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
	"strings"
	"time"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/internal/plan"
	"github.com/slipway-k8s/slipway/internal/state"
	"github.com/slipway-k8s/slipway/pki"
	"github.com/slipway-k8s/slipway/services"
)

// DefaultCertDir is the folder of requests and supplied certificates that goes with a cluster file.
func DefaultCertDir(configPath string) string { return state.FilesBeside(configPath).Certificates }

// readSupplied reads [Options.CertDir], and checks it as far as that needs no host.
func (s *session) readSupplied() error {
	dir := s.options.CertDir
	if dir == "" {
		return nil
	}
	entries, err := os.ReadDir(dir)
	if err != nil {
		return fmt.Errorf("read the supplied certificates: %w\n`slipway cert generate-csr` makes the folder; --cert-dir names another", err)
	}
	s.wish.Supplied = pki.Folder{}
	for _, entry := range entries {
		if strings.HasSuffix(entry.Name(), ".pem") {
			content, err := os.ReadFile(filepath.Join(dir, entry.Name()))
			if err == nil {
				content, _, err = transform.Bytes(unicode.BOMOverride(transform.Nop), content)
			}
			if err != nil {
				return fmt.Errorf("read the supplied certificates: %w", err)
			}
			s.wish.Supplied[entry.Name()] = string(content)
		}
	}
	desired, err := plan.Desire(s.config, s.world, s.wish, time.Now())
	if err != nil {
		return fmt.Errorf("%s: %w", dir, err)
	}
	if desired.Unused != nil {
		s.options.Log.Warnf("%s: not used, since no component needs them or their own CA is not there: %s", dir, strings.Join(desired.Unused, ", "))
	}
	return nil
}

// GenerateCSRs writes a key and a signing request for each certificate into [Options.CertDir], and returns the requests' names by
// CA. Keys that are there are kept. It asks the hosts for their addresses if askHosts is set, or the file does not give them.
func GenerateCSRs(ctx context.Context, c *config.Config, o Options, askHosts bool) (map[string][]string, error) {
	s, err := open(c, o)
	if err != nil {
		return nil, err
	}
	defer s.close(ctx)
	unknown := func(n config.Node) bool {
		known, _ := s.world.State.Node(n.Name)
		_, err := netip.ParseAddr(n.InternalAddress)
		return known.IPs == nil && (err != nil || len(c.ServiceCIDRs()) > 1)
	}
	if askHosts || slices.ContainsFunc(c.Nodes, unknown) {
		if _, err := s.survey(ctx, true); err != nil || s.unreachable != nil {
			return nil, errors.Join(err, s.unreachable)
		}
	}
	endpoint := cmp.Or(s.world.State, &state.State{}).Hosted.Endpoint
	if c.Hosted != nil {
		if endpoint.Address = cmp.Or(c.Hosted.AdvertiseAddress, endpoint.Address); endpoint.Address == "" {
			return nil, errors.New("the control plane's address is not known yet, and its certificate needs it: set hosted.advertise_address")
		}
	}
	dir := cmp.Or(o.CertDir, s.files.Certificates)
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	requests := map[string][]string{}
	for _, row := range services.Certificates(c, s.world.ServiceFacts(c), endpoint) {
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
		if key, err = keyType.NewKey(); err == nil {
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
