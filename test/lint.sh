#!/bin/sh
# Runs the pinned golangci-lint over both Go modules, installing it first if need be.
set -eu
version=2.12.2
dir=${XDG_CACHE_HOME:-$HOME/.cache}/slipway/golangci-lint-$version
if [ ! -x "$dir/bin/golangci-lint" ]; then
	echo "installing golangci-lint $version in $dir"
	rm -rf "$dir"
	if command -v micromamba >/dev/null; then
		micromamba create -q -y --no-deps -p "$dir" --override-channels -c conda-forge "golangci-lint=$version"
	else
		GOBIN=$dir/bin go install "github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v$version"
	fi
fi
"$dir/bin/golangci-lint" run --build-tags lab,vm,latest,bench,release
cd test/lab/programs
"$dir/bin/golangci-lint" run
