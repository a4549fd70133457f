# Stops a member's etcd, and keeps it stopped.
touch "$TOOLS/hold"; killall -q etcd || true
tries=0
while usleep 100000; pidof etcd >/dev/null; do [ $((tries += 1)) -lt 300 ] || killall -q -9 etcd || true; done
