# Prints what SELinux allows, by asking the kernel. It changes nothing.
selinux_status() {
	fs=/sys/fs/selinux runtime=system_u:system_r:spc_t:s0 pod=system_u:system_r:container_t:s0
	[ -e $fs/enforce ] || return 0
	echo "selinux enabled"
	[ "$(cat $fs/enforce)" = 0 ] || echo "selinux enforcing"

	# The kernel takes only a context that its policy has.
	printf %s $pod 2>/dev/null >$fs/context || return 0
	echo "selinux container-policy"

	# The answer begins with the allowed permissions, as bits in hexadecimal.
	question="$runtime $pod $(cat $fs/class/process/index)"
	allowed=$({ printf %s "$question" >&3 && cut -d ' ' -f 1 <&3; } 2>/dev/null 3<>$fs/access) || return 0
	bit=$(($(cat $fs/class/process/perms/transition) - 1))
	[ $((0x$allowed >> bit & 1)) = 0 ] || echo "selinux can-confine"
}
selinux_status
