# Starts a command as root on this host, and returns. The command outlives the connection, the helper and Docker.
# Arguments: FOLDER JOB-SCRIPT, then the command's words.
dir=$1 job=$2
shift 2
umask 077
mkdir -p "$dir"
find "${dir%/*}" -mindepth 1 -maxdepth 1 -mtime +30 -exec rm -rf {} +
rm -f "$dir/pid" "$dir/exit" "$dir/output"
printf '%s' "$job" >"$dir/job.sh"
# In files, the words reach the command as they are. systemd would expand a $ in them.
number=1000000
for word; do
	printf '%s' "$word" >"$dir/word.$((number += 1))"
done
cat /proc/sys/kernel/random/boot_id >"$dir/started"

if [ -d /run/systemd/system ]; then
	# needrestart must not restart the unit in the middle of an upgrade.
	systemd-run --quiet --collect --description="slipway maintain" \
		--property=KillMode=process --property=RefuseManualStop=yes /bin/sh "$dir/job.sh" "$dir"
else
	(
		# Docker kills all that is in the helper's cgroups when it stops.
		if [ -e /sys/fs/cgroup/cgroup.procs ]; then
			echo 0 >"/sys/fs/cgroup$(sed -n 's/^0:://p' /proc/1/cgroup)/cgroup.procs"
		else
			for procs in /sys/fs/cgroup/*/cgroup.procs; do echo 0 >"$procs"; done
		fi
		exec setsid nsenter -t 1 -u -i -- env -i /bin/sh "$dir/job.sh" "$dir"
	) </dev/null >"$dir/output" 2>&1 &
fi

tries=300
until [ -s "$dir/pid" ]; do
	[ $((tries -= 1)) -gt 0 ] || { cat "$dir/output" >&2; exit 1; }
	sleep 0.1
done
