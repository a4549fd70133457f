# Gives folders to an owner, and prints the owner that they had. Arguments: UID:GID, then the folders.
owner=$1; shift
mkdir -p "$@"
stat -L -c %u:%g "$1"
for dir; do
	[ "$(stat -L -c %u:%g "$dir")" = "$owner" ] || { find "$dir/" -mindepth 1 -xdev -exec chown -h "$owner" {} +; chown "$owner" "$dir/"; }
	chmod 700 "$dir"
done
