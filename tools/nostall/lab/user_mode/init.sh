#!/bin/busybox sh
# SPDX-License-Identifier: GPL-2.0-only
# shellcheck shell=dash
# Process 1: run /job/command.sh among the host's files, which it cannot write.
# The second console takes its output, the third its errors, and the fourth the verdict.
set -eu
/bin/busybox --install -s /bin
export PATH=/bin

mkdir /guest
mount -t hostfs -o ro host /guest
mount -t proc proc /guest/proc
mount -t sysfs sysfs /guest/sys
mount -t devtmpfs dev /guest/dev
mount -t tmpfs -o size=100% run /guest/run
mkdir /guest/run/lock /guest/run/tmp /guest/run/nostall-lab
cp /job/command.sh /guest/run/nostall-lab

exec 4>/guest/dev/tty1 5>/guest/dev/tty2 6>/guest/dev/tty3
for console in 4 5 6; do
	stty raw <&$console
done
echo booted >&6

# The first touch of a page is a fault on the host, which would pass for a stall.
free_kib=$(awk '/MemAvailable/ { print $2 }' /guest/proc/meminfo)
dd if=/guest/dev/zero of=/guest/run/filler bs=1M count=$((free_kib / 1024 - 32))
rm /guest/run/filler

status=0
chroot /guest /bin/sh /run/nostall-lab/command.sh </guest/dev/null >&4 2>&5 || status=$?
if dmesg | grep -qEf /job/kernel-reports.txt; then
	echo kernel-report >&6
fi
echo "exit $status" >&6
exec 4>&- 5>&- 6>&-
poweroff -f
