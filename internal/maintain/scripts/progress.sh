# Prints how far a maintenance has come on this host, one fact a line. It changes nothing.
# Arguments: FOLDER, whose name is the maintenance's id.
dir=$1
boot=$(cat /proc/sys/kernel/random/boot_id)
echo "boot $boot"

runs() { [ "$(cat "$1/started" 2>/dev/null)" = "$boot" ] && grep -qsF "$1/job.sh" "/proc/$(cat "$1/pid" 2>/dev/null)/cmdline"; }

for other in "${dir%/*}"/*; do
	[ "$other" = "$dir" ] || ! runs "$other" || echo "other $other"
done

# The command writes its exit code before it ends, so that is read second.
if runs "$dir"; then
	echo "command running"
elif [ -s "$dir/exit" ]; then
	echo "command ended"
	echo "exit $(cat "$dir/exit")"
elif [ -e "$dir/started" ]; then
	echo "command lost"
fi
[ ! -s "$dir/reboot" ] || echo "reboot $(cat "$dir/reboot")"
[ ! -e "$dir/done" ] || echo "done yes"
