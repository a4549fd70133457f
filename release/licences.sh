#!/bin/sh
# Prints the licences and notices of Go, and of every module that is linked into the given binaries.
set -eu
export LC_ALL=C

# A module may have further licences beside the code that it has taken from elsewhere.
print_licences() {
	files=$(cd "$2" && find . -name testdata -prune -o -type f ! -name '*.go' \
		\( -iname 'licen[cs]e*' -o -iname 'copying*' -o -iname 'notice*' -o -iname 'patents*' \) -print | sort)
	[ -n "$files" ] || { echo "$1 has no licence file" >&2; exit 1; }
	printf '%s\n' "$files" | while read -r file; do
		printf '\n======== %s: %s ========\n\n' "$1" "${file#./}"
		cat "$2/$file"
	done
}

echo "Slipway includes the following software."
printf '\n======== Go: LICENSE ========\n\n'
# Some packages of Go move its licence elsewhere. Each of Go's own modules has the same file.
cat "$(go list -m -f '{{.Dir}}' golang.org/x/sys)/LICENSE"
modules=$(go version -m "$@" | awk '$1 == "dep" { print $2 }' | sort -u)
# shellcheck disable=SC2086 # a module's path has no space
folders=$(go list -m -f '{{.Path}}@{{.Version}} {{.Dir}}' $modules)
printf '%s\n' "$folders" | while read -r module folder; do
	print_licences "$module" "$folder"
done
