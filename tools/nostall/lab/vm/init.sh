#!/bin/busybox sh
# SPDX-License-Identifier: GPL-2.0-only
# shellcheck shell=dash
# The guest's first program: make the host's files its root, then run /job/supervise.sh there.
# Any failure ends process 1, which panics the kernel and so stops QEMU.
set -eu
/bin/busybox --install -s /bin
export PATH=/bin
# shellcheck source=/dev/null
. /job/settings.sh

for module in /*.ko; do
	[ ! -e "$module" ] || insmod "$module"
done

ninep=trans=virtio,version=9p2000.L,cache=loose,msize=512000
mkdir /host /scratch /guest
mount -t 9p -o "$ninep,ro" root /host

# The guest may write anywhere, and it all vanishes with the guest.
mount -t tmpfs scratch /scratch
mkdir /scratch/upper /scratch/work
mount -t overlay -o lowerdir=/host,upperdir=/scratch/upper,workdir=/scratch/work root /guest

mount -t proc proc /guest/proc
mount -t sysfs sysfs /guest/sys
mount -t debugfs debugfs /guest/sys/kernel/debug
mount -t tracefs tracefs /guest/sys/kernel/tracing
mount -t configfs configfs /guest/sys/kernel/config
mount -t devtmpfs dev /guest/dev
mkdir /guest/dev/pts
mount -t devpts devpts /guest/dev/pts
ln -s /proc/self/fd /guest/dev/fd
ln -s fd/0 /guest/dev/stdin
ln -s fd/1 /guest/dev/stdout
ln -s fd/2 /guest/dev/stderr

# The host's runtime state and module options do not describe this kernel.
for folder in /run /dev/shm /etc/modprobe.d /lib/modules; do
	mkdir -p "/guest$folder"
	mount -t tmpfs tmpfs "/guest$folder"
done
mount -o bind "/host${modules:?}" /guest/lib/modules

if [ "${share_workdir:?}" = yes ]; then
	mkdir -p "/guest${workdir:?}"
	mount -t 9p -o "$ninep" workdir "/guest$workdir"
fi

mkdir -p /guest/run/lock /guest/run/tmp /guest/run/nostall-lab
cp /bin/busybox /job/* /guest/run/nostall-lab
exec switch_root /guest /run/nostall-lab/busybox sh /run/nostall-lab/supervise.sh
