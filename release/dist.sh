#!/bin/sh
# Builds a release in dist/: a static binary and an SBOM for each platform, packages for Linux, completions, the man page,
# the third-party licences and checksums. One commit always gives the same files.
# PLATFORMS narrows it, as in PLATFORMS=linux/amd64.
set -eu
cd "$(dirname "$0")/.."
# Nothing of this machine's Go settings may reach the binaries, and neither may its version of Go.
GOTOOLCHAIN=$(cat release/go-version)
export GOTOOLCHAIN CGO_ENABLED=0 GOFLAGS=-mod=readonly GOAMD64=v1 GOARM64=v8.0 GOWORK=off GOFIPS140=off LC_ALL=C TZ=UTC
unset GOOS GOARCH
[ -z "$(go env GOEXPERIMENT)" ] || { echo "GOEXPERIMENT would change the binaries: unset it" >&2; exit 1; }
# Debug data is left out anyway, and a lazier collector makes the compiler quicker.
build() { GOGC=400 go build -trimpath -buildvcs=true -gcflags=all=-dwarf=false -ldflags='-s -w' -o "$1" ./cmd/slipway; }

tools=${XDG_CACHE_HOME:-$HOME/.cache}/slipway
nfpm=$tools/nfpm-2.45.2/nfpm sbom=$tools/cyclonedx-gomod-1.10.0/cyclonedx-gomod
[ -x "$nfpm" ] || GOBIN=${nfpm%/*} go install github.com/goreleaser/nfpm/v2/cmd/nfpm@v2.45.2
[ -x "$sbom" ] || GOBIN=${sbom%/*} go install github.com/CycloneDX/cyclonedx-gomod/cmd/cyclonedx-gomod@v1.10.0

# The SBOM's first list of hashes is of the program that has written it, which differs from machine to machine.
without_own_hashes() { awk '/"hashes": \[/ && !seen++ { skip = 1 } !skip { print } /^ *\],$/ { skip = 0 }'; }

# A commit with no tag sorts below every release.
tag=$(git describe --tags --exact-match --match 'v*' 2>/dev/null) ||
	tag=v0.0.0-$(git log -1 --format=%cd.g%h --abbrev=7 --date=format-local:%Y%m%d%H%M%S)
SOURCE_DATE_EPOCH=$(git log -1 --format=%ct)
export VERSION="${tag#v}" SOURCE_DATE_EPOCH

rm -rf dist
mkdir -p dist/work
build dist/work/slipway
for shell in bash zsh fish; do
	dist/work/slipway completion $shell >dist/slipway.$shell
done
dist/work/slipway man | gzip -9n >dist/slipway.1.gz

binaries=
for platform in ${PLATFORMS:-linux/amd64 linux/arm64 darwin/amd64 darwin/arm64 windows/amd64 windows/arm64}; do
	os=${platform%/*} arch=${platform#*/}
	binary=dist/slipway_$os-$arch
	[ "$os" != windows ] || binary=$binary.exe
	binaries="$binaries $binary"
	echo "building $binary"
	(export GOOS="$os" GOARCH="$arch" && build "$binary")
	"$sbom" bin -json -std -noserial -notimestamp -version "$tag" -output dist/work/sbom "$binary"
	without_own_hashes <dist/work/sbom >"dist/slipway_$os-$arch.cdx.json"
done
rm -r dist/work
# shellcheck disable=SC2086 # the names have no space
release/licences.sh $binaries >dist/THIRD-PARTY-LICENSES.txt

for arch in amd64 arm64; do
	[ -e dist/slipway_linux-$arch ] || continue
	for format in deb rpm; do
		ARCH=$arch "$nfpm" package --config release/nfpm.yaml --packager $format --target dist/
	done
done

cd dist
set -- slipway* THIRD-PARTY-LICENSES.txt
if command -v sha256sum >/dev/null; then sha256sum "$@"; else shasum -a 256 "$@"; fi >SHA256SUMS
