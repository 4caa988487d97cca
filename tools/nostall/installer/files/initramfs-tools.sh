#!/bin/sh
# SPDX-License-Identifier: GPL-2.0-only
# Written by `nostall kernel module --install`: carry the rebuilt dm-crypt beside the kernel's own.
# mkinitramfs sets $version, and copies /etc/modprobe.d by itself.
# shellcheck disable=SC1091,SC2154
[ "$1" != prereqs ] || exit 0
folder=/usr/lib/nostall/modules/$version
[ -e "$folder/built-for" ] || exit 0

. /usr/share/initramfs-tools/hook-functions
copy_exec /sbin/insmod /sbin
for file in /usr/lib/nostall/load-dm-crypt "$folder/dm-crypt.ko" "$folder/built-for"; do
	copy_file nostall "$file"
done
exit 0
