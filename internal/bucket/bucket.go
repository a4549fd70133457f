// Package bucket keeps files in a folder of an S3 bucket.
package bucket

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"
	"golang.org/x/net/http/httpproxy"

	"github.com/slipway-k8s/slipway/config"
)

const requestTimeout, transferTimeout = 30 * time.Second, time.Hour

// A Dial opens a TCP connection from a host.
type Dial func(ctx context.Context, address string) (net.Conn, error)

// A Bucket is a folder in an S3 bucket.
type Bucket struct {
	settings config.S3
	client   *minio.Client
}

// New does not connect yet. The client reaches S3 from the host, as the scheduled snapshots do. If that fails or host
// is nil, it connects from the workstation. If the settings have no keys, it uses the AWS variables, or else the host's
// instance credentials.
func New(settings config.S3, env []string, host Dial) (*Bucket, error) {
	if err := settings.Check(); err != nil {
		return nil, err
	}
	variables := map[string]string{}
	for _, variable := range env {
		name, value, _ := strings.Cut(variable, "=")
		variables[strings.ToUpper(name)] = value
	}
	proxies := httpproxy.Config{
		HTTPProxy: variables["HTTP_PROXY"], HTTPSProxy: variables["HTTPS_PROXY"], NoProxy: variables["NO_PROXY"],
	}
	proxy := proxies.ProxyFunc()
	transport := &http.Transport{
		Proxy:           func(r *http.Request) (*url.URL, error) { return proxy(r.URL) },
		TLSClientConfig: &tls.Config{MinVersion: tls.VersionTLS12}, TLSHandshakeTimeout: requestTimeout,
		ResponseHeaderTimeout: 2 * requestTimeout,
		DisableCompression:    true,
		DialContext: func(ctx context.Context, network, address string) (conn net.Conn, err error) {
			if host != nil {
				if conn, err = host(ctx, address); err == nil {
					return conn, nil
				}
			}
			conn, directErr := (&net.Dialer{Timeout: requestTimeout / 3}).DialContext(ctx, network, address)
			if directErr != nil {
				return nil, errors.Join(err, directErr)
			}
			return conn, nil
		},
	}
	if settings.CustomCA != "" {
		transport.TLSClientConfig.RootCAs = x509.NewCertPool()
		transport.TLSClientConfig.RootCAs.AppendCertsFromPEM([]byte(settings.CustomCA))
	}
	endpoint, _ := url.Parse(settings.URL()) // it has been checked
	client, err := minio.New(endpoint.Host, &minio.Options{
		Creds: login(settings, variables, host), Secure: endpoint.Scheme == "https", Region: settings.Region,
		Transport: transport, MaxRetries: 3,
	})
	if err != nil {
		return nil, fmt.Errorf("S3 at %s: %w", endpoint, err)
	}
	return &Bucket{settings, client}, nil
}

func login(settings config.S3, variables map[string]string, host Dial) *credentials.Credentials {
	switch {
	case settings.AccessKey != "":
		return credentials.NewStaticV4(string(settings.AccessKey), string(settings.SecretKey), "")
	case os.Getenv("AWS_ACCESS_KEY_ID") != "":
		return credentials.NewEnvAWS()
	}
	// Only the host is asked, and never through a proxy: the workstation's instance is not the cluster's.
	fromHost := func(ctx context.Context, _, address string) (net.Conn, error) {
		if host == nil {
			return nil, errors.New("there is no access key, and no etcd host to ask for its instance's credentials")
		}
		return host(ctx, address)
	}
	return credentials.New(&credentials.IAM{
		Endpoint: variables["AWS_EC2_METADATA_SERVICE_ENDPOINT"],
		Client:   &http.Client{Timeout: requestTimeout / 3, Transport: &http.Transport{DialContext: fromHost}},
	})
}

// URL names a file of the folder, as s3://BUCKET/KEY.
func (b *Bucket) URL(file string) string {
	return "s3://" + b.settings.Bucket + "/" + b.settings.Key(file)
}

// ErrRefused means that S3 works, but the request was wrong.
var ErrRefused = errors.New("refused")

func (b *Bucket) explain(verb, file string, err error) error {
	if err == nil {
		return nil
	}
	fix := "check the S3 endpoint, its CA, the region and the credentials"
	switch answer := minio.ToErrorResponse(err); {
	case answer.Code == minio.NoSuchKey:
		err, fix = errors.New("there is no such object"), "run `slipway etcd snapshot-list` to see the snapshots"
	case answer.Code == minio.NoSuchBucket:
		err, fix = fmt.Errorf("%w: %w", ErrRefused, err), "check the bucket's name, or create it"
	case answer.StatusCode == http.StatusForbidden || answer.StatusCode == http.StatusUnauthorized:
		err = fmt.Errorf("%w: %w", ErrRefused, err)
		fix = "check the S3 credentials (access key and secret key), and their permissions"
	}
	return fmt.Errorf("%s %s at %s: %w\n%s", verb, b.URL(file), b.settings.URL(), err, fix)
}

// Put writes a new file. It refuses to overwrite a file.
func (b *Bucket) Put(ctx context.Context, file string, content *io.SectionReader) error {
	ctx, cancel := context.WithTimeout(ctx, transferTimeout)
	defer cancel()
	// A failure here is left for the upload to report: these credentials may only be allowed to write.
	_, err := b.client.StatObject(ctx, b.settings.Bucket, b.settings.Key(file), minio.StatObjectOptions{})
	if err == nil {
		return fmt.Errorf("%w: %s already exists: choose another --name", ErrRefused, b.URL(file))
	}
	_, err = b.client.PutObject(ctx, b.settings.Bucket, b.settings.Key(file), content, content.Size(),
		minio.PutObjectOptions{ContentType: "application/zip", SendContentMd5: true, DisableContentSha256: true})
	return b.explain("write", file, err)
}

// Get reads a file.
func (b *Bucket) Get(ctx context.Context, file string, to io.Writer) error {
	ctx, cancel := context.WithTimeout(ctx, transferTimeout)
	defer cancel()
	object, err := b.client.GetObject(ctx, b.settings.Bucket, b.settings.Key(file), minio.GetObjectOptions{})
	if err == nil {
		defer object.Close()
		_, err = io.Copy(to, object)
	}
	return b.explain("read", file, err)
}

// Remove deletes a file.
func (b *Bucket) Remove(ctx context.Context, file string) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	err := b.client.RemoveObject(ctx, b.settings.Bucket, b.settings.Key(file), minio.RemoveObjectOptions{})
	return b.explain("delete", file, err)
}

// A File is an object in the folder.
type File struct {
	Name string
	Time time.Time
	Size int64
}

// List returns the folder's files.
func (b *Bucket) List(ctx context.Context) ([]File, error) {
	ctx, cancel := context.WithTimeout(ctx, 4*requestTimeout)
	defer cancel()
	prefix := strings.TrimPrefix(b.settings.Key("")+"/", "/")
	var files []File
	for object := range b.client.ListObjectsIter(ctx, b.settings.Bucket, minio.ListObjectsOptions{Prefix: prefix}) {
		if object.Err != nil {
			return nil, b.explain("list", "", object.Err)
		}
		files = append(files, File{strings.TrimPrefix(object.Key, prefix), object.LastModified, object.Size})
	}
	return files, b.explain("list", "", ctx.Err())
}
