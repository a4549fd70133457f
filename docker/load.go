package docker

import (
	"archive/tar"
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"path"
	"strings"

	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/image"
)

// Load loads an image archive into Docker.
func (e *Engine) Load(ctx context.Context, archive io.Reader) error {
	ctx, cancel := context.WithTimeout(ctx, transferTimeout)
	defer cancel()
	response, err := e.api.ImageLoad(ctx, archive)
	if err != nil {
		return fmt.Errorf("load an image: %w", err)
	}
	defer response.Body.Close()
	return firstError(response.Body)
}

func firstError(messages io.Reader) error {
	for decoder := json.NewDecoder(messages); ; {
		var m pullMessage
		if err := decoder.Decode(&m); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil || m.Error != "" {
			return cmp.Or(err, errors.New(m.Error))
		}
	}
}

// Save writes one of Docker's images as an archive.
func (e *Engine) Save(ctx context.Context, reference string, to io.Writer) error {
	ctx, cancel := context.WithTimeout(ctx, transferTimeout)
	defer cancel()
	archive, err := e.api.ImageSave(ctx, []string{reference})
	if err != nil {
		return fmt.Errorf("read the image %s: %w", reference, err)
	}
	defer archive.Close()
	_, err = io.Copy(to, archive)
	return err
}

// Feed runs a command in a container, with a long stream as its input.
func (e *Engine) Feed(ctx context.Context, name string, argv []string, input io.Reader) error {
	ctx, cancel := context.WithTimeout(ctx, transferTimeout)
	defer cancel()
	return e.stream(ctx, name, argv, input, io.Discard)
}

// CertsDir is where Docker finds each registry's CAs, and Slipway's containerd too.
const CertsDir = "/etc/docker/certs.d"

// CAPath is the file that [Engine.TrustRegistry] writes.
func CAPath(registry string) string { return path.Join(CertsDir, registry, "slipway.crt") }

// TrustRegistry gives the host a registry's CA. The helper's own image may need that,
// so the file goes through the bind of a container that has no files and never starts.
func (e *Engine) TrustRegistry(ctx context.Context, registry, ca string) error {
	const name = "slipway-empty"
	var nothing, archive bytes.Buffer
	writer := tar.NewWriter(&archive)
	err := writer.WriteHeader(&tar.Header{
		Name: strings.TrimPrefix(CAPath(registry), CertsDir+"/"), Mode: 0o644, Size: int64(len(ca)),
	})
	_, writeErr := io.WriteString(writer, ca)
	if err := errors.Join(err, writeErr, writer.Close(), tar.NewWriter(&nothing).Close(),
		e.Remove(ctx, name)); err != nil {
		return err
	}
	return call(ctx, "write a CA through", name, func(ctx context.Context) error {
		messages, err := e.api.ImageImport(ctx, image.ImportSource{Source: &nothing, SourceName: "-"}, name,
			image.ImportOptions{})
		if err != nil {
			return err
		}
		if err = errors.Join(firstError(messages), messages.Close()); err == nil {
			empty := Spec{Name: name, Image: name, Command: []string{"/none"}, Binds: []string{CertsDir + ":/certs"}}
			err = e.create(ctx, empty, container.RestartPolicyDisabled)
		}
		if err == nil {
			err = e.api.CopyToContainer(ctx, name, "/certs", &archive, container.CopyToContainerOptions{})
		}
		err = errors.Join(err, e.Remove(ctx, name))
		_, removeErr := e.api.ImageRemove(ctx, name, image.RemoveOptions{})
		return errors.Join(err, removeErr)
	})
}
