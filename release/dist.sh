#!/bin/sh
# Builds a release in dist/: a static binary for each platform, packages for Linux, completions, the man page and checksums.
# PLATFORMS narrows it, as in PLATFORMS=linux/amd64.
set -eu
cd "$(dirname "$0")/.."
export CGO_ENABLED=0
# Debug data is left out anyway, and a lazier collector makes the compiler quicker.
build() { GOGC=400 go build -trimpath -buildvcs=true -gcflags=all=-dwarf=false -ldflags='-s -w' -o "$1" ./cmd/slipway; }

nfpm=${XDG_CACHE_HOME:-$HOME/.cache}/slipway/nfpm-2.45.2
[ -x "$nfpm/nfpm" ] || GOBIN=$nfpm go install github.com/goreleaser/nfpm/v2/cmd/nfpm@v2.45.2

# A commit with no tag sorts below every release.
tag=$(git describe --tags --exact-match --match 'v*' 2>/dev/null) || tag=v0.0.0-$(TZ=UTC git log -1 --format=%cd.g%h --date=format-local:%Y%m%d%H%M%S)
SOURCE_DATE_EPOCH=$(git log -1 --format=%ct)
export VERSION="${tag#v}" SOURCE_DATE_EPOCH

rm -rf dist
mkdir -p dist/work
build dist/work/slipway
for shell in bash zsh fish; do
	dist/work/slipway completion $shell >dist/slipway.$shell
done
dist/work/slipway man | gzip -9n >dist/slipway.1.gz

for platform in ${PLATFORMS:-linux/amd64 linux/arm64 darwin/amd64 darwin/arm64 windows/amd64 windows/arm64}; do
	os=${platform%/*} arch=${platform#*/}
	binary=dist/slipway_$os-$arch
	[ "$os" != windows ] || binary=$binary.exe
	echo "building $binary"
	(export GOOS="$os" GOARCH="$arch" && build "$binary")
	[ "$os" = linux ] || continue
	for format in deb rpm; do
		ARCH=$arch "$nfpm/nfpm" package --config release/nfpm.yaml --packager $format --target dist/
	done
done

rm -r dist/work
cd dist
if command -v sha256sum >/dev/null; then sha256sum slipway*; else shasum -a 256 slipway*; fi >SHA256SUMS
