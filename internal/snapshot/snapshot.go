// Package snapshot owns the snapshot file: a zip, laid out as RKE's, of etcd's data and the state that reads it.
package snapshot

import (
	"archive/zip"
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"hash"
	"io"
	"os"
	"path"
	"regexp"
	"strings"
	"time"

	"github.com/slipway-k8s/slipway/services"
)

// Dir is where each etcd host keeps the snapshots.
const Dir = services.SnapshotDir

// Name reads NAME, NAME.zip or a path in [Dir].
func Name(text string) (string, error) {
	name := strings.TrimSuffix(strings.TrimPrefix(text, Dir+"/"), ".zip")
	if !regexp.MustCompile(`^\w[\w.:+-]{0,200}$`).MatchString(name) {
		return "", fmt.Errorf("%q is not the name of a snapshot in %s: use letters, digits and . _ - : +", text, Dir)
	}
	return name, nil
}

// Path is where a snapshot is stored on the hosts.
func Path(name string) string { return path.Join(Dir, name+".zip") }

// A File is a snapshot in a private temporary file on the workstation.
type File struct{ *os.File }

// NewFile creates an empty File.
func NewFile() (File, error) {
	f, err := os.CreateTemp("", "slipway-snapshot-")
	if err != nil {
		return File{}, fmt.Errorf("make room for the snapshot: %w", err)
	}
	// The file holds every key.
	// Where the system allows it, unlink it now, so that a killed process leaves nothing behind.
	_ = os.Remove(f.Name())
	return File{f}, nil
}

// Discard deletes the file.
func (f File) Discard() { _, _ = f.Close(), os.Remove(f.Name()) }

// Reader reads the file from its start, whatever other readers do.
func (f File) Reader() *io.SectionReader {
	var size int64
	if info, err := f.Stat(); err == nil {
		size = info.Size()
	}
	return io.NewSectionReader(f, 0, size)
}

// Pack fills the file with a stored state, and with what save writes.
func (f File) Pack(name, state string, save func(io.Writer) error) error {
	archive := zip.NewWriter(f)
	entry, err := archive.CreateHeader(&zip.FileHeader{
		Name: "/backup/" + name, Method: zip.Deflate, Modified: time.Now(),
	})
	if err == nil {
		err = save(entry)
	}
	if err == nil {
		entry, err = archive.Create("/etc/kubernetes/" + name + ".slipstate")
	}
	if err == nil {
		_, err = io.WriteString(entry, state)
	}
	return errors.Join(err, archive.Close())
}

func (f File) open(prefix, suffix string) (content io.ReadCloser, size int64, err error) {
	whole := f.Reader()
	archive, err := zip.NewReader(whole, whole.Size())
	if err != nil && !errors.Is(err, zip.ErrInsecurePath) {
		return nil, 0, fmt.Errorf("it is cut short, or is not a zip file: %w", err)
	}
	for _, entry := range archive.File {
		// In snapshots that the hosts pack, names have no leading slash, and folders have entries.
		name := path.Join("/", entry.Name)
		if strings.HasPrefix(name, prefix) && strings.HasSuffix(name, suffix) && !entry.FileInfo().IsDir() {
			content, err = entry.Open()
			return content, entry.FileInfo().Size(), err
		}
	}
	return nil, 0, fmt.Errorf("it has no %s*%s, so neither Slipway nor RKE made it", prefix, suffix)
}

// Taken is when the snapshot was made. It is zero if the file does not say.
func (f File) Taken() time.Time {
	whole := f.Reader()
	archive, _ := zip.NewReader(whole, whole.Size()) // Verify reports what is wrong with it
	if archive == nil {
		return time.Time{}
	}
	for _, entry := range archive.File {
		const noDate = 1980 // a zip file's dates begin there
		if strings.HasPrefix(path.Join("/", entry.Name), "/backup/") && entry.Modified.Year() > noDate {
			return entry.Modified
		}
	}
	return time.Time{}
}

// Data opens etcd's data.
func (f File) Data() (content io.ReadCloser, size int64, err error) { return f.open("/backup/", "") }

// maxStateBytes is several times the state of 5,000 hosts with the largest keys.
const maxStateBytes = 256 << 20

// ErrNoState means that a snapshot has good data, but no state.
// RKE made such snapshots when it could not read its state.
var ErrNoState = errors.New("it has etcd's data, but no state with the keys")

// Verify reads all of the snapshot, checks etcd's own hash, and returns the state in it, as it is stored.
func (f File) Verify() ([]byte, error) {
	data, _, err := f.Data()
	if err != nil {
		return nil, err
	}
	defer data.Close()
	sum := &trailer{hash: sha256.New()}
	if _, err := io.Copy(sum, data); err != nil {
		return nil, fmt.Errorf("it is damaged: %w", err)
	}
	if !bytes.Equal(sum.hash.Sum(nil), sum.last) {
		return nil, errors.New("it is damaged: etcd's data does not match its hash")
	}
	stored, size, err := f.open("/etc/kubernetes/", ".slipstate")
	if err != nil {
		stored, size, err = f.open("/etc/kubernetes/", ".rkestate")
	}
	if err != nil {
		return nil, ErrNoState
	}
	defer stored.Close()
	// The zip reader gives no more than the size that the entry states.
	if size < 0 || size > maxStateBytes {
		return nil, fmt.Errorf("its state unpacks to over %d MiB, so neither Slipway nor RKE made it",
			maxStateBytes>>20)
	}
	encoded, err := io.ReadAll(stored)
	if err != nil {
		return nil, fmt.Errorf("it is damaged: %w", err)
	}
	return encoded, nil
}

// A trailer hashes everything that is written to it except the last bytes, which should be that hash.
type trailer struct {
	hash hash.Hash
	last []byte
}

func (t *trailer) Write(p []byte) (int, error) {
	t.last = append(t.last, p...)
	body := max(0, len(t.last)-sha256.Size)
	t.hash.Write(t.last[:body])
	t.last = t.last[:copy(t.last, t.last[body:])]
	return len(p), nil
}
