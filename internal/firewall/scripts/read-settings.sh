# Prints the settings of a firewall that is on, each part after a line with @ and its name. It changes nothing.
# Arguments: KIND POLICY
if [ "$1" = ufw ]; then
	echo "@ipv6"
	grep -iE '^IPV6="?yes' /etc/default/ufw || true
	echo "@rules"
	cat /etc/ufw/user.rules /etc/ufw/user6.rules 2>/dev/null | sed -n 's/^### tuple ### //p'
	exit 0
fi

echo "@default zone"
firewall-cmd --get-default-zone
echo "@runtime"
firewall-cmd --list-all-zones
echo "@permanent"
firewall-cmd --permanent --list-all-zones
echo "@strict forwarding"
grep -iE '^StrictForwardPorts=(yes|true)' /etc/firewalld/firewalld.conf || true
[ -e "/etc/firewalld/policies/$2.xml" ] || exit 0
echo "@permanent policy"
firewall-cmd --permanent --policy="$2" --list-rich-rules
echo "@runtime policy"
firewall-cmd --policy="$2" --list-rich-rules 2>/dev/null | grep '^rule' || true
