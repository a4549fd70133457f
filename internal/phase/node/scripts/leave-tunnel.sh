# Removes the last of Slipway from an edge node: the addresses, and the containers that are its arguments.
# The connection ends with them, so Docker's answer first gets time to reach the workstation.
sleep 3
ip -o addr show dev lo | awk '/ lo:slipway/ { print $4 }' | xargs -r -I {} ip addr del {} dev lo
for name; do docker rm -f -v "$name" || true; done
