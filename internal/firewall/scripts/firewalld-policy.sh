# Makes a permanent policy of firewalld for forwarded traffic. Its rules come last, and so show that it is complete.
# Arguments: POLICY OPTION...
policy=$1
shift
[ -e "/etc/firewalld/policies/$policy.xml" ] || firewall-cmd --permanent --new-policy="$policy"
firewall-cmd --permanent --policy="$policy" --add-ingress-zone=ANY
firewall-cmd --permanent --policy="$policy" --add-egress-zone=ANY
firewall-cmd --permanent --policy="$policy" "$@"
