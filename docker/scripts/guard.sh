# Replaces a container, and puts the old one back unless the workstation says in time to keep the new one.
# Arguments: FOLDER GUARD SECONDS NAME PREVIOUS-NAME NEXT-NAME OLD-ID DIALER KEEP-SUFFIX, then the files' paths.
# The links "new" and "verdict" in the folder are each made once, by whoever comes first.
guard=$2 seconds=$3 name=$4 previous=$5 next=$6 old=$7 dialer=$8
cd "$1" || exit
shift 8

wait_for() {
	left=$seconds
	until [ -L verdict ] || [ "$left" = 0 ] || "$@"; do
		left=$((left - 1))
		sleep 1
	done
}
has_exited() { [ "$(docker inspect -f '{{.State.Running}} {{.RestartCount}}' "$new")" != 'true 0' ]; }
connect_anew() { [ "$name" = "$dialer" ] || docker restart "$dialer"; }

swap() {
	docker rename "$old" "$previous" 2>/dev/null
	docker update --restart=no "$old" && docker stop "$old" &&
		docker rename "$new" "$name" && docker update --restart=always "$new" && docker start "$new" &&
		connect_anew && touch swapped
}

undo() {
	if [ -n "$new" ]; then
		docker logs --tail 1000 "$new" >new-log 2>&1 && cat new-log >>log
		docker rm -f -v "$new" 2>/dev/null || true
	fi
	docker rm -f -v "$next" 2>/dev/null || true
	revert "$@"
	# Even with no swap, a reboot may have started the old container with the new files.
	docker rename "$old" "$name" 2>/dev/null || true
	docker update --restart=always "$old"
	docker restart "$old"
	connect_anew
}

# After a power cut, only the verdict is left to do.
if [ ! -e began ]; then
	touch began
	wait_for test -L new
	if [ ! -L verdict ] && new=$(readlink new); then
		$flush .
		if swap 2>log; then wait_for has_exited; fi
	fi
fi

if [ ! -e 'done' ]; then
	ln -s undo verdict 2>/dev/null || [ -L verdict ]
	$flush .
	new=$(readlink new || true)
	if [ "$(readlink verdict)" = keep ]; then
		commit "$@"
		docker rm -f -v "$old" 2>/dev/null || true
	else
		undo "$@"
	fi
	touch 'done'
fi
docker rm -f "$guard"
