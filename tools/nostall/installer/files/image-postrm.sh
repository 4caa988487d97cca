#!/bin/sh
# SPDX-License-Identifier: GPL-2.0-only
# Written by `nostall kernel module --install`: a kernel takes its dm-crypt with it. $2 is its image,
# which stays when another package has replaced this one.
if [ -n "$1" ] && [ ! -e "$2" ]; then
	rm -rf "/usr/lib/nostall/modules/$1"
fi
exit 0
