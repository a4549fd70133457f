# Prints the rules that an active firewalld or ufw has in the kernel, each part after a line with @ and its name.
# It prints nothing on a host that has neither, and changes nothing.
active=

# The cluster's own chains are large, and are left out.
list_iptables() {
	for program in iptables ip6tables; do
		echo "@$1 $program"
		$program -w -S 2>/dev/null | grep -vE '(^-[NA]| -[jg]) (KUBE-|cali-|FLANNEL-|SLIPWAY-|CNI-)' || true
	done
}

if [ -d /etc/firewalld ] && grep -qsx firewalld /proc/[0-9]*/comm; then
	active=yes
	if grep -qs '^FirewallBackend=iptables' /etc/firewalld/firewalld.conf; then
		list_iptables firewalld
	else
		echo "@firewalld nftables"
		nft list table inet firewalld 2>/dev/null || true
	fi
fi
if [ -e /etc/ufw/ufw.conf ] && iptables -w -S ufw-user-input >/dev/null 2>&1; then
	active=yes
	list_iptables ufw
fi

[ -n "$active" ] || exit 0
case $(iptables --version 2>/dev/null) in *nf_tables* | '') ;; *) echo "@legacy iptables" ;; esac
echo "@addresses"
ip -o addr | awk '{ sub("/.*", "", $4); print $4, $2 }'
echo "@default devices"
{ ip route; ip -6 route || true; } 2>/dev/null |
	awk '$1 == "default" { for (i = 2; i < NF; i++) if ($i == "dev") print $(i + 1) }'
