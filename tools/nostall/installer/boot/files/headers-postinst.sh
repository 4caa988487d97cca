#!/bin/sh
# SPDX-License-Identifier: GPL-2.0-only
# DKMS builds its modules from here.
set -e
[ "$1" = configure ] && [ -d /etc/kernel/header_postinst.d ] || exit 0
DEB_MAINT_PARAMS="$*" run-parts --arg=@RELEASE@ /etc/kernel/header_postinst.d ||
	echo "nostall: a hook failed for the headers of Linux @RELEASE@" >&2
