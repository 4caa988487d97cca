#!/bin/sh
# SPDX-License-Identifier: GPL-2.0-only
# Load the rebuilt dm-crypt if it was built for this very kernel. modprobe goes on whatever happens.
read -r release </proc/sys/kernel/osrelease
read -r running </proc/sys/kernel/version
read -r arguments </proc/cmdline
folder=/usr/lib/nostall/modules/$release

case " $arguments " in *" nostall.dm_crypt=off "*) exit 0 ;; esac
[ -r "$folder/built-for" ] || exit 0
# Two builds of a kernel can share a release's name.
read -r built_for <"$folder/built-for"
[ "$built_for" = "$running" ] || exit 0
error=$(/sbin/insmod "$folder/dm-crypt.ko" "$@" 2>&1) || echo "$error" >/run/nostall-dm-crypt.refused
