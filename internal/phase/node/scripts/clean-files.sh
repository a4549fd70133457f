# Deletes the cluster's files and data, and no one else's. Nothing is mounted below these folders any more.
# Arguments: HOME RUN-FOLDER LEDGER PLUGIN-LIST MARKER KUBELET-FOLDER CONTAINERD-FOLDER ETCD-FOLDER WAL-FOLDER CONFIG-FOLDER FOLDERS-TO-KEEP INITIAL-SNAPSHOT
home=$1 run=$2 ledger=$3 plugins=$4 marker=$5 kubelet=$6 containerd=$7 etcd=$8 wal=$9 config=${10} keep=${11} initial=${12}

line='
'
drop_if_empty() { case $line$keep$line in *"$line$1$line"*) ;; *) [ ! -d "$1" ] || rmdir "$1" 2>/dev/null || true ;; esac }

[ -z "$etcd" ] || rm -rf "$etcd/member" "$etcd"/member.before-* "$etcd/member.restoring"
rm -rf "$run" "$containerd"/io.containerd.* "$containerd/tmpmounts"
[ -z "$wal" ] || rm -f "$wal"/*.wal "$wal"/*.tmp
for name in pods pods-api plugins plugins_registry plugin-containers device-plugins pod-resources checkpoints pki image_manager volumeplugins; do
	printf '%s\0' "${kubelet:?}/$name"
done | xargs -0 rm -rf
rm -rf "$kubelet"/*_state /var/lib/kubelet/device-plugins /var/log/pods /var/log/containers
rm -rf /var/lib/slipway/snapshots /var/lib/slipway/maintenance /opt/rke/etcd-snapshots/.scheduled
# The other snapshots may be the last copies of the user's data. This one is of a cluster that had none yet.
rm -f "/opt/rke/etcd-snapshots/$initial"-*.zip
# Only Slipway's own note makes this its folder of static pods.
! grep -sqxF "$config/static-pods/.README" "$ledger" || rm -rf "$config/static-pod-data"
rm -f /etc/cni/net.d/10-slipway.conflist /etc/cni/net.d/.slipway.new
for result in /var/lib/cni/results/slipway-*; do
	sandbox=${result##*/slipway-}
	rm -f "$result" "/var/lib/cni/results/cni-loopback-${sandbox%-*}-lo"
done

cat "$ledger" "$plugins" 2>/dev/null | while IFS= read -r path; do
	[ "$path" = "$marker" ] || printf '%s\0' "$path" "$path".slipway-* "${path%/*}/.${path##*/}.slipway-new"
done | xargs -0 -r rm -f
cat "$ledger" "$plugins" 2>/dev/null | sed 's#/[^/]*$##' | sort -ru | while IFS= read -r dir; do
	drop_if_empty "$dir"
done
for dir in "$wal" "$etcd" "$containerd" "$kubelet" /var/lib/kubelet /var/lib/slipway "$config" \
	/etc/cni/net.d /etc/cni /opt/cni /var/lib/cni/results /var/lib/cni /opt/rke/etcd-snapshots /opt/rke; do
	drop_if_empty "$dir"
done

find "$home" -mindepth 1 -maxdepth 1 ! -path "$marker" -exec rm -rf {} +
rm -f "$marker"
rmdir "$home" 2>/dev/null || true
