#!/bin/sh
# Runs the unit tests as arm64 programs, under QEMU.
set -eu
cd "$(dirname "$0")/.."
if ! command -v qemu-aarch64 >/dev/null; then
	apt-get update && apt-get install -y --no-install-recommends qemu-user
fi

# Some tests start themselves again, so the kernel must hand arm64 programs to QEMU.
# From Linux 6.7, a user namespace can have such a rule of its own, which leaves the machine's rules as they are.
if [ "${1:-}" != inside ]; then
	exec unshare --user --map-root-user --mount "$0" inside
fi
mount -t binfmt_misc none /proc/sys/fs/binfmt_misc
# The rule matches the type and the machine in an ELF header: an executable for AArch64.
printf ':arm64:M:16:\\x02\\x00\\xb7\\x00::%s:' "$(command -v qemu-aarch64)" >/proc/sys/fs/binfmt_misc/register
GOARCH=arm64 go test -vet=off -short -timeout 60m ./...
