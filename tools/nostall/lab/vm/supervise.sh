#!/bin/busybox sh
# SPDX-License-Identifier: GPL-2.0-only
# shellcheck shell=dash
# Process 1 in the guest: run the job, check the kernel's health, and send the verdict last.
set -eu
job=/run/nostall-lab
busybox=$job/busybox

port() {
	until found=$("$busybox" grep -lx "$1" /sys/class/virtio-ports/*/name 2>/dev/null); do
		"$busybox" sleep 0.1
	done
	found=${found%/name}
	echo "/dev/${found##*/}"
}

"$busybox" ip link set lo up
exec 3>"$(port status)"

# A port opens only once. Behind a pipe, the job can open /dev/stdout as often as it likes.
"$busybox" mkfifo $job/stdout $job/stderr
"$busybox" cat $job/stdout >"$(port stdout)" &
stdout_relay=$!
"$busybox" cat $job/stderr >"$(port stderr)" &
stderr_relay=$!

echo booted >&3
status=0
"$busybox" setsid "$busybox" sh $job/command.sh </dev/null >$job/stdout 2>$job/stderr 3>&- ||
	status=$?

# End what the job left running, frozen first so that none of it forks, and let the output drain.
kill -STOP -1 2>/dev/null || true
for process in /proc/[0-9]*; do
	case ${process#/proc/} in
	1) ;;
	"$stdout_relay" | "$stderr_relay") kill -CONT "${process#/proc/}" ;;
	*) kill -KILL "${process#/proc/}" ;;
	esac 2>/dev/null || true
done
wait
"$busybox" sync

# The taint flags outlast a cleared log: bad page, oops, warning and soft lockup.
tainted=$("$busybox" cat /proc/sys/kernel/tainted)
if [ $((tainted & (32 | 128 | 512 | 16384))) -ne 0 ] ||
	"$busybox" dmesg | "$busybox" grep -qEf $job/kernel-reports.txt; then
	echo kernel-report >&3
fi
echo "exit $status" >&3
exec 3>&-
"$busybox" poweroff -f
