# Keeps a member's data as member.left, unless it is another cluster's.
cd "$DATA"; rm -f "$TOOLS/first-start"
[ ! -e member ] || [ "$(cat cluster-id)" != "$CLUSTER_ID" ] || { rm -rf member.left; mv member member.left; }
