# Prints why a host cannot do without Canal yet, or nothing.
# Arguments: FLANNELS-CNI-CONFIGURATION

# Canal's pod is deleted with no grace, and so is gone from the API before its processes are. Felix would put its rules
# back.
if grep -qsx calico-node /proc/[0-9]*/comm; then
	echo "calico-node still runs"
elif [ ! -s "$1" ]; then
	echo "Flannel has not written $1"
fi
