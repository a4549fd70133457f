// Package images moves container images with no Docker on the workstation: between registries, and through an archive.
package images

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/http"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"

	"github.com/slipway-k8s/slipway/config"
)

// TransferTimeout bounds the copy of one image.
const TransferTimeout = time.Hour

// Logins fills in the logins that cluster.yml takes from the environment or from Docker's configuration.
func Logins(ctx context.Context, registries []config.Registry) ([]config.Registry, error) {
	registries = slices.Clone(registries)
	for i := range registries {
		r := &registries[i]
		if r.UserEnv != "" && os.Getenv(r.UserEnv) == "" {
			return nil, fmt.Errorf("the login for %s must come from $%s, which is not set", r.URL, r.UserEnv)
		}
		r.User = cmp.Or(os.Getenv(r.UserEnv), r.User)
		if r.DockerCredentials {
			if err := askDocker(ctx, r); err != nil {
				return nil, fmt.Errorf("the login for %s: %w\nrun `docker login %s`, or set up its credential helper",
					r.URL, err, r.Host())
			}
		}
	}
	return registries, nil
}

func askDocker(ctx context.Context, r *config.Registry) error {
	registry, err := name.NewRegistry(r.Host())
	if err != nil {
		return err
	}
	found, err := authn.Resolve(ctx, authn.DefaultKeychain, registry)
	if err != nil {
		return err
	}
	login, err := authn.Authorization(ctx, found)
	if err != nil || login.Password == "" {
		return cmp.Or(err, errors.New("there is no user and password in Docker's configuration"))
	}
	r.User, r.Password = login.Username, config.Secret(login.Password)
	return nil
}

// Transport trusts the registry CAs in cluster.yml, and the system's CAs.
func Transport(c *config.Config) *http.Transport {
	roots, err := x509.SystemCertPool()
	if err != nil {
		roots = x509.NewCertPool()
	}
	for _, ca := range c.RegistryCAs() {
		roots.AppendCertsFromPEM([]byte(ca))
	}
	return &http.Transport{
		Proxy: http.ProxyFromEnvironment, DialContext: (&net.Dialer{Timeout: 30 * time.Second}).DialContext,
		TLSClientConfig:     &tls.Config{MinVersion: tls.VersionTLS12, RootCAs: roots},
		TLSHandshakeTimeout: 30 * time.Second, ResponseHeaderTimeout: 2 * time.Minute,
	}
}

func options(ctx context.Context, c *config.Config, reference string) []remote.Option {
	login := remote.WithAuthFromKeychain(authn.DefaultKeychain)
	if r := c.RegistryFor(reference); r.User != "" {
		login = remote.WithAuth(&authn.Basic{Username: r.User, Password: string(r.Password)})
	}
	return []remote.Option{remote.WithContext(ctx), remote.WithTransport(Transport(c)), login}
}

// Builds are the builds of one image, by architecture.
type Builds map[string]v1.Image

// Fetch finds an image's builds for these architectures, in a registry or its mirrors.
// Layers are read later, under ctx.
func Fetch(ctx context.Context, c *config.Config, reference string, architectures []string) (builds Builds, err error) {
	for _, candidate := range append(c.Mirrored(reference), reference) {
		if builds, err = fetch(ctx, c, candidate, architectures); err == nil {
			break
		}
	}
	return builds, err
}

func fetch(ctx context.Context, c *config.Config, reference string, architectures []string) (Builds, error) {
	ref, err := name.ParseReference(reference)
	if err != nil {
		return nil, err
	}
	builds := Builds{}
	for _, architecture := range architectures {
		platform := remote.WithPlatform(v1.Platform{OS: "linux", Architecture: architecture})
		found, err := remote.Get(ref, append(options(ctx, c, reference), platform)...)
		if err != nil {
			return nil, err
		}
		build, err := found.Image()
		if err != nil && strings.Contains(err.Error(), "no child with platform") {
			continue
		} else if err != nil {
			return nil, err
		}
		if described, err := build.ConfigFile(); err != nil {
			return nil, err
		} else if described.Architecture == architecture {
			builds[architecture] = build
		}
	}
	return builds, nil
}

// Push writes an image's builds under one tag.
func Push(ctx context.Context, c *config.Config, reference string, builds Builds) error {
	ref, err := name.ParseReference(reference)
	if err != nil {
		return err
	}
	var index v1.ImageIndex = empty.Index
	for _, architecture := range slices.Sorted(maps.Keys(builds)) {
		if len(builds) == 1 {
			return remote.Write(ref, builds[architecture], options(ctx, c, reference)...)
		}
		index = mutate.AppendManifests(index, mutate.IndexAddendum{
			Add:        builds[architecture],
			Descriptor: v1.Descriptor{Platform: &v1.Platform{OS: "linux", Architecture: architecture}},
		})
	}
	return remote.WriteIndex(ref, index, options(ctx, c, reference)...)
}

// Copy moves an image whole, so that it keeps its digest.
func Copy(ctx context.Context, c *config.Config, from, to string) error {
	source, err := name.ParseReference(from)
	target, targetErr := name.ParseReference(to)
	if err := cmp.Or(err, targetErr); err != nil {
		return err
	}
	found, err := remote.Get(source, options(ctx, c, from)...)
	if err != nil {
		return err
	}
	return remote.Push(target, found, options(ctx, c, to)...)
}
