# Destroys the IP sets whose names match. Sets that no rule uses do nothing, so a host with no ipset, or a set that
# stays in use, is no failure: a reboot clears them.
# Arguments: PATTERN

# nftables lets go of a set a moment after its last rule is deleted.
for _ in $(seq 20); do
	ipset list -n 2>/dev/null | grep -E "$1" | xargs -r -n 1 ipset destroy 2>/dev/null && break
	usleep 100000
done
