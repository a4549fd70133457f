package images

import (
	"archive/tar"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/partial"
	"github.com/google/go-containerregistry/pkg/v1/types"

	"github.com/slipway-k8s/slipway/docker"
)

// An Archive is an image archive that a [Writer] made. It is read in place. A nil Archive is empty.
type Archive struct {
	file    *os.File
	entries map[string][2]int64 // offset and size
	index   []v1.Descriptor
}

// Open reads an archive's table of contents.
func Open(path string) (*Archive, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, fmt.Errorf("open the image archive: %w", err)
	}
	a := &Archive{file: file, entries: map[string][2]int64{}}
	if err := a.scan(); err != nil {
		_ = file.Close()
		return nil, fmt.Errorf("%s is cut short, or is not from `slipway images save`: %w", path, err)
	}
	return a, nil
}

func (a *Archive) scan() error {
	for reader := tar.NewReader(a.file); ; {
		header, err := reader.Next()
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return err
		}
		offset, err := a.file.Seek(0, io.SeekCurrent)
		if err != nil {
			return err
		}
		a.entries[header.Name] = [2]int64{offset, header.Size}
	}
	content, err := a.open("index.json")
	if err != nil {
		return err
	}
	index, err := v1.ParseIndexManifest(content)
	if err != nil {
		return err
	}
	a.index = slices.DeleteFunc(index.Manifests, func(d v1.Descriptor) bool { return d.Platform == nil })
	return nil
}

// Close closes the file.
func (a *Archive) Close() {
	if a != nil {
		_ = a.file.Close() // it was only read
	}
}

func (a *Archive) open(path string) (io.ReadCloser, error) {
	entry, found := a.entries[path]
	if !found {
		return nil, fmt.Errorf("the archive has no %s", path)
	}
	return io.NopCloser(io.NewSectionReader(a.file, entry[0], entry[1])), nil
}

func (a *Archive) read(path string) ([]byte, error) {
	content, err := a.open(path)
	if err != nil {
		return nil, err
	}
	return io.ReadAll(content)
}

// File returns a manifest or a chart, or nil.
func (a *Archive) File(key string) []byte {
	if a == nil {
		return nil
	}
	content, _ := a.read(filesDir + key) // a file that is not in the archive is looked for elsewhere
	return content
}

// Names lists the images.
func (a *Archive) Names() []string {
	var names []string
	for _, d := range a.index {
		names = append(names, d.Annotations[nameAnnotation])
	}
	return slices.Compact(slices.Sorted(slices.Values(names)))
}

// Builds returns an image's builds.
func (a *Archive) Builds(image string) Builds {
	builds := Builds{}
	for i := 0; a != nil && i < len(a.index); i++ {
		if d := a.index[i]; d.Annotations[nameAnnotation] == docker.FullName(image) {
			builds[d.Platform.Architecture], _ = partial.CompressedToImage(blob{a, d}) // it only wraps
		}
	}
	return builds
}

// Has reports whether there is a build of an image.
func (a *Archive) Has(image, architecture string) bool { return a.Builds(image)[architecture] != nil }

// Extract writes an archive of one build, which both Docker and containerd load.
func (a *Archive) Extract(image, architecture string, to io.Writer) error {
	w := NewWriter(to)
	if err := w.Add(image, architecture, a.Builds(image)[architecture]); err != nil {
		return fmt.Errorf("read the image archive: %w", err)
	}
	return w.Close()
}

// A blob is an image's manifest or one of its layers, in the forms that go-containerregistry asks for.
type blob struct {
	archive   *Archive
	described v1.Descriptor
}

func (b blob) MediaType() (types.MediaType, error) { return b.described.MediaType, nil }
func (b blob) Digest() (v1.Hash, error)            { return b.described.Digest, nil }
func (b blob) Size() (int64, error)                { return b.described.Size, nil }
func (b blob) RawManifest() ([]byte, error)        { return b.archive.read(blobPath(b.described.Digest)) }
func (b blob) Compressed() (io.ReadCloser, error) {
	return b.archive.open(blobPath(b.described.Digest))
}

func (b blob) RawConfigFile() ([]byte, error) {
	manifest, err := partial.Manifest(b)
	if err != nil {
		return nil, err
	}
	return b.archive.read(blobPath(manifest.Config.Digest))
}

func (b blob) LayerByDigest(h v1.Hash) (partial.CompressedLayer, error) {
	manifest, err := partial.Manifest(b)
	if err != nil {
		return nil, err
	}
	for _, described := range append(manifest.Layers, manifest.Config) {
		if described.Digest == h {
			return blob{b.archive, described}, nil
		}
	}
	return nil, fmt.Errorf("the image has no layer %s", h)
}
