# Runs in a pod: copies a file to each folder, and reads the copy. A failure becomes the pod's termination message.
# Arguments: FILE FOLDER...
set -eu
file=$1
shift

for folder; do
	cat "$file" >"$folder/copy"
	cmp "$file" "$folder/copy"
done
