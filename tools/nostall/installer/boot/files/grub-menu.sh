#!/bin/sh
# SPDX-License-Identifier: GPL-2.0-only
# The entry of Linux @RELEASE@ while it is on trial. Nothing here fails update-grub.
if [ -e /boot/@NAME@/vmlinuz ] && [ ! -e /boot/vmlinuz-@RELEASE@ ]; then
	part=$(@PROGRAM@ menu) && printf '%s\n' "$part"
fi
exit 0
