# Moves staged files into place. Arguments: STAGE LEDGER KEEP-SUFFIX, then PATH MODE OWNER for each file.
stage=$HELPER$1 ledger=$2 keep=$3
shift 3
trap 'rm -rf "$stage"' EXIT
umask 022
mkdir -p "${ledger%/*}"
touch "$ledger"
n=0
paths=
while [ $# -gt 0 ]; do
	path=$1 new=$1.slipway-new
	if ! grep -qxF "$path" "$ledger"; then
		[ ! -e "$path" ] || { echo "$path is there already, and is not Slipway's: move it away"; exit 1; }
		echo "$path" >>"$ledger"
	fi
	mkdir -p "${path%/*}"
	rm -f "$new"
	(umask 077 && cat "$stage/$n" >"$new")
	chown "$3" "$new"
	chmod "$2" "$new"
	sync "$new" "$ledger"
	# A copy left by a run that was cut off is the last one known to work, so it stays.
	if [ -n "$keep" ] && [ -e "$path" ] && [ ! -e "$path$keep" ]; then
		ln "$path" "$path$keep"
	fi
	paths="$paths$path
"
	n=$((n + 1))
	shift 3
done

# The renames come together, since a certificate is of no use with its old key.
printf %s "$paths" | while IFS= read -r path; do mv "$path.slipway-new" "$path"; done
printf %s "$paths" | while IFS= read -r path; do
	[ -n "$keep" ] || rm -f "$path".slipway-*
	sync "${path%/*}"
done
