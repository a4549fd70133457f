# Deletes files, and takes them out of the ledger. Arguments: the ledger, then the paths.
ledger=$1; shift
for path; do
	rm -f "$path" "$path".slipway-* "${path%/*}/.${path##*/}.slipway-new"
	grep -vxF "$path" "$ledger" >"$ledger.new" || [ $? = 1 ] # 1 says that no line is left
	$flush "$ledger.new"
	mv "$ledger.new" "$ledger"
done
