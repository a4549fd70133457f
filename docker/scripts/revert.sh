# Puts back the content that files had before a change. Arguments: the suffix of the kept copies, then the paths.
suffix=$1; shift
# A copy can still be a link to the very same file, which mv refuses.
# shellcheck disable=SC3013 # BusyBox has -ef
for path; do [ ! -e "$path$suffix" ] || [ "$path$suffix" -ef "$path" ] || mv "$path$suffix" "$path"; rm -f "$path$suffix"; done
