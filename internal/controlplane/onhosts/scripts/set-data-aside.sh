# Keeps an etcd member's data under another name, and puts any restored data in its place.
data=$1 wal=$2 restored=$3
aside=$data/member.before-$(date -u +%Y%m%dT%H%M%SZ)-$$
[ ! -e "$data/member" ] || mv "$data/member" "$aside"
for file in ${wal:+"$wal"/*.wal "$wal"/*.tmp}; do
	[ ! -e "$file" ] || { mkdir -p "$aside/wal"; mv "$file" "$aside/wal/"; }
done
[ -n "$restored" ] || exit 0
[ -z "$wal" ] || { mkdir -p "$wal"; mv "$restored"/member/wal/*.wal "$wal/"; rm -r "$restored/member/wal"; }
chown -R "$(stat -L -c %u:%g "$data")" "$restored" ${wal:+"$wal"}
mv "$restored/member" "$data/member"
rm -r "${restored%/*}"
$flush "$data"
