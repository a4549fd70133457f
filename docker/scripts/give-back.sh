# Puts claimed files back from their copies. Arguments: the folder of copies, then the paths, or none for all.
kept=$1; shift
[ -d "$kept" ] || exit 0
paths=$(if [ $# -gt 0 ]; then printf '%s\n' "$@"; else cd "$kept"; find . ! -type d | cut -c 2-; fi)
each() { printf '%s\n' "$paths" | while IFS= read -r path; do [ -z "$path" ] || [ ! -e "$kept$path" ] || "$1"; done; }
stage() { mkdir -p "${path%/*}"; rm -f "$path".slipway-*; cp -a "$kept$path" "$path.slipway-new"; $flush "$path.slipway-new"; }
swap() { mv "$path.slipway-new" "$path"; }
settle() { $flush "${path%/*}"; }
each stage; each swap; each settle
