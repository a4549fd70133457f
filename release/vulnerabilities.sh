#!/bin/sh
# Checks Slipway's own code, and then the images of the version table, against Go's database of vulnerabilities.
# VULNDB names a copy of that database, as in VULNDB=file:///srv/vulndb.
set -eu
cd "$(dirname "$0")/.."
export CGO_ENABLED=0
tools=${XDG_CACHE_HOME:-$HOME/.cache}/slipway/govulncheck-1.10.0
[ -x "$tools/govulncheck" ] || GOBIN=$tools go install golang.org/x/vuln/cmd/govulncheck@v1.10.0
set -- "$tools/govulncheck" -db "${VULNDB:-https://vuln.go.dev}"

status=0
"$@" ./cmd/slipway || status=1
go run ./release/upstream vulnerabilities "$@" || status=1
exit $status
