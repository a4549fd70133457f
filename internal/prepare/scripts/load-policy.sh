# Adds a module to the host's SELinux policy, now and for each boot. semodule names the module after its file.
# Arguments: the module's lines.
dir=$(mktemp -d)
trap 'rm -rf "$dir"' EXIT
printf '%s\n' "$@" >"$dir/slipway.cil"
semodule -i "$dir/slipway.cil"
