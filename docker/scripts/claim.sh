# Copies someone else's files aside, and lists them as Slipway's. Arguments: the ledger, the folder of copies, then
# the paths.
ledger=$1 kept=$2; shift 2
mkdir -p "${ledger%/*}"; touch "$ledger"
mkdir -p "$kept"; chmod 700 "$kept"
for path; do
	[ -e "$path" ] && ! grep -qxF "$path" "$ledger" || continue
	mkdir -p "$kept${path%/*}"
	cp -a "$path" "$kept$path"
	$flush "$kept${path%/*}" "$kept$path"
	echo "$path" >>"$ledger"
done
$flush "$ledger"
