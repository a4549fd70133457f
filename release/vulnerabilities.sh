#!/bin/sh
# Checks Slipway's own code, and then the images of the version table, against Go's database of vulnerabilities.
# VULNDB names a copy of that database, as in VULNDB=file:///srv/vulndb.
set -eu
cd "$(dirname "$0")/.."
# The standard library that counts is the one that a release is built with.
GOTOOLCHAIN=$(cat release/go-version)
export GOTOOLCHAIN CGO_ENABLED=0
tools=${XDG_CACHE_HOME:-$HOME/.cache}/slipway/govulncheck-1.10.0-$GOTOOLCHAIN
[ -x "$tools/govulncheck" ] || GOBIN=$tools go install golang.org/x/vuln/cmd/govulncheck@v1.10.0
go run ./release/upstream vulnerabilities "$tools/govulncheck" -db "${VULNDB:-https://vuln.go.dev}"
