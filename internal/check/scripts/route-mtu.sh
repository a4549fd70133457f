# Runs on a host: prints "DEVICE MTU" of the device that leads to each address, one a line.
# Arguments: ADDRESS...
word_after() { awk -v key="$1" '{ for (i = 1; i < NF; i++) if ($i == key) { print $(i + 1); exit } }'; }

for address; do
	device=$(ip route get "$address" | word_after dev)
	echo "$device $(ip -o link show dev "$device" | word_after mtu)"
done
