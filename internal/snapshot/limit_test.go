package snapshot

import (
	"archive/zip"
	"crypto/sha256"
	"errors"
	"strings"
	"testing"
)

func TestAHugeStateIsRefusedUnread(t *testing.T) {
	file, err := NewFile()
	if err != nil {
		t.Fatal(err)
	}
	defer file.Discard()
	archive, sum := zip.NewWriter(file), sha256.Sum256(nil)
	data, err := archive.Create("/backup/a")
	if err == nil {
		_, err = data.Write(sum[:])
	}
	_, stateErr := archive.CreateRaw(&zip.FileHeader{
		Name: "/etc/kubernetes/a.slipstate", Method: zip.Deflate, UncompressedSize64: 3 << 30,
	})
	if err := errors.Join(err, stateErr, archive.Close()); err != nil {
		t.Fatal(err)
	}
	if _, err := file.Verify(); err == nil || !strings.Contains(err.Error(), "over 256 MiB") {
		t.Errorf("got %v", err)
	}
}
