package bucket

import (
	"context"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/slipway-k8s/slipway/config"
)

// s3StandIn has the bucket "backups", and accepts the access key "good".
type s3StandIn map[string]string

func (objects s3StandIn) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	fail := func(status int, code string) {
		w.WriteHeader(status)
		fmt.Fprintf(w, "<Error><Code>%s</Code></Error>", code)
	}
	key, inBucket := strings.CutPrefix(r.URL.Path, "/backups/")
	content, exists := objects[key]
	switch {
	case !strings.Contains(r.Header.Get("Authorization"), "Credential=good/"):
		fail(http.StatusForbidden, "AccessDenied")
	case !inBucket:
		fail(http.StatusNotFound, "NoSuchBucket")
	case key == "":
		fmt.Fprint(w, "<ListBucketResult>")
		for name, content := range objects {
			if strings.HasPrefix(name, r.URL.Query().Get("prefix")) {
				fmt.Fprintf(w, "<Contents><Key>%s</Key><Size>%d</Size></Contents>", name, len(content))
			}
		}
		fmt.Fprint(w, "</ListBucketResult>")
	case r.Method == http.MethodPut:
		body, err := io.ReadAll(r.Body)
		if err != nil {
			fail(http.StatusBadRequest, "IncompleteBody")
		}
		objects[key] = string(body)
	case !exists:
		fail(http.StatusNotFound, "NoSuchKey")
	case r.Method == http.MethodDelete:
		delete(objects, key)
		w.WriteHeader(http.StatusNoContent)
	default:
		http.ServeContent(w, r, key, time.Now(), strings.NewReader(content))
	}
}

func serve(t *testing.T, objects s3StandIn) config.S3 {
	t.Helper()
	server := httptest.NewTLSServer(objects)
	t.Cleanup(server.Close)
	ca := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
	return config.S3{
		Bucket: "backups", Folder: "prod", Endpoint: server.URL, Region: "r",
		AccessKey: "good", SecretKey: "secret", CustomCA: string(ca),
	}
}

func open(t *testing.T, settings config.S3, host Dial) *Bucket {
	t.Helper()
	b, err := New(settings, nil, host)
	if err != nil {
		t.Fatal(err)
	}
	return b
}

func put(ctx context.Context, b *Bucket, content string) error {
	return b.Put(ctx, "a.zip", io.NewSectionReader(strings.NewReader(content), 0, int64(len(content))))
}

func TestAFileStaysInItsFolderAndIsNeverOverwritten(t *testing.T) {
	b, ctx := open(t, serve(t, s3StandIn{"production/b.zip": "other"}), nil), t.Context()
	if err := put(ctx, b, "first"); err != nil {
		t.Fatal(err)
	}
	if err := put(ctx, b, "second"); !errors.Is(err, ErrRefused) {
		t.Errorf("the second write: %v", err)
	}
	var got strings.Builder
	if err := b.Get(ctx, "a.zip", &got); err != nil || got.String() != "first" {
		t.Errorf("read %q, %v", &got, err)
	}
	if files, err := b.List(ctx); err != nil || !slices.Equal(files, []File{{Name: "a.zip", Size: 5}}) {
		t.Errorf("listed %v, %v", files, err)
	}
	if err := b.Remove(ctx, "a.zip"); err != nil {
		t.Error(err)
	}
	if err := b.Get(ctx, "a.zip", io.Discard); !strings.Contains(fmt.Sprint(err), "no such object") {
		t.Errorf("after the deletion: %v", err)
	}
}

func TestARefusalSaysWhichSettingToCheck(t *testing.T) {
	badKey := serve(t, s3StandIn{})
	badBucket := badKey
	badKey.AccessKey, badBucket.Bucket = "bad", "other"
	for want, settings := range map[string]config.S3{"S3 credentials": badKey, "bucket's name": badBucket} {
		_, err := open(t, settings, nil).List(t.Context())
		if !errors.Is(err, ErrRefused) || !strings.Contains(err.Error(), want) {
			t.Errorf("want %q, got %v", want, err)
		}
	}
}

func TestTheWorkstationConnectsIfTheHostCannot(t *testing.T) {
	asked := make(chan string, 10)
	b := open(t, serve(t, s3StandIn{}), func(_ context.Context, address string) (net.Conn, error) {
		asked <- address
		return nil, errors.New("no route")
	})
	if _, err := b.List(t.Context()); err != nil || len(asked) == 0 {
		t.Errorf("the host was asked %d times: %v", len(asked), err)
	}
}
