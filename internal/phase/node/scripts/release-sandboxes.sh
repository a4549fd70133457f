# Frees the addresses of sandboxes that have ended: all of one network's, and those with some ids, which are on standard input.
# Arguments: NETWORK CNI-FOLDER LEASE-FOLDER...
network=$1 cni=$2
shift 2
ids=$(cat)
for root in /var/lib/cni/networks "$cni/networks" "$@"; do
	for lease in "$root"/*/*; do
		case ${lease##*/} in *[!0-9a-f.:]*) continue ;; esac
		id=$(head -n 1 "$lease" | tr -d '\r')
		if [ "${lease%/*}" = "$root/$network" ] || { [ -n "$id" ] && printf '%s\n' "$ids" | grep -qxF "$id"; }; then
			rm -f "$lease"
		fi
	done
done
for result in /var/lib/cni/results/"$network"-* "$cni/results/$network"-*; do
	ids="$ids $(echo "${result##*/"$network"-}" | grep -oE '^[0-9a-f]{64}' || true)"
done
for id in $ids; do
	for dir in /var/lib/cni "$cni"; do
		rm -f "$dir"/results/*-"$id"-* "$dir"/cache/results/*-"$id"-* "$dir/flannel/$id" "${dir%/cni}/cri-dockerd/sandbox/$id"
	done
done
