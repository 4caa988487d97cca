#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only
# Written by `nostall kernel module --install`: carry the rebuilt dm-crypt beside the kernel's own.
# dracut sets $kernel.
# shellcheck disable=SC2154

check() {
	[ -e "/usr/lib/nostall/modules/$kernel/built-for" ]
}

install() {
	inst_multiple -o /sbin/insmod /etc/modprobe.d/zz-nostall.conf /usr/lib/nostall/load-dm-crypt \
		"/usr/lib/nostall/modules/$kernel/"{dm-crypt.ko,built-for}
}
