#!/bin/sh
# Runs shellcheck on the scripts, and the pinned golangci-lint on both Go modules. It installs both first if need be.
set -eu
cd "$(dirname "$0")/.."
cache=${XDG_CACHE_HOME:-$HOME/.cache}/slipway

from_conda_forge() {
	micromamba create -q -y --no-deps -p "$1" --override-channels -c conda-forge "$2"
}

PATH=$PATH:$cache/shellcheck/bin
if ! command -v shellcheck >/dev/null; then
	echo "installing shellcheck"
	rm -rf "$cache/shellcheck"
	if command -v micromamba >/dev/null; then
		from_conda_forge "$cache/shellcheck" shellcheck
	else
		apt-get update && apt-get install -y shellcheck
	fi
fi
shellcheck --severity=warning .ci/run release/*.sh test/*.sh
# The scripts for hosts and pods run in BusyBox's shell, which is closest to dash.
# An edit to these two, even a directive, would restart a container in every cluster.
shellcheck --severity=warning --shell=dash --exclude=SC2046,SC2155 services/scripts/snapshots.sh
shellcheck --severity=warning --shell=dash --exclude=SC1007,SC1090 templates/addons/flannel.sh
find docker hosts internal services templates -name '*.sh' ! -name snapshots.sh ! -name flannel.sh \
	-exec shellcheck --severity=warning --shell=dash {} +

version=2.12.2
dir=$cache/golangci-lint-$version
if [ ! -x "$dir/bin/golangci-lint" ]; then
	echo "installing golangci-lint $version in $dir"
	rm -rf "$dir"
	if command -v micromamba >/dev/null; then
		from_conda_forge "$dir" "golangci-lint=$version"
	else
		GOBIN=$dir/bin go install "github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v$version"
	fi
fi
"$dir/bin/golangci-lint" run --build-tags lab,vm,latest,bench,release,conformance
cd test/lab/programs
"$dir/bin/golangci-lint" run
