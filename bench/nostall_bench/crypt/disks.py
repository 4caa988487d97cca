# SPDX-License-Identifier: GPL-2.0-only
"""Scratch disks, and the checks on a real one."""

import contextlib
import errno
import os
from collections.abc import Iterator
from pathlib import Path

from nostall import process
from nostall.errors import NostallError
from nostall_bench.run import leftovers

NULL_BLK = Path("/sys/kernel/config/nullb")
# null_blk's irqmode, by the context in which the disk completes a request
COMPLETION = {"task": 0, "softirq": 1, "hardirq": 2}


@contextlib.contextmanager
def ram_disk(mib: int) -> Iterator[Path]:
    # RAM disks that we did not make may hold somebody's data.
    if Path("/sys/module/brd").exists() or Path("/sys/block/ram0").exists():
        raise NostallError(
            "this machine has RAM disks already: if nothing needs them, `rmmod brd`; or use --vm"
        )
    process.run("modprobe", "brd", "rd_nr=1", f"rd_size={mib * 1024}")
    with leftovers.undone_by("rmmod", "brd"):
        try:
            yield Path("/dev/ram0")
        finally:
            _let_udev_finish()


def _let_udev_finish() -> None:
    """It opens a disk to probe it after each writer closes it."""
    if Path("/run/udev/control").exists():
        with contextlib.suppress(NostallError):
            process.run("udevadm", "settle", "--timeout=10")


@contextlib.contextmanager
def null_disk(mib: int, completion: str, **settings: int) -> Iterator[Path]:
    """A disk in memory. With "hardirq" it completes requests as an NVMe disk does."""
    with contextlib.ExitStack() as undo:
        if not Path("/sys/module/null_blk").exists():
            process.run("modprobe", "null_blk", "nr_devices=0")
            undo.enter_context(leftovers.undone_by("rmmod", "null_blk"))
        if not NULL_BLK.is_dir():
            raise NostallError("null_blk needs configfs: mount -t configfs none /sys/kernel/config")
        folder = NULL_BLK / f"nostall{os.getpid()}"
        undo.enter_context(leftovers.if_killed("rmdir", folder))
        folder.mkdir()
        undo.callback(folder.rmdir)
        undo.callback(_let_udev_finish)
        settings = {"size": mib, "memory_backed": 1, "completion_nsec": 1000} | settings
        for name, value in (settings | {"irqmode": COMPLETION[completion], "power": 1}).items():
            (folder / name).write_text(str(value))
        yield Path("/dev", folder.name)


def open_exclusively(device: Path) -> int:
    try:
        return os.open(device, os.O_RDONLY | os.O_EXCL)
    except OSError as error:
        if error.errno == errno.EBUSY:
            raise NostallError(
                f"{device} or a partition of it is mounted, or held by swap, device-mapper, md or "
                "a program: release it, or name another"
            ) from None
        raise


def check_unused(device: Path, mib: int) -> None:
    """Refuse a device that anything may still want."""
    if not device.is_block_device():
        raise NostallError(f"{device} is not a block device: name one, or leave out --device")
    number = device.stat().st_rdev
    sysfs = Path(f"/sys/dev/block/{os.major(number)}:{os.minor(number)}")
    os.close(open_exclusively(device))
    found = process.run("wipefs", "--no-act", "--noheadings", "--output=TYPE", device).split()
    found += ["partition" for _ in sysfs.glob("*/partition")]
    if found:
        raise NostallError(
            f"{device} has a signature ({', '.join(dict.fromkeys(found))}): name an empty device, "
            "or if you are sure that nothing on it matters, clear it with wipefs"
        )
    if (sysfs / "queue/zoned").exists() and (sysfs / "queue/zoned").read_text() != "none\n":
        raise NostallError(f"{device} is zoned, and the workloads overwrite in place: name another")
    if (size := int((sysfs / "size").read_text()) // 2048) < mib:
        raise NostallError(f"{device} has only {size} MiB, not {mib}: lower --disk-mib")
