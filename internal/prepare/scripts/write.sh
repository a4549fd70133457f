# Replaces a file of settings, or deletes the file if it would have no lines.
# Arguments: PATH LINE...
path=$1
shift
if [ $# -eq 0 ]; then
	rm -f "$path"
	exit 0
fi
mkdir -p "${path%/*}"
printf '%s\n' "$@" >"$path.new"
sync "$path.new"
mv "$path.new" "$path"
! command -v restorecon >/dev/null || restorecon "$path"
