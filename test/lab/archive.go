//go:build linux

package main

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/internal/images"
)

// An archive is the file that LAB_IMAGES names. Its images take the place of the lab's own.
type archive struct {
	// builds has each image's build for amd64, by its reference without the registry.
	builds map[string]v1.Image
	// version is that of the archive's Kubernetes, as 1.34.3. It is empty if the archive has none.
	version string
}

// archivePath is empty for a host's own processes. They read no image, and the file may be gone when the host reboots.
func archivePath(command string) string {
	if command == "_boot" || command == "_reboot" {
		return ""
	}
	return os.Getenv("LAB_IMAGES")
}

// openArchive returns an empty archive for an empty path. The file stays open until the process ends.
func openArchive(path string) (archive, error) {
	a := archive{builds: map[string]v1.Image{}}
	if path == "" {
		return a, nil
	}
	if !filepath.IsAbs(path) {
		return a, fmt.Errorf("LAB_IMAGES is %s: give its whole path, since the tests change folders", path)
	}
	file, err := images.Open(path)
	if err != nil {
		return a, fmt.Errorf("LAB_IMAGES: %w", err)
	}
	for _, name := range file.Names() {
		build := file.Builds(name)["amd64"]
		if build == nil || strings.Contains(name, "@") {
			return a, fmt.Errorf("LAB_IMAGES has %s: the lab needs each image with a tag, and for amd64", name)
		}
		_, reference, _ := strings.Cut(name, "/")
		a.builds[reference] = build
		if version, found := strings.CutPrefix(reference, "kube-apiserver:v"); found {
			a.version = version
		}
	}
	return a, nil
}

// minor is that of the archive's Kubernetes, as 1.34. It is empty if the archive has none.
func (a archive) minor() string { return a.version[:max(0, strings.LastIndex(a.version, "."))] }

// forMinor is empty for another minor than the archive's, whose etcd and add-ons may not suit that minor.
func (a archive) forMinor(minor string) archive {
	if a.version != "" && a.minor() != minor {
		return archive{}
	}
	return a
}

// name sets each key of system_images whose built-in image has the repository of an image in the archive.
// It leaves out Kubernetes' own images, which follow kubernetes_version.
func (a archive) name(systemImages map[string]string, version string) error {
	v, err := config.ParseVersion(version)
	if err != nil {
		return err
	}
	encoded, err := json.Marshal(new(config.Config).Images(v))
	var builtIn map[string]string
	if err := errors.Join(err, json.Unmarshal(encoded, &builtIn)); err != nil {
		return err
	}
	references := slices.Sorted(maps.Keys(a.builds))
	for key, image := range builtIn {
		_, reference, _ := strings.Cut(image, "/")
		repository, tag, _ := strings.Cut(reference, ":")
		i := slices.Index(references, reference)
		if i < 0 {
			i = slices.IndexFunc(references, func(r string) bool { return strings.HasPrefix(r, repository+":") })
		}
		if i >= 0 && tag != v.String() {
			systemImages[key] = registryName + "/" + references[i]
		}
	}
	return nil
}

// manifestsDir is the cache folder of the archive's manifests, named after their content.
func (a archive) manifestsDir() (string, error) {
	var all strings.Builder
	for _, reference := range slices.Sorted(maps.Keys(a.builds)) {
		digest, err := a.builds[reference].Digest()
		if err != nil {
			return "", fmt.Errorf("read %s: %w", reference, err)
		}
		all.WriteString(reference + " " + digest.String() + "\n")
	}
	return fmt.Sprintf("archive-%.6x", sha256.Sum256([]byte(all.String()))), nil
}

// unpackArchive copies the archive's images to where the registry finds them.
func (l *lab) unpackArchive(ctx context.Context) error {
	name, err := l.archive.manifestsDir()
	if err != nil || len(l.archive.builds) == 0 {
		return err
	}
	return l.once(ctx, name, func(_ context.Context, dir string) error {
		for reference, build := range l.archive.builds {
			if err := l.unpackImage(build, filepath.Join(dir, manifestFile(reference))); err != nil {
				return fmt.Errorf("%s: %w", reference, err)
			}
		}
		return nil
	})
}

func (l *lab) unpackImage(build v1.Image, manifestPath string) error {
	manifest, manifestErr := build.RawManifest()
	settings, settingsErr := build.RawConfigFile()
	layers, layersErr := build.Layers()
	if err := errors.Join(manifestErr, settingsErr, layersErr); err != nil {
		return err
	}
	for _, layer := range layers {
		reader, err := layer.Compressed()
		if err != nil {
			return err
		}
		content, err := io.ReadAll(reader)
		if err := errors.Join(err, reader.Close()); err != nil {
			return err
		}
		if _, err := l.writeBlob("", content); err != nil {
			return err
		}
	}
	_, err := l.writeBlob("", settings)
	return errors.Join(err, os.WriteFile(manifestPath, manifest, 0o644))
}
