# Raises kernel settings. A value that is higher already stays.
# Arguments: pairs of a setting's file and its lowest value.
while [ $# -gt 0 ]; do
	[ "$(cat "$1")" -ge "$2" ] || echo "$2" >"$1"
	shift 2
done
