# Deletes what Slipway has put on a host that RKE runs again. The marker goes last.
ledger=$1 kept=$2 marker=$3 run=$4 containerd=$5
cat "$ledger" 2>/dev/null | while IFS= read -r path; do
	[ "$path" = "$marker" ] || [ -e "$kept$path" ] || { rm -f "$path" "$path".slipway-*; rmdir "${path%/*}" 2>/dev/null || true; }
done
rm -f "$ledger"
rm -rf "$kept" "$run" "$containerd"/io.containerd.* "$containerd/tmpmounts" /var/lib/slipway/snapshots
rmdir "$containerd" "${kept%/*}" 2>/dev/null || true
[ ! -d "${marker%/*}" ] || find "${marker%/*}" -mindepth 1 -maxdepth 1 ! -path "$marker" -exec rm -rf {} +
rm -rf "${marker%/*}"
