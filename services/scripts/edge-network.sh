# Keeps an edge node's own addresses, and its rules for the kubernetes Service and for cluster DNS.
# Arguments: NODE-ADDRESS SERVICE-RANGE API-SERVICE API-PORT DNS-SERVICE DNS-PORT DNS-FOLDER
node=$1 range=$2 api=$3 api_port=$4 dns=$5 dns_port=$6 folder=$7
chain=SLIPWAY-LOCAL state=$HELPER/dev/shm/state

# On the loopback interface, an address with a prefix makes its whole range local.
add_address() { ip -o addr show dev lo | grep -qF " $1 " || ip addr add "$1" dev lo label "$2"; }

is_first() { [ "$(iptables -w -t nat -S "$1" 1)" = "-A $1 -j $chain" ]; }

write_rules() {
	{
		echo '*nat'
		echo ":$chain - [0:0]"
		echo "-A $chain -d $api -p tcp --dport 443 -j DNAT --to-destination $node:$api_port"
		for protocol in udp tcp; do
			echo "-A $chain -d $dns -p $protocol --dport 53 -j DNAT --to-destination $node:$dns_port"
		done
		for hook in PREROUTING OUTPUT; do
			! iptables -w -t nat -C $hook -j $chain 2>/dev/null || echo "-D $hook -j $chain"
			echo "-I $hook 1 -j $chain"
		done
		echo COMMIT
	} | iptables-restore --noflush --wait
}

# DHCP may name the host's DNS servers long after the boot, or never.
follow_dns_servers() {
	servers=$(awk '$1 == "nameserver" && $2 ~ /^[0-9a-fA-F:.]+$/ && n++ < 3 { printf " %s", $2 }' /etc/resolv.conf || true)
	line=${servers:+forward .$servers}
	[ "$line" != "$(cat "$folder/forward.conf" 2>/dev/null)" ] || return 0
	mkdir -p "$folder"
	echo "$line" >"$folder/forward.new"
	mv "$folder/forward.new" "$folder/forward.conf"
}

echo starting >"$state"
written=false
while :; do
	add_address "$node/32" lo:slipway-node
	add_address "$range" lo:slipway-svc
	follow_dns_servers
	# kube-proxy puts its own rule first whenever that rule is missing, and a firewall's reload deletes every rule.
	if ! $written || ! is_first PREROUTING || ! is_first OUTPUT; then
		echo 'the rules cannot be written' >"$state.new"
		write_rules && written=true && echo 'in place' >"$state.new"
		mv "$state.new" "$state"
	fi
	sleep 3
done
