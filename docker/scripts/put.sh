# Moves staged files into place.
# Arguments: STAGE LEDGER KEEP-SUFFIX FOREIGN-PATHS ORIGINAL-SUFFIX, then PATH MODE OWNER for each file.
# A new host gets dozens, so whatever can be done for all of them at once is.
stage=$HELPER$1 ledger=$2 keep=$3 foreign=$4 original=$5
shift 5
trap 'rm -rf "$stage"' EXIT
umask 022
mkdir -p "${ledger%/*}"
touch "$ledger"
line='
'
ours=$line$(cat "$ledger")$line$foreign$line

keep_original() {
	case $line$foreign$line in *"$line$1$line"*) ;; *) return 0 ;; esac
	[ ! -e "$1" ] || [ -e "$1$original" ] || ln "$1" "$1$original"
}

# The ledger is on the disk before any file that it lists.
list() {
	while [ $# -gt 0 ]; do
		case $ours in *"$line$1$line"*) ;; *)
			[ ! -e "$1" ] || { echo "$1 is there already, and is not Slipway's: move it away"; exit 1; }
			echo "$1" >>"$ledger"
			;;
		esac
		shift 3
	done
	$flush "$ledger"
}
list "$@"

# The name is hidden, since a kubelet takes every other file in its folder for a static pod.
staged_name() { new=${1%/*}/.${1##*/}.slipway-new; }

# This also leaves the paths alone as the arguments.
n=0 count=$(($# / 3))
while [ $n -lt $count ]; do
	path=$1
	[ -d "${path%/*}" ] || mkdir -p "${path%/*}"
	staged_name "$path"
	[ ! -e "$new" ] || rm "$new"
	install -m "$2" -o "${3%:*}" -g "${3#*:}" "$stage/$n" "$new"
	keep_original "$path"
	# A copy left by a run that was cut off is the last one known to work, so it stays.
	if [ -n "$keep" ] && [ -e "$path" ] && [ ! -e "$path$keep" ]; then
		ln "$path" "$path$keep"
	fi
	n=$((n + 1))
	shift 3
	set -- "$@" "$path"
done
for path; do staged_name "$path"; printf '%s\0' "$new"; done | xargs -0 $flush

# The renames come together, since a certificate is of no use with its old key.
for path; do staged_name "$path"; mv "$new" "$path"; done
[ -n "$keep" ] || for path; do printf '%s\0' "$path".slipway-*; done | xargs -0 rm -f
for path; do printf '%s\0' "${path%/*}"; done | sort -zu | xargs -0 $flush
