//go:build linux

package main

import (
	"archive/tar"
	"bytes"
	"debug/elf"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"
	"github.com/opencontainers/image-spec/specs-go"
	oci "github.com/opencontainers/image-spec/specs-go/v1"
	"golang.org/x/sys/unix"
)

const libraries = "/usr/lib/x86_64-linux-gnu/"

// A layer is an image's one tar file. It is not compressed, since the
// registry is local and the processor is what the lab is short of.
type layer struct {
	debian string
	older  string // the root that has the images' iptables
	tar    *tar.Writer
	has    map[string]bool
	err    error
}

func (y *layer) add(header tar.Header, content []byte) {
	if y.err != nil || y.has[header.Name] {
		return
	}
	y.has[header.Name] = true
	if parent := filepath.Dir(header.Name); parent != "/" {
		y.folder(parent)
	}
	header.Name, header.Size = header.Name[1:], int64(len(content))
	if y.err = y.tar.WriteHeader(&header); y.err == nil {
		_, y.err = y.tar.Write(content)
	}
}

func (y *layer) symlink(target, path string) {
	y.add(tar.Header{Name: path, Typeflag: tar.TypeSymlink, Linkname: target, Mode: 0o777}, nil)
}

func (y *layer) folder(path string) {
	y.add(tar.Header{Name: path, Typeflag: tar.TypeDir, Mode: 0o755}, nil)
}

func (y *layer) text(path, content string) {
	y.add(tar.Header{Name: path, Mode: 0o644}, []byte(content))
}

func (y *layer) file(source, path string, mode int64) {
	content, err := os.ReadFile(source)
	y.err = errors.Join(y.err, err)
	y.add(tar.Header{Name: path, Mode: mode}, content)
}

// program adds a binary, and the shared libraries that it needs from the Debian root.
func (y *layer) program(source, path string) { y.programWith(source, path, nil) }

func (y *layer) programBindingLowPorts(source, path string) {
	const revision2Effective = 0x02000001
	capability := make([]byte, 20)
	binary.LittleEndian.PutUint32(capability, revision2Effective)
	binary.LittleEndian.PutUint32(capability[4:], 1<<unix.CAP_NET_BIND_SERVICE)
	y.programWith(source, path, map[string]string{"SCHILY.xattr.security.capability": string(capability)})
}

func (y *layer) programWith(source, path string, attributes map[string]string) {
	if y.err != nil || y.has[path] {
		return
	}
	content, err := os.ReadFile(source)
	if err != nil {
		y.err = err
		return
	}
	y.add(tar.Header{Name: path, Mode: 0o755, PAXRecords: attributes}, content)
	file, err := elf.NewFile(bytes.NewReader(content))
	if err != nil {
		y.err = fmt.Errorf("read %s: %w", source, err)
		return
	}
	// conda-forge rewrites its binaries in a way that can hide this list; those need no more than libc.
	needed, _ := file.ImportedLibraries()
	if slices.ContainsFunc(file.Progs, func(p *elf.Prog) bool { return p.Type == elf.PT_INTERP }) {
		y.libc()
	}
	y.fromDebian(prefixed(libraries, needed...)...)
}

func (y *layer) libc() {
	y.symlink(libraries+"ld-linux-x86-64.so.2", "/lib64/ld-linux-x86-64.so.2")
	y.fromDebian(prefixed(libraries, "libc.so.6", "ld-linux-x86-64.so.2")...)
}

func (y *layer) fromDebian(paths ...string) {
	for _, path := range paths {
		y.program(y.debian+path, path)
	}
}

func (y *layer) iptables() {
	y.program(y.older+libraries+"libxtables.so.12", libraries+"libxtables.so.12")
	y.program(y.older+"/usr/sbin/xtables-nft-multi", "/usr/sbin/xtables-nft-multi")
	for _, name := range []string{"iptables", "ip6tables"} {
		for _, suffix := range []string{"", "-save", "-restore"} {
			y.symlink("xtables-nft-multi", "/usr/sbin/"+name+suffix)
		}
	}
	extensions, _ := filepath.Glob(y.older + libraries + "xtables/*.so")
	for _, path := range extensions {
		y.program(path, strings.TrimPrefix(path, y.older))
	}
}

func (l *lab) writeImage(im image, manifestPath string) error {
	var archive bytes.Buffer
	y := &layer{debian: l.cached(debianDir, "root"), older: l.cached(iptablesDir), tar: tar.NewWriter(&archive), has: map[string]bool{}}
	y.add(tar.Header{Name: "/tmp", Typeflag: tar.TypeDir, Mode: 0o1777}, nil)
	y.folder("/run")
	y.text("/etc/passwd", "root:x:0:0:root:/root:/bin/sh\n")
	im.fill(y)
	if err := errors.Join(y.err, y.tar.Close()); err != nil {
		return err
	}
	files, err := l.writeBlob(oci.MediaTypeImageLayer, archive.Bytes())
	if err != nil {
		return err
	}
	im.config.Env = []string{"PATH=" + systemPath}
	encoded, err := json.Marshal(oci.Image{
		Platform: oci.Platform{OS: "linux", Architecture: "amd64"},
		Config:   im.config,
		RootFS:   oci.RootFS{Type: "layers", DiffIDs: []digest.Digest{files.Digest}},
	})
	if err != nil {
		return err
	}
	config, err := l.writeBlob(oci.MediaTypeImageConfig, encoded)
	if err != nil {
		return err
	}
	encoded, err = json.Marshal(oci.Manifest{
		Versioned: specs.Versioned{SchemaVersion: 2}, MediaType: oci.MediaTypeImageManifest,
		Config: config, Layers: []oci.Descriptor{files},
	})
	if err != nil {
		return err
	}
	return writeFile(manifestPath, string(encoded))
}

func (l *lab) writeBlob(mediaType string, content []byte) (oci.Descriptor, error) {
	d := oci.Descriptor{MediaType: mediaType, Digest: digest.FromBytes(content), Size: int64(len(content))}
	return d, writeFile(l.cached("blobs", "sha256", d.Digest.Encoded()), string(content))
}
