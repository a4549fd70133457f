# Runs on a host: prints the size of the largest ping that an address answers, or 0 if it answers none.
# A size below the MTU is rounded down to a multiple of 10.
# Arguments: IPV4-ADDRESS MTU
address=$1 mtu=$2

# The headers of IP and ICMP take 28 bytes.
answers() { ping -c 1 -W 1 -s $(($1 - 28)) "$address" >/dev/null 2>&1; }

if answers "$mtu" || answers "$mtu"; then
	echo "$mtu"
elif answers 500; then
	good=50 bad=$(((mtu + 9) / 10))
	while [ $((bad - good)) -gt 1 ]; do
		middle=$(((good + bad) / 2))
		if answers $((middle * 10)); then good=$middle; else bad=$middle; fi
	done
	echo $((good * 10))
else
	echo 0
fi
