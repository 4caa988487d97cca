# SPDX-License-Identifier: GPL-2.0-only
"""Scratch disks, volumes on them, direct I/O, and the block layer's trace."""

import contextlib
import functools
import hashlib
import mmap
import os
import secrets
from pathlib import Path

from booted import KERNEL
from nostall.crypt import mapper
from nostall.crypt.table import CryptTable
from nostall.process import run
from nostall.sysctl.host import live
from nostall_bench.crypt import disks as scratch

DISK_MIB = 8
KIB = 1024
PASSPHRASE = "for the tests"
TRACING = Path("/sys/kernel/tracing")
# Since 6.15, an FPU section holds softirqs off, and the AES-NI drivers are synchronous.
SOFTIRQS_CAN_LACK_THE_FPU = KERNEL < (6, 15)
SPLITS_AT_128_KIB = KERNEL >= (6, 12)
GENERIC_XTS = (
    "xts-aes-lib"
    if KERNEL >= (7, 3)
    else f"xts(ecb(aes-{'lib' if KERNEL >= (7, 0) else 'generic'}))"
)
ASYNC_CIPHER = f"capi:cryptd({GENERIC_XTS})-plain64"
# How to make each, small, and how to check it.
FILE_SYSTEMS = {
    "ext4": (("mkfs.ext4", "-q", "-b4096"), ("e2fsck", "-fn")),
    "xfs": (("mkfs.xfs", "-q", "--unsupported", "-lsize=8m"), ("xfs_repair", "-n")),
    "btrfs": (("mkfs.btrfs", "-q", "--mixed"), ("btrfs", "check", "--check-data-csum")),
}


def null_disk(completion, mib=DISK_MIB, **settings):
    # Loaded here, it stays loaded between tests.
    if not Path("/sys/module/null_blk").exists():
        run("modprobe", "null_blk", "nr_devices=0")
    return scratch.null_disk(mib, completion, **settings)


@contextlib.contextmanager
def fpu_busy_disk(batch=1, take_fpu=True):
    """Its reads end `batch` at a time, in an interrupt inside the last reader's FPU section."""
    with (
        scratch.ram_disk(DISK_MIB) as disk,
        mapper.created(
            "busy", f"0 {DISK_MIB * 2048} fpu_busy {disk} {batch} {take_fpu:d}\n"
        ) as node,
    ):
        yield node


@contextlib.contextmanager
def stalled_disk():
    """It accepts 16 KiB, and then blocks every submitter until the yielded function is called."""
    run("modprobe", "loop")
    with (
        scratch.ram_disk(DISK_MIB) as disk,
        mapper.created("stalled", f"0 {DISK_MIB * 2048} linear {disk} 0\n") as below,
        contextlib.ExitStack() as undo,
    ):
        loop = Path(run("losetup", "--find", "--show", "--direct-io=on", below).strip())
        undo.callback(run, "losetup", "--detach", loop)
        for name, value in {"nr_requests": 4, "max_sectors_kb": 4}.items():
            setting = Path("/sys/block", loop.name, "queue", name)
            undo.enter_context(live.temporarily(setting, str(value)))
        run("dmsetup", "suspend", "stalled")
        resume = functools.partial(run, "dmsetup", "resume", "stalled")
        undo.callback(resume)
        yield loop, resume


def table_for(disk, cipher="aes-xts-plain64", key_bytes=64, **fields):
    return CryptTable(DISK_MIB * 1024, cipher, secrets.token_hex(key_bytes), str(disk), **fields)


def volume(name, table):
    return mapper.created(name, table.line())


@contextlib.contextmanager
def inline_volume(table):
    """The volume "ours", switched on by message."""
    with volume("ours", table) as node:
        mapper.set_inline("ours", True)
        yield node


def cryptsetup(*arguments):
    return run("cryptsetup", "--batch-mode", *arguments, stdin=PASSPHRASE)


def luks_format(disk, version=2, *flags):
    # A slow hash and a large header add nothing here.
    quick = ["--pbkdf=pbkdf2", "--pbkdf-force-iterations=1000"]
    quick += ["--luks2-keyslots-size=1M"] if version == 2 else []
    cryptsetup("luksFormat", f"--type=luks{version}", *quick, *flags, disk)


@contextlib.contextmanager
def luks_open(disk, *flags, name="ours"):
    cryptsetup("open", *flags, disk, name)
    try:
        yield Path("/dev/mapper", name)
    finally:
        cryptsetup("close", name)


@contextlib.contextmanager
def mounted(device, folder):
    folder.mkdir(exist_ok=True)
    run("mount", device, folder)
    try:
        yield
    finally:
        run("umount", folder)


def is_on(name="ours"):
    return mapper.inline_status(name).on


def paths_taken(name="ours"):
    return {path: count for path, count in mapper.path_counts(name).items() if count}


def counted(name="ours"):
    """The counters that only the query gives."""
    reply = mapper.query_inline(name)
    return {counter: int(reply[counter]) for counter in ("spread", "page_calls")}


def digest(data):
    """Compare these: pytest takes minutes to explain how two long strings differ."""
    return hashlib.sha256(data).hexdigest()


@contextlib.contextmanager
def direct(device, size, flags=0):
    descriptor = os.open(device, os.O_RDWR | os.O_DIRECT | flags)
    try:
        with mmap.mmap(-1, size) as aligned:
            yield descriptor, aligned
    finally:
        os.close(descriptor)


def write(device, offset, data, flags=0):
    with direct(device, len(data), flags) as (descriptor, buffer):
        buffer[:] = data
        assert os.pwrite(descriptor, buffer, offset) == len(data)
        untouched = buffer[:] == data
        assert untouched, "the write was encrypted in the caller's buffer"


def read(device, offset, size):
    with direct(device, size) as (descriptor, buffer):
        assert os.preadv(descriptor, [buffer], offset) == size
        return buffer[:]


def device_number(device):
    """As trace events print it."""
    number = Path(device).stat().st_rdev
    return f"{os.major(number)},{os.minor(number)}"


@contextlib.contextmanager
def traced(*events):
    """Yields a list, which has the lines of the trace once the block ends."""
    lines = []
    (TRACING / "trace").write_text("")
    (TRACING / "set_event").write_text(" ".join(events) + "\n")
    try:
        yield lines
    finally:
        (TRACING / "set_event").write_text("")
    lines += (TRACING / "trace").read_text().splitlines()
