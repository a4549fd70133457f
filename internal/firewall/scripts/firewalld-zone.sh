# Changes a zone of firewalld for each boot, and now. It needs no reload.
# Arguments: ZONE OPTION...
zone=$1
shift
firewall-cmd --permanent --zone="$zone" "$@"
firewall-cmd --zone="$zone" "$@"
