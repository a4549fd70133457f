# Copies the CNI plugins to the host, except those that someone else put there. Arguments: the list of Slipway's, then
# the paths.
list=$1; shift; touch "$list"
for path; do
	if [ ! -e "/host$path" ] || grep -qxF "$path" "$list"; then
		grep -qxF "$path" "$list" || echo "$path" >>"$list"
		cp "$path" "/host$path.slipway-new"
		$flush "/host$path.slipway-new" "$list"
		mv "/host$path.slipway-new" "/host$path"
	fi
done
