# Copies programs from this container's image to the host, then runs a script in the host's mount namespace.
# Arguments: FOLDER "PROGRAMS" SCRIPT [ARGUMENT...]
set -eu
dir=$1 programs=$2 script=$3
shift 3
mkdir -p "$dir"
for program in $programs; do
	[ ! -x "$dir/$program" ] || continue
	cp "/usr/local/bin/$program" "$dir/$program.new"
	sync "$dir/$program.new"
	mv "$dir/$program.new" "$dir/$program"
done
exec nsenter -t 1 -m -- /bin/sh "$script" "$dir" "$@"
