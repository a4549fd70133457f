#!/bin/sh
# Prints why the lab cannot run here, and fails; or prints nothing.
if [ "$(uname -s)" != Linux ]; then
	echo "the lab is made of Linux namespaces, and this is $(uname -s)."
elif [ "$(uname -m)" != x86_64 ]; then
	echo "the lab's programs are for x86_64, and this is $(uname -m)."
elif [ "$(id -u)" != 0 ]; then
	echo "the lab makes namespaces and mounts, so it needs root."
elif ! unshare --net --mount true 2>/dev/null; then
	echo "the lab makes namespaces, and root may not do that here (in a container, it must be privileged)."
else
	exit 0
fi
exit 1
