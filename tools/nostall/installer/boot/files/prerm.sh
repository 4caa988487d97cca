#!/bin/sh
# SPDX-License-Identifier: GPL-2.0-only
set -e
[ "$1" = remove ] || exit 0
# This asks before the running kernel goes.
if command -v linux-check-removal >/dev/null; then
	linux-check-removal @RELEASE@
fi
@PROGRAM@ remove </dev/null
[ ! -d /etc/kernel/prerm.d ] ||
	DEB_MAINT_PARAMS="$*" run-parts --arg=@RELEASE@ --arg=/boot/vmlinuz-@RELEASE@ /etc/kernel/prerm.d
