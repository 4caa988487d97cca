#!/bin/sh
# SPDX-License-Identifier: GPL-2.0-only
# nostall's large buffers are safe only with its TCP patch, so /etc/sysctl.d has them as comments.
# On a kernel with the patch, this gives the loaders each such file's buffers again, uncommented.
set -eu
umask 022
rm -f /run/sysctl.d/*.with-patch.conf
[ -e /proc/sys/net/ipv4/tcp_collapse_max_bytes ] || exit 0
mkdir -p /run/sysctl.d
for file in /etc/sysctl.d/*.conf; do
	if [ -f "$file" ] && grep -q '^#with-patch:' "$file"; then
		sed -En 's/^#with-patch: *//; /^[^#;]*(tcp_[rw]mem|[rw]mem_max)/p' "$file" \
			>"/run/sysctl.d/${file##*/}.with-patch.conf"
	fi
done
