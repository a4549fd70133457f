# Creates the folder of a volume, for a pod of any user.
set -eu
volumes=${VOL_DIR%/*}
# The host's users must not get at the volumes. A folder that has other things in it is not ours to close.
[ -n "$(find "$volumes" -mindepth 1 -maxdepth 1 ! -name lost+found)" ] || chmod 700 "$volumes"
mkdir -p "$VOL_DIR"
chmod 777 "$VOL_DIR"
