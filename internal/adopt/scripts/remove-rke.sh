# Deletes RKE's keys and files, except those that Slipway's components use.
ledger=$1 kept=$2 config=$3 prefix=$4; shift 4
for file in "$config"/ssl/kube-*.pem "$config"/ssl/kubecfg-*.yaml "$config"/ssl/encryption.yaml "$config"/admission.yaml "$config"/*.rkestate; do
	printf '%s\n' "$@" | cat - "$ledger" | grep -qxF -e "$file" -e "/etc/kubernetes${file#"$config"}" || rm -f "$file"
done
rm -rf "$config/.tmp" "$prefix/var/lib/cri-dockerd" /var/lib/rancher/rke/log /opt/rke/etcd-snapshots-restore "$kept"
rmdir /var/lib/rancher/rke /var/lib/rancher 2>/dev/null || true
