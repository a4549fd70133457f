package cluster

import (
	"context"
	"errors"

	"github.com/slipway-k8s/slipway/config"
	"github.com/slipway-k8s/slipway/internal/sources"
	"github.com/slipway-k8s/slipway/internal/staticpod"
)

// Validate checks what reading cluster.yml does not: the manifests, charts and files on the workstation, and that
// no key would reach a bucket unencrypted. It contacts no host. Mistakes come back together in a
// [config.InvalidError].
func Validate(ctx context.Context, c *config.Config) error {
	all := &config.InvalidError{File: c.Origin()}
	for _, err := range []error{c.CheckBucket(), c.CheckSources(), staticpod.Check(c), sources.CheckLocal(ctx, c)} {
		if invalid, ok := errors.AsType[*config.InvalidError](err); ok {
			all.Problems = append(all.Problems, invalid.Problems...)
		}
	}
	if all.Problems == nil {
		return nil
	}
	return all
}
