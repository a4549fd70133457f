#!/bin/sh
# Runs the unit tests with the race detector, which needs cgo and so a C compiler. The product itself has no cgo.
set -eu
cd "$(dirname "$0")/.."
if ! command -v "$(go env CC)" >/dev/null && command -v apt-get >/dev/null; then
	apt-get update && apt-get install -y --no-install-recommends gcc libc6-dev
fi
# The tests start many programs, and each would otherwise wait a second as it exits.
export GORACE=atexit_sleep_ms=0
CGO_ENABLED=1 GOGC=400 go test -vet=off -race -short -timeout 30m ./...
