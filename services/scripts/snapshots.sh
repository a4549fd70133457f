# Takes a snapshot of this host's etcd member whenever one is due, uploads it, and prunes old ones.
# Its settings are in the environment. Its clock is a file, which a new container goes on from.
set -u
umask 077
work=$SNAPSHOTS/.scheduled

# older_than_kept reads names, and prints ours that are beyond the retention. The one taken last is never among them.
older_than_kept() {
	last=$(cat "$SETTINGS/last" 2>/dev/null || true)
	awk -v end="$SUFFIX.zip" 'substr($0, length - length(end) + 1) == end' | sort -r |
		awk -v last="$last" -v keep="$KEEP" '{ name[NR] = $0 } $0 == last { keep-- }
			END { for (i = 1; i <= NR; i++) if (name[i] != last && keep-- <= 0) print name[i] }'
}

prune() { ls "$SNAPSHOTS" | older_than_kept | while IFS= read -r old; do rm "$SNAPSHOTS/$old"; done; }

# check_agreement fails unless most of the members that answer have the same data as this one.
check_agreement() {
	revision=$("$TOOL" endpoint status -w json | sed 's/.*"revision":\([0-9]*\).*/\1/')
	own=$("$TOOL" endpoint hashkv --rev "$revision" | awk -F ', ' '{ print $2 }')
	"$TOOL" endpoint hashkv --cluster --rev "$revision" 2>/dev/null |
		awk -F ', ' -v own="$own" '$2 == own { same++ } END { exit (NR > 1 && 2 * same <= NR) }' ||
		{ echo "the data of this member differs from that of the others"; exit 1; }
}

take() {
	trap 'rm -rf "$work"' EXIT
	name=$(date -u +"$STAMP")$SUFFIX
	db=$work/in/backup/$name state=$work/in/etc/kubernetes/$name.slipstate
	rm -rf "$work"
	# A lower retention must be able to free a full disk.
	prune
	mkdir -p "${db%/*}" "${state%/*}"
	# A member that is cut off would give old data.
	"$TOOL" get health >/dev/null
	# A full one still has good data, but a corrupt one must not push out the good snapshots.
	if "$TOOL" alarm list | grep CORRUPT; then exit 1; fi
	check_agreement
	# etcd may be on this disk, and stops when it is full.
	size=$("$TOOL" endpoint status -w json | sed 's/.*"dbSize":\([0-9]*\).*/\1/')
	set -- $(stat -f -c '%a %b %S' "$SNAPSHOTS")
	spare=$(($2 * $3 / 10 < 268435456 ? $2 * $3 / 10 : 268435456))
	if [ $(($1 * $3)) -lt $((2 * size + spare)) ]; then
		echo "no space left in $SNAPSHOTS for a snapshot of $size bytes"
		exit 1
	fi

	cp "$SETTINGS/state" "$state"
	"$TOOL" --command-timeout="${TIMEOUT}s" snapshot save "$db"
	# If keys changed meanwhile, this state may not read this data. The clock stands, so another is taken at once.
	cmp -s "$SETTINGS/state" "$state" || exit 0
	if [ "$(head -c $(($(stat -c %s "$db") - 32)) "$db" | sha256sum)" != "$(tail -c 32 "$db" | od -An -v -tx1 | tr -d ' \n')  -" ]; then
		echo "etcd's data does not match its hash"
		exit 1
	fi
	timeout "$TIMEOUT" rclone -q archive create --format zip "$work/in" "$work/out.zip"
	if [ "$(timeout "$TIMEOUT" rclone -q cat ":archive:$work/out.zip/backup" | sha256sum)" != "$(sha256sum <"$db")" ]; then
		echo "the zip file does not hold etcd's data"
		exit 1
	fi
	$flush "$work/out.zip"
	mv "$work/out.zip" "$SNAPSHOTS/$name.zip"
	$flush "$SNAPSHOTS"
	echo "$name.zip" >"$SETTINGS/last"
	touch "$SETTINGS/clock"
	prune
	echo "took $name"
}

# sendable lists our snapshots. With ONLY_SEALED it leaves out those from before age_recipients was set, whose keys are in the clear.
sendable() {
	for file in "$SNAPSHOTS"/*"$SUFFIX.zip"; do
		[ -e "$file" ] || continue
		if [ -z "${ONLY_SEALED:-}" ] || rclone -q cat ":archive:$file/etc/kubernetes" | grep -q '^-----BEGIN AGE ENCRYPTED FILE'; then
			echo "${file##*/}"
		fi
	done
}

# upload also sends those that an earlier try did not. With none to send, it still tries the credentials.
upload() {
	if [ -n "${ACCESS_KEY_FILE:-}" ]; then
		export RCLONE_S3_ACCESS_KEY_ID="$(cat "$ACCESS_KEY_FILE")" RCLONE_S3_SECRET_ACCESS_KEY="$(cat "$SECRET_KEY_FILE")"
	fi
	s3() { timeout "$TIMEOUT" rclone -q --retries 1 --low-level-retries 3 "$@"; }
	sendable >/tmp/sendable
	[ ! -s /tmp/sendable ] || s3 copy --size-only --files-from-raw /tmp/sendable "$SNAPSHOTS" "$REMOTE"
	listed=$(s3 lsf --files-only "$REMOTE")
	echo "$listed" | older_than_kept | while IFS= read -r old; do s3 deletefile "$REMOTE/$old"; done
}

if [ $# -gt 0 ]; then
	set -e
	"$1"
	exit
fi

# attempt runs one of the above in the background, so that a signal is answered at once.
attempt() {
	/bin/sh "$0" "$1" >/tmp/log 2>&1 &
	if wait $!; then
		grep '^took ' /tmp/log
		return 0
	fi
	failure="$2 failed at $(date -u +%Y-%m-%dT%H:%M:%SZ): $(tail -n 1 /tmp/log | cut -c 1-600)"
	cat /tmp/log
	return 1
}

seconds_left() { echo $(($(stat -c %Y "$SETTINGS/clock") + INTERVAL - $(date +%s))); }

trap 'exit 0' TERM
[ -e "$SETTINGS/clock" ] || touch "$SETTINGS/clock"
while :; do
	failure=
	left=$(seconds_left)
	# More than an interval means that the host's clock was set back.
	[ "$left" -gt 0 ] && [ "$left" -le "$INTERVAL" ] || attempt take "a scheduled snapshot"
	[ -z "${REMOTE:-}" ] || [ -n "$failure" ] || attempt upload "the upload of snapshots to S3"
	left=$(seconds_left)
	if [ -z "$failure" ]; then
		rm -f "$SETTINGS/failure"
	else
		# On a full disk the file may stay empty, which still shows.
		echo "$failure" >"$SETTINGS/failure"
		left=$((INTERVAL < 60 ? INTERVAL : 60))
	fi
	sleep $((left > 0 ? left : 1)) &
	wait $!
done
