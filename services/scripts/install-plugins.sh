# Copies the CNI plugins to the host, except those that someone else put there.
# Arguments: the list of Slipway's; in one word, the paths that the pod network will install later; then the paths to copy.
list=$1 later=$2; shift 2; touch "$list"
for path in $later; do
	[ -e "/host$path" ] || grep -qxF "$path" "$list" || echo "$path" >>"$list"
done
for path; do
	if [ ! -e "/host$path" ] || grep -qxF "$path" "$list"; then
		grep -qxF "$path" "$list" || echo "$path" >>"$list"
		cp "$path" "/host$path.slipway-new"
		$flush "/host$path.slipway-new" "$list"
		mv "/host$path.slipway-new" "/host$path"
	fi
done
