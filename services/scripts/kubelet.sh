# Runs on the host, and becomes the kubelet.
# Arguments: FOLDER CONTAINERD-SOCKET [FLAG...]
#
# cAdvisor looks for containerd at the default socket, which is Docker's, and from
# Kubernetes 1.37 no flag says otherwise. So the kubelet gets a copy of the host's
# mount namespace that differs in /run/containerd alone. Every other mount is
# shared with the host, in both directions.
set -eu
dir=$1 socket=$2
shift 2
exec unshare --mount --propagation unchanged /bin/sh -euc '
	mkdir -p /run/containerd
	mount --make-slave "$(stat -c %m /run/containerd)"
	mount -t tmpfs -o mode=711 slipway /run/containerd
	ln -s "$1" /run/containerd/containerd.sock
	shift
	exec "$@"
' sh "$socket" "$dir/kubelet" "$@"
