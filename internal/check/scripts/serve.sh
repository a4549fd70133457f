# Runs in a pod: prints a greeting, and serves it and a large file over HTTP until the time is up.
# Arguments: FOLDER GREETING BYTES SECONDS PORT...
set -eu
folder=$1 greeting=$2 bytes=$3 seconds=$4
shift 4

echo "$greeting" >"$folder/index.html"
head -c "$bytes" /dev/zero >"$folder/large"
for port; do
	httpd -p "$port" -h "$folder"
done
echo "$greeting"

trap exit TERM
sleep "$seconds" &
wait
