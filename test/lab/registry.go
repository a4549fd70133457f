//go:build linux

package main

import (
	"bytes"
	"cmp"
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/google/go-containerregistry/pkg/registry"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	oci "github.com/opencontainers/image-spec/specs-go/v1"
)

const (
	registryName        = "registry.lab"
	registryCertificate = "registry.pem"
	registryKey         = "registry-key.pem"
	// The same images are served on a second port, behind this login.
	privatePort, privateUser, privatePassword = "5001", "lab", "lab-password"
)

// startRegistry restarts the registry, so that it serves all that the cache now holds.
func (l *lab) startRegistry(ctx context.Context) error {
	pid := pidFile(l.path("registry.pid"))
	if err := pid.kill(ctx); err != nil {
		return err
	}
	if !exists(l.path(registryCertificate)) {
		if err := l.makeRegistryCertificate(); err != nil {
			return err
		}
	}
	self, err := os.Executable()
	if err != nil {
		return err
	}
	if err := pid.spawn(l.path("registry.log"), 0, inNetns(l.netns(), self, "_registry")...); err != nil {
		return err
	}
	return until(ctx, 20*time.Second, func(ctx context.Context) error {
		listening, err := output(ctx, "", inNetns(l.netns(), "ss", "-Hltn", "sport = :443")...)
		if err == nil && listening == "" {
			return errors.New("the registry is not listening: see " + l.path("registry.log"))
		}
		return err
	})
}

// makeRegistryCertificate makes a self-signed certificate, which is the one root that the hosts trust.
func (l *lab) makeRegistryCertificate() error {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return err
	}
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: registryName}, DNSNames: []string{registryName},
		NotBefore: time.Now().Add(-24 * time.Hour), NotAfter: time.Now().AddDate(1, 0, 0),
		IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign | x509.KeyUsageDigitalSignature,
	}
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		return err
	}
	private, err := x509.MarshalPKCS8PrivateKey(key)
	if err != nil {
		return err
	}
	return errors.Join(
		os.WriteFile(l.path(registryKey), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private}), 0o600),
		os.WriteFile(l.path(registryCertificate), pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate}), 0o644))
}

type blobStore interface {
	registry.BlobHandler
	registry.BlobPutHandler
}

// unhashedBlobs spares the library's store from hashing a whole blob at each request. Whoever pulls it does that.
type unhashedBlobs struct {
	blobStore
	dir string
}

func (b unhashedBlobs) Stat(_ context.Context, _ string, h v1.Hash) (int64, error) {
	info, err := os.Stat(filepath.Join(b.dir, h.Algorithm, h.Hex))
	if errors.Is(err, os.ErrNotExist) {
		return 0, registry.ErrNotFound
	} else if err != nil {
		return 0, err
	}
	return info.Size(), nil
}

func (l *lab) serveRegistry(ctx context.Context) error {
	dir := l.cached("blobs")
	disk, ok := registry.NewDiskBlobHandler(dir).(blobStore)
	if !ok {
		return errors.New("the registry's library cannot store blobs on disk")
	}
	open := registry.New(registry.Logger(log.New(io.Discard, "", 0)), registry.WithBlobHandler(unhashedBlobs{disk, dir}))
	fromArchive, err := l.archive.manifestsDir()
	if err != nil {
		return err
	}
	// The archive's images come last, and so win.
	for _, name := range []string{manifestsDir, fromArchive} {
		if err := loadManifests(ctx, l.cached(name), open); err != nil {
			return err
		}
	}
	private := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if user, password, _ := r.BasicAuth(); user != privateUser || password != privatePassword {
			w.Header().Set("WWW-Authenticate", `Basic realm="lab"`)
			w.Header().Set("Content-Type", "application/json")
			w.WriteHeader(http.StatusUnauthorized)
			_, _ = io.WriteString(w, `{"errors":[{"code":"UNAUTHORIZED","message":"authentication required"}]}`)
			return
		}
		open.ServeHTTP(w, r)
	})
	failed := make(chan error, 2)
	for port, handler := range map[string]http.Handler{"443": open, privatePort: private} {
		server := &http.Server{Addr: gateway4 + ":" + port, Handler: handler, ReadHeaderTimeout: time.Minute}
		go func() { failed <- server.ListenAndServeTLS(l.path(registryCertificate), l.path(registryKey)) }()
	}
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
		return nil
	}
}

// loadManifests tags the cached images: the registry keeps only blobs on disk.
func loadManifests(ctx context.Context, dir string, handler http.Handler) error {
	paths, err := filepath.Glob(filepath.Join(dir, "*.json"))
	if err != nil {
		return err
	}
	for _, path := range paths {
		manifest, err := os.ReadFile(path)
		if err != nil {
			return err
		}
		var kind oci.Manifest
		if err := json.Unmarshal(manifest, &kind); err != nil {
			return fmt.Errorf("read %s: %w", path, err)
		}
		url := "/v2/" + strings.NewReplacer("+", "/", ":", "/manifests/", ".json", "").Replace(filepath.Base(path))
		request := httptest.NewRequestWithContext(ctx, http.MethodPut, url, bytes.NewReader(manifest))
		request.Header.Set("Content-Type", cmp.Or(kind.MediaType, oci.MediaTypeImageManifest))
		response := httptest.NewRecorder()
		if handler.ServeHTTP(response, request); response.Code != http.StatusCreated {
			return fmt.Errorf("load %s: %s", path, response.Body)
		}
	}
	return nil
}
