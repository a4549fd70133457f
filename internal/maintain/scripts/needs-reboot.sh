# Prints why the host needs a reboot, or nothing. It changes nothing.
for flag in /run/reboot-required /run/reboot-needed; do
	[ ! -e "$flag" ] || { echo "$flag exists"; exit; }
done

# Debian leaves no flag for a new kernel, unless unattended-upgrades is installed.
booted=$(awk '$1 == "btime" { print $2 }' /proc/stat)
for kernel in /boot/vmlinuz-*; do
	[ ! -e "$kernel" ] || [ "$(stat -c %Z "$kernel")" -le "$booted" ] || { echo "$kernel is new"; exit; }
done

# It exits with 1 both if a reboot is needed and if it fails, so its words decide.
for program in needs-restarting "dnf needs-restarting"; do
	# shellcheck disable=SC2086 # the program may be two words
	if env -i PATH=/usr/sbin:/usr/bin LC_ALL=C $program -r 2>/dev/null | grep -q 'Reboot is required'; then
		echo "needs-restarting says so"
		exit
	fi
done
