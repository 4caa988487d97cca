# SPDX-License-Identifier: GPL-2.0-only
"""systemd's udev in the guest, for the rules that --persist writes."""

import contextlib
import shutil
import subprocess
import time

import disks
from disks import is_on
from nostall import process
from nostall.crypt import devices, persist
from nostall.process import run


@contextlib.contextmanager
def udev():
    """A udev with an empty database, as after a boot."""
    daemon = "/lib/systemd/systemd-udevd", "--resolve-names=never"
    try:
        with process.background(*daemon, stderr=subprocess.DEVNULL) as running:
            while not persist.UDEV_SOCKET.exists():
                assert running.poll() is None
                time.sleep(0.1)
            run("udevadm", "control", "--ping", "--timeout=300")
            yield
    finally:
        shutil.rmtree("/run/udev")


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
