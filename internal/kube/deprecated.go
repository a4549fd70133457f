package kube

import (
	"context"
	"errors"
	"fmt"
	"path"
	"regexp"
	"strconv"
)

// A DeprecatedAPI is a resource that a client has requested in a version that Kubernetes removes.
type DeprecatedAPI struct {
	// Name is such as batch/v1beta1/cronjobs.
	Name      string
	RemovedIn int // a minor version
}

// DeprecatedAPIsOfEachServer asks every API server, since each knows only its own clients.
// With an error, it still returns what the other servers said.
func DeprecatedAPIsOfEachServer(ctx context.Context, c *Client) ([]DeprecatedAPI, error) {
	var all []DeprecatedAPI
	var errs []error
	for _, server := range c.servers {
		one, err := New(c.transport.TLSClientConfig.Clone(), []Dial{server})
		if err != nil {
			return nil, err
		}
		found, err := RequestedDeprecatedAPIs(ctx, one)
		one.transport.CloseIdleConnections()
		all, errs = append(all, found...), append(errs, err)
	}
	return all, errors.Join(errs...)
}

// RequestedDeprecatedAPIs asks one API server which deprecated APIs it has served since it started.
func RequestedDeprecatedAPIs(ctx context.Context, c *Client) ([]DeprecatedAPI, error) {
	var metrics []byte
	err := c.try(ctx, func(ctx context.Context) (err error) {
		metrics, err = c.typed.Discovery().RESTClient().Get().AbsPath("/metrics").DoRaw(ctx)
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("read the API server's metrics: %w", err)
	}
	// The metric is stable, and its labels are written in the order of their names.
	sample := regexp.MustCompile(`(?m)^apiserver_requested_deprecated_apis\{group="([^"]*)",` +
		`removed_release="1\.(\d{1,3})",resource="([^"]*)",subresource="[^"]*",version="([^"]*)"\} 1$`)
	var found []DeprecatedAPI
	for _, labels := range sample.FindAllStringSubmatch(string(metrics), -1) {
		minor, _ := strconv.Atoi(labels[2]) // it is three digits at most
		found = append(found, DeprecatedAPI{path.Join(labels[1], labels[4], labels[3]), minor})
	}
	return found, nil
}
