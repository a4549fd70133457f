package reconcile

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/internal/adopt"
	"github.com/slipway-k8s/slipway/internal/desired"
	"github.com/slipway-k8s/slipway/internal/observe"
	"github.com/slipway-k8s/slipway/internal/phase"
	"github.com/slipway-k8s/slipway/internal/phase/image"
	"github.com/slipway-k8s/slipway/internal/sources"
	"github.com/slipway-k8s/slipway/internal/staticpod"
	"github.com/slipway-k8s/slipway/pki"
)

// readInput reads and checks all that cluster.yml points to, before any host is touched.
func (r *Run) readInput(ctx context.Context, usersAddOns bool) error {
	if err := errors.Join(checkFlags(r.Session), readSupplied(r)); err != nil {
		return err
	}
	return readForHosts(ctx, r, usersAddOns)
}

// readForHosts is [ReadSources] for a run that gives the hosts their files, and so needs the secrets in those.
func readForHosts(ctx context.Context, r *Run, usersAddOns bool) error {
	uses := []config.Use{config.ForSSH, config.ForRegistries, config.ForBucket, config.ForHosts}
	if usersAddOns {
		uses = append(uses, config.ForCharts)
	}
	if err := cmp.Or(r.Session.Config.CheckReferences(uses...), staticpod.Check(r.Session.Config)); err != nil {
		return err
	}
	return ReadSources(ctx, r, usersAddOns)
}

// ReadSources gets the registries' logins, the pod network's manifest, and if asked the user's manifests and charts.
func ReadSources(ctx context.Context, r *Run, usersAddOns bool) (err error) {
	s := r.Session
	if err := observe.ResolveLogins(ctx, s); err != nil {
		return err
	}
	s.Actual.Sources, err = sources.Gather(ctx, s.Config, s.Actual.Archive, usersAddOns)
	if err != nil {
		return fmt.Errorf("%w\n%s", err, observe.SkipAddOnsHint)
	}
	if s.Actual.MayBeAdopted() {
		return nil // whether Slipway installs the pod network is not known yet
	}
	return readPublished(ctx, s, adopt.PluginToInstall(s.Config, s.Actual, r.request))
}

func readPublished(ctx context.Context, s *observe.Session, plugin string) (err error) {
	s.Actual.Sources, err = s.Actual.Sources.WithPublished(ctx, s.Config, s.Actual.Archive, plugin)
	return err
}

// checkFlags checks extra_args against the version of a running cluster, which reading cluster.yml could not.
func checkFlags(s *observe.Session) error {
	// If the state is lost, the version is not known before the hosts are read.
	if s.Actual.State == nil && len(s.Actual.Hosts) == 0 {
		return nil
	}
	version, err := desired.Version(s.Config, s.Actual)
	if err != nil {
		return err
	}
	return s.Config.CheckFlags(version)
}

// readSupplied reads the user's own certificates, and checks them as far as that needs no host.
func readSupplied(r *Run) (err error) {
	s, dir := r.Session, r.options.CertDir
	if dir == "" {
		return nil
	}
	r.request.Supplied, err = readPEMFiles(dir)
	if err != nil {
		return err
	}
	d, err := BuildDesired(s.Config, s.Actual, r.request, time.Now())
	if err != nil {
		return fmt.Errorf("%s: %w", dir, err)
	}
	if d.UnusedCertificates != nil {
		s.Options.Log.Warnf("%s: these certificates are not used, "+
			"since no component needs them or their CA is not in the folder: %s",
			dir, strings.Join(d.UnusedCertificates, ", "))
	}
	return nil
}

func readPEMFiles(dir string) (pki.Folder, error) {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return nil, fmt.Errorf("read the supplied certificates: %w\n"+
			"`slipway cert generate-csr` makes the folder; --cert-dir names another folder", err)
	}
	folder := pki.Folder{}
	for _, entry := range entries {
		if !strings.HasSuffix(entry.Name(), ".pem") {
			continue
		}
		content, err := os.ReadFile(filepath.Join(dir, entry.Name()))
		if err == nil {
			content, _, err = transform.Bytes(unicode.BOMOverride(transform.Nop), content)
		}
		if err != nil {
			return nil, fmt.Errorf("read the supplied certificates: %w", err)
		}
		folder[entry.Name()] = string(content)
	}
	return folder, nil
}

// Init writes the state of a new cluster, and contacts no host. A state that exists stays as it is.
func Init(r *Run) error {
	s := r.Session
	if err := observe.CheckHosts(s.Actual); err != nil || s.Actual.State != nil {
		return err
	}
	if err := errors.Join(s.Config.CheckReferences(config.ForHosts), readSupplied(r)); err != nil {
		return err
	}
	d, err := BuildDesired(s.Config, s.Actual, r.request, time.Now())
	if err != nil {
		return err
	}
	return s.Env.Files.Save(d.State)
}

// ListImages lists every image that `up` pulls. It contacts no host, and takes only the version from the state.
// [ReadSources] must have run.
func ListImages(ctx context.Context, s *observe.Session) ([]string, error) {
	version, err := desired.Version(s.Config, s.Actual)
	if err := cmp.Or(err, staticpod.Check(s.Config)); err != nil {
		return nil, err
	}
	c := *adopt.WithDefaults(s.Config, s.Actual.State)
	if err := errors.Join(observe.RenderCharts(ctx, s, version), readPublished(ctx, s, c.Network.Plugin)); err != nil {
		return nil, err
	}
	seen := s.Actual
	c.KubernetesVersion, c.Certificates.KeyType, seen.State = version.String(), "", nil
	d, err := BuildDesired(&c, seen, desired.Request{}, time.Now())
	if err != nil {
		return nil, err
	}
	in, _, err := NewInput(d, seen, phase.Options{})
	if err != nil {
		return nil, err
	}
	return image.All(in), nil
}
