# Sends a datagram, and prints whether the host answers. Arguments: the address and the UDP port.
for _ in 1 2; do
	! traceroute -n -f 30 -m 30 -q 1 -w 2 -p $(($2 - 1)) "$1" 2>/dev/null | grep ' ms$' || break
done
