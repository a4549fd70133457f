# Runs a hosted member of etcd, the arguments being its command. One with no data of this cluster's
# waits until a run says how it joins: a member that has forgotten its votes must not cast more.
busybox=$TOOLS/busybox
trap 'kill $etcd 2>/dev/null; wait; exit' TERM
has_data() { [ -d "$DATA/member/wal" ] && read -r id <"$DATA/cluster-id" && [ "$id" = "$CLUSTER_ID" ]; }
while :; do
	if [ -e "$TOOLS/hold" ] || { ! has_data && [ ! -s "$TOOLS/first-start" ]; }; then
		$busybox usleep 200000
		continue
	fi
	export ETCD_INITIAL_CLUSTER_STATE=existing ETCD_INITIAL_CLUSTER=
	has_data || read -r ETCD_INITIAL_CLUSTER_STATE ETCD_INITIAL_CLUSTER <"$TOOLS/first-start"
	"$@" &
	etcd=$!
	wait $etcd
	code=$?
	[ -e "$TOOLS/hold" ] || exit $code
done
