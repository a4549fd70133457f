# Times writes like those of etcd's log: small, and each flushed to the disk. It leaves no file behind.
# Argument: FOLDER, which need not exist. Prints the number of writes, and the clock in seconds before and after them.
dir=$1
until [ -d "$dir" ]; do dir=$(dirname "$dir"); done
file=$(mktemp "$dir/.slipway-XXXXXX")
exec 3>"$file"
rm "$file"

read -r began _ </proc/uptime
now=$began writes=0
while [ $writes -lt 30 ] && [ "${now%.*}" -lt $((${began%.*} + 3)) ]; do
	dd if=/dev/urandom of=/proc/self/fd/3 bs=2300 count=1 seek=$writes conv=notrunc,fsync 2>/dev/null
	writes=$((writes + 1))
	read -r now _ </proc/uptime
done
echo "$writes $began $now"
