# Reboots the host, unless it has booted again since it was looked at.
# Arguments: FOLDER BOOT-ID
[ "$(cat /proc/sys/kernel/random/boot_id)" = "$2" ] || exit 0
umask 077
mkdir -p "$1"
echo "$2" >"$1/reboot"
$flush "$1/reboot" "$1" "${1%/*}"
# BusyBox has a reboot too, and only the host's own shuts down in order.
/usr/bin/env -i PATH=/usr/local/sbin:/usr/sbin:/usr/bin:/sbin:/bin /bin/sh -c reboot || {
	code=$?
	[ $code -gt 128 ] || rm "$1/reboot"
	exit $code
}
