package images

import (
	"archive/tar"
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"io"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/types"

	"github.com/slipway-k8s/slipway/docker"
)

const (
	nameAnnotation = "io.containerd.image.name"
	filesDir       = "slipway/files/"
)

func blobPath(h v1.Hash) string { return "blobs/" + h.Algorithm + "/" + h.Hex }

// A Writer makes an archive: a tar file in the OCI layout, with the manifest.json that Docker's classic store needs.
type Writer struct {
	tar       *tar.Writer
	has       map[string]bool
	index     []v1.Descriptor
	forDocker []dockerManifest
}

type dockerManifest struct {
	Config           string
	RepoTags, Layers []string
}

// NewWriter starts an archive.
func NewWriter(to io.Writer) *Writer { return &Writer{tar: tar.NewWriter(to), has: map[string]bool{}} }

func (w *Writer) put(path string, size int64, open func() (io.ReadCloser, error)) error {
	if w.has[path] {
		return nil
	}
	w.has[path] = true
	content, err := open()
	if err != nil {
		return err
	}
	defer content.Close()
	if err := w.tar.WriteHeader(&tar.Header{Name: path, Mode: 0o644, Size: size}); err != nil {
		return err
	}
	_, err = io.Copy(w.tar, content)
	return err
}

func (w *Writer) putBytes(path string, content []byte) error {
	return w.put(path, int64(len(content)), func() (io.ReadCloser, error) {
		return io.NopCloser(bytes.NewReader(content)), nil
	})
}

// AddFile adds a manifest or a chart.
func (w *Writer) AddFile(key string, content []byte) error { return w.putBytes(filesDir+key, content) }

// Add adds one build of an image.
func (w *Writer) Add(image, architecture string, build v1.Image) error {
	raw, err := build.RawManifest()
	if err != nil {
		return err
	}
	manifest, err := v1.ParseManifest(bytes.NewReader(raw))
	if err != nil {
		return err
	}
	settings, err := build.RawConfigFile()
	digest, _, hashErr := v1.SHA256(bytes.NewReader(raw))
	if err := cmp.Or(err, hashErr); err != nil {
		return err
	}
	err = errors.Join(w.putBytes(blobPath(digest), raw), w.putBytes(blobPath(manifest.Config.Digest), settings))
	if err != nil {
		return err
	}
	entry := dockerManifest{Config: blobPath(manifest.Config.Digest)}
	for _, described := range manifest.Layers {
		layer, err := build.LayerByDigest(described.Digest)
		if err == nil {
			err = w.put(blobPath(described.Digest), described.Size, layer.Compressed)
		}
		if err != nil {
			return err
		}
		entry.Layers = append(entry.Layers, blobPath(described.Digest))
	}
	// Docker's format has one build for each name, and no name for a digest.
	image = docker.FullName(image)
	if !strings.Contains(image, "@") && !w.has[image] {
		entry.RepoTags, w.has[image] = []string{image}, true
	}
	w.forDocker = append(w.forDocker, entry)
	w.index = append(w.index, v1.Descriptor{
		MediaType: cmp.Or(manifest.MediaType, types.OCIManifestSchema1), Digest: digest, Size: int64(len(raw)),
		Annotations: map[string]string{nameAnnotation: image},
		Platform:    &v1.Platform{OS: "linux", Architecture: architecture},
	})
	return nil
}

// Close ends the archive.
func (w *Writer) Close() error {
	// every field encodes
	index, _ := json.Marshal(v1.IndexManifest{SchemaVersion: 2, MediaType: types.OCIImageIndex, Manifests: w.index})
	forDocker, _ := json.Marshal(w.forDocker)
	return errors.Join(w.putBytes("oci-layout", []byte(`{"imageLayoutVersion":"1.0.0"}`)),
		w.putBytes("manifest.json", forDocker), w.putBytes("index.json", index), w.tar.Close())
}
