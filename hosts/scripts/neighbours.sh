# Prints each address that a neighbour answers for, with the neighbour's MAC address.
# Arguments: the addresses.
# The ping only makes the kernel ask, by ARP or NDP. What it remembers from before is no answer.
for address; do
	{
		ip neigh flush to "$address"
		ping -c 1 -W 2 "$address"
	} >/dev/null 2>&1 || true &
done
wait
ip neigh show | awk -v asked=" $* " 'index(asked, " " $1 " ") && $4 == "lladdr" { print $1, $5 }'
