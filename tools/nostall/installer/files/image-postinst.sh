#!/bin/sh
# SPDX-License-Identifier: GPL-2.0-only
# Written by `nostall kernel module --install`: give a new kernel its dm-crypt, before its initramfs
# is made. The old module goes first, even if Python is broken. Nothing here fails an upgrade.
[ -n "$1" ] && [ -e /usr/lib/nostall/installed.json ] || exit 0
rm -rf "/usr/lib/nostall/modules/$1"
/usr/bin/python3 -I /usr/lib/nostall/hook.pyz image "$1" </dev/null >&2 ||
	echo "nostall: Linux $1 will run its own dm-crypt. To try again: nostall kernel module --install --release $1" >&2
exit 0
