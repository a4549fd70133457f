# Runs the user's command, in the host's own shell, and keeps its output and its exit code.
# Arguments: FOLDER
dir=$1
echo $$ >"$dir/pid"
set --
for file in "$dir"/word.*; do
	word=$(cat "$file" && echo .)
	set -- "$@" "${word%.}"
done
export HOME=/root PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin DEBIAN_FRONTEND=noninteractive
umask 022
cd / || exit
(exec "$@") </dev/null >"$dir/output" 2>&1
echo $? >"$dir/exit"
