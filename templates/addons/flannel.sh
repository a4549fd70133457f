# Starts flanneld. Once it has this node's subnet, writes the CNI configuration, which is what makes the node Ready.
lease=/run/flannel/subnet.env
rm -f $lease
(
	until [ -s $lease ]; do usleep 50000; done
	. $lease
	ranges= routes=
	add() {
		ranges="$ranges${ranges:+,}[{\"subnet\":\"$1\"}]"
		routes="$routes${routes:+,}{\"dst\":\"$2\"}"
	}
	# The lease holds the subnet's first address, and host-local wants the subnet itself.
	network() { awk -v cidr="$1" 'BEGIN { split(cidr, p, "/"); n = match(p[1], /[0-9a-f]+$/); print substr(p[1], 1, n - 1) (substr(p[1], n) - 1) "/" p[2] }'; }
	[ -z "$FLANNEL_SUBNET" ] || add "$(network "$FLANNEL_SUBNET")" "$FLANNEL_NETWORK"
	[ -z "$FLANNEL_IPV6_SUBNET" ] || add "$(network "$FLANNEL_IPV6_SUBNET")" "$FLANNEL_IPV6_NETWORK"
	cat >/host/cni/.slipway.new <<-END
		{
		  "cniVersion": "1.0.0",
		  "name": "${CNI_NAME:-slipway}",
		  "plugins": [
		    {
		      "type": "bridge", "bridge": "cni0", "mtu": ${POD_MTU:-$FLANNEL_MTU}, "isDefaultGateway": true, "hairpinMode": true,
		      "ipam": {"type": "host-local", "dataDir": "${CNI_LEASES:-/run/slipway/leases}", "ranges": [$ranges], "routes": [$routes]}
		    },
		    {"type": "portmap", "capabilities": {"portMappings": true}}
		  ]
		}
	END
	sync /host/cni/.slipway.new
	mv /host/cni/.slipway.new /host/cni/10-slipway.conflist
	[ -z "$CNI_REPLACES" ] || rm -f "/host/cni/$CNI_REPLACES"
) &
exec /opt/bin/flanneld "$@"
