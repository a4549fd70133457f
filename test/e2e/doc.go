// Package e2e drives bin/slipway against the lab's real hosts. Its tests need
// root and the build tag "lab"; `make test` runs them.
package e2e
