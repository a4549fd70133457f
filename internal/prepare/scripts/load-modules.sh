# Loads kernel modules.
# Arguments: MODULE...
for module; do
	modprobe "$module"
	# A line such as "install NAME /bin/true" makes modprobe succeed and load nothing.
	[ -e "/sys/module/$module" ] || { echo "modprobe did not load $module" >&2 && exit 1; }
done
