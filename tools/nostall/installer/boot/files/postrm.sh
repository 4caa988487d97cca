#!/bin/sh
# SPDX-License-Identifier: GPL-2.0-only
set -e
[ "$1" = remove ] || exit 0
# What depmod made after the package was built.
rm -f /lib/modules/@RELEASE@/modules.*
rmdir /lib/modules/@RELEASE@ 2>/dev/null || true
[ ! -d /etc/kernel/postrm.d ] ||
	DEB_MAINT_PARAMS="$*" run-parts --arg=@RELEASE@ --arg=/boot/vmlinuz-@RELEASE@ /etc/kernel/postrm.d
