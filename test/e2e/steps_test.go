//go:build lab

package e2e

import (
	"testing"
)

// long leaves a test to `make test-long`. `make test` runs with -short, and has one scenario of each feature.
func long(t *testing.T) {
	t.Helper()
	if testing.Short() {
		t.Skip("only in make test-long")
	}
}

// steps runs subtests that share a cluster and build on each other, up to the first that fails.
type steps struct{ t *testing.T }

func (s steps) do(name string, step func(t *testing.T)) {
	if !s.t.Run(name, step) {
		s.t.FailNow()
	}
}

// long is do, for a step that only `make test-long` runs. No step of `make test` may depend on it.
func (s steps) long(name string, step func(t *testing.T)) {
	s.do(name, func(t *testing.T) {
		long(t)
		step(t)
	})
}
