# shellcheck shell=sh
# Sourced by `make test` and by CI, which so share one build cache.
# Without inlining and debug data, a first compilation is much shorter. Releases and benchmarks have both.
case $(go env GOFLAGS) in
*-gcflags*) ;;
*)
	GOFLAGS="$(go env GOFLAGS) '-gcflags=all=-l -dwarf=false'"
	export GOFLAGS
	;;
esac
