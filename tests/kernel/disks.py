# SPDX-License-Identifier: GPL-2.0-only
"""Scratch disks, volumes on them, and direct I/O."""

import contextlib
import mmap
import os
import secrets
from pathlib import Path

from nostall.crypt import mapper
from nostall.crypt.table import CryptTable
from nostall.process import run
from nostall_bench.crypt.volumes import ram_disks

DISK_MIB = 8
# null_blk's irqmode, by the context in which the disk completes a request
COMPLETION = {"task": 0, "softirq": 1, "hardirq": 2}


@contextlib.contextmanager
def null_disk(completion, **settings):
    if not Path("/sys/module/null_blk").exists():
        run("modprobe", "null_blk", "nr_devices=0")
    folder = Path("/sys/kernel/config/nullb/scratch")
    folder.mkdir()
    try:
        settings = {"size": DISK_MIB, "memory_backed": 1, "completion_nsec": 1000} | settings
        for name, value in (settings | {"irqmode": COMPLETION[completion], "power": 1}).items():
            (folder / name).write_text(str(value))
        yield Path("/dev/scratch")
    finally:
        folder.rmdir()


@contextlib.contextmanager
def fpu_busy_disk():
    """A disk whose completions always interrupt an FPU section of the submitting task."""
    with ram_disks(1, DISK_MIB) as (disk,):
        run("dmsetup", "create", "busy", stdin=f"0 {DISK_MIB * 2048} fpu_busy {disk}\n")
        try:
            yield mapper.device_node("busy")
        finally:
            run("dmsetup", "remove", "busy")


def table_for(disk, cipher="aes-xts-plain64", key_bytes=64, **fields):
    return CryptTable(DISK_MIB * 1024, cipher, secrets.token_hex(key_bytes), str(disk), **fields)


@contextlib.contextmanager
def volume(name, table):
    run("dmsetup", "create", name, stdin=table.line())
    try:
        yield mapper.device_node(name)
    finally:
        run("dmsetup", "remove", name)
        Path("/dev/mapper", name).unlink(missing_ok=True)


@contextlib.contextmanager
def _direct(device, size):
    descriptor = os.open(device, os.O_RDWR | os.O_DIRECT)
    try:
        with mmap.mmap(-1, size) as aligned:
            yield descriptor, aligned
    finally:
        os.close(descriptor)


def write(device, offset, data):
    with _direct(device, len(data)) as (descriptor, buffer):
        buffer[:] = data
        assert os.pwrite(descriptor, buffer, offset) == len(data)
        untouched = buffer[:] == data
        assert untouched, "the write was encrypted in the caller's buffer"


def read(device, offset, size):
    with _direct(device, size) as (descriptor, buffer):
        assert os.preadv(descriptor, [buffer], offset) == size
        return buffer[:]
