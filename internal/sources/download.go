package sources

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"time"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/internal/images"
	"github.com/slipway-k8s/slipway/internal/state"
)

func sumOf(content []byte) string { return fmt.Sprintf("%x", sha256.Sum256(content)) }

// read returns a file or a URL's content, which must have the checksum if there is one.
func (g *gatherer) read(ctx context.Context, place, sum string) ([]byte, error) {
	checked := func(content []byte, err error) ([]byte, error) {
		if err == nil && sum != "" && sumOf(content) != sum {
			return nil, fmt.Errorf("its SHA-256 is %s, and must be %s", sumOf(content), sum)
		}
		return content, err
	}
	if _, _, remote := config.SplitInclude(place); !remote {
		path, err := g.config.Locate(place)
		if err != nil {
			return nil, err
		}
		return checked(readFile(path))
	}
	download := func() ([]byte, error) { return checked(g.download(ctx, place)) }
	return checked(g.remote(cmp.Or(sum, sumOf([]byte(place))), sum != "", download))
}

func readFile(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	content, err := io.ReadAll(io.LimitReader(file, maxManifestBytes+1))
	if len(content) > maxManifestBytes {
		return nil, fmt.Errorf("%s is over %d MiB, the limit for one manifest: split it", path, maxManifestBytes>>20)
	}
	return content, err
}

// remote returns a file from the archive, the cache or a download.
// It caches a fixed file, whose content can never change, so that later runs need no network.
func (g *gatherer) remote(key string, fixed bool, download func() ([]byte, error)) (content []byte, err error) {
	dir, dirErr := os.UserCacheDir()
	cached, fixed := filepath.Join(dir, "slipway", "downloads", key), fixed && dirErr == nil
	content = g.archive.File(key)
	if content == nil && fixed {
		if content, err = os.ReadFile(cached); err == nil {
			g.Downloads[key] = content
			return content, nil
		}
	}
	if content == nil {
		if content, err = download(); err != nil {
			return nil, err
		}
	}
	g.Downloads[key] = content
	if fixed && os.MkdirAll(filepath.Dir(cached), 0o700) == nil {
		_ = state.WritePrivate(cached, string(content)) // it can be fetched again
	}
	return content, nil
}

func (g *gatherer) download(ctx context.Context, address string) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Minute)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return nil, errors.New("it is not a URL")
	}
	// A login or a query may be a secret.
	shown := request.URL.Host + request.URL.Path
	response, err := (&http.Client{Transport: images.Transport(g.config)}).Do(request)
	if err != nil {
		return nil, fmt.Errorf("download %s: %w", shown, errors.Unwrap(err))
	}
	defer response.Body.Close()
	content, err := io.ReadAll(io.LimitReader(response.Body, maxManifestBytes+1))
	if err != nil {
		return nil, fmt.Errorf("download %s: %w", shown, err)
	}
	if response.StatusCode != http.StatusOK || len(content) > maxManifestBytes {
		return nil, fmt.Errorf("download %s: the answer is %s, with %d bytes", shown, response.Status, len(content))
	}
	return content, nil
}
