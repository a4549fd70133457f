# Lets a member with no data run. Arguments: new or existing, and the initial cluster.
if [ -e "$DATA/member" ] && [ "$(cat "$DATA/cluster-id")" != "$CLUSTER_ID" ]; then
	echo "its volume has the data of another cluster: if that cluster is gone, empty the volume" >&2
	exit 1
fi
echo "$CLUSTER_ID" >"$DATA/cluster-id"; $flush "$DATA/cluster-id"
echo "$1 $2" >"$TOOLS/first-start.new"; mv "$TOOLS/first-start.new" "$TOOLS/first-start"; rm -f "$TOOLS/hold"
