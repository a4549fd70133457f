# Puts restored data in place, keeps the old data beside it, and lets the member run. Argument: the folder of the
# restore.
cd "$DATA"; [ -d "$1/data/member" ]
[ ! -e member ] || mv member "member.before-$(date -u +%Y%m%dT%H%M%SZ)"
mv "$1/data/member" member; echo "$CLUSTER_ID" >cluster-id; rm -r "$1"; $flush . cluster-id; rm -f "$TOOLS/first-start" "$TOOLS/hold"
