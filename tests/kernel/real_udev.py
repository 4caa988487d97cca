# SPDX-License-Identifier: GPL-2.0-only
"""systemd's udev in the guest, for the rules that --persist writes."""

import contextlib
import shutil
import socket

import disks
from disks import is_on
from nostall import process
from nostall.crypt import devices, persist
from nostall.process import run

DAEMON = """
[ $0 = 3 ] || exec 3<&$0-
LISTEN_PID=$$ LISTEN_FDS=1 exec /lib/systemd/systemd-udevd --resolve-names=never 2>/dev/null
"""


@contextlib.contextmanager
def udev():
    """A udev with an empty database, as after a boot."""
    persist.UDEV_SOCKET.parent.mkdir(exist_ok=True)
    try:
        # As systemd makes it. With a socket of its own, udevd now and then ignores a --reload
        # whose credentials it asked for too late.
        with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as control:
            control.setsockopt(socket.SOL_SOCKET, socket.SO_PASSCRED, 1)
            control.bind(str(persist.UDEV_SOCKET))
            control.listen()
            descriptor = control.fileno()
            with process.background("bash", "-c", DAEMON, descriptor, pass_fds=[descriptor]):
                control.close()
                run("udevadm", "control", "--ping", "--timeout=300")
                yield
    finally:
        shutil.rmtree(persist.UDEV_SOCKET.parent)


def after_udev(action=None, name="ours"):
    if action:
        run("udevadm", "trigger", f"--action={action}", devices.find(name).sysfs)
    run("udevadm", "settle", "--timeout=300")
    return is_on(name)


@contextlib.contextmanager
def opened_beside_udev(disk, name="ours"):
    with disks.luks_open(disk, name=name):
        try:
            yield
        finally:
            after_udev(name=name)  # its probes hold the volume open
