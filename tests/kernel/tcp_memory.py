# SPDX-License-Identifier: GPL-2.0-only
"""TCP's memory, to the page."""

import functools
import os
import re
import struct
import time
from pathlib import Path

from booted import KERNEL
from nostall.process import run


@functools.cache
def _address(symbol):
    return int(run("grep", "-m1", f" {symbol}$", "/proc/kallsyms").split()[0], 16)


def _peek(address, layout):
    with Path("/proc/kcore").open("rb", buffering=0) as core:
        table, count = struct.unpack_from("32xQ16xH", core.read(64))
        headers = os.pread(core.fileno(), 56 * count, table)
        for offset, start, size in struct.iter_unpack("8xQQ16xQ8x", headers):
            if start <= address < start + size:
                data = os.pread(core.fileno(), struct.calcsize(layout), offset + address - start)
                return struct.unpack(layout, data)
    raise AssertionError(f"/proc/kcore has no {address:#x}")


def _pages():
    """sockstat's figure lags by what each CPU has not yet reported, and hides a negative total."""
    if KERNEL < (6, 0):
        # The CPUs do not batch yet.
        return _peek(_address("tcp_memory_allocated"), "q")[0]
    batch = _address("tcp_memory_per_cpu_fw_alloc")
    # The total has no symbol on 7.3. In struct proto, its pointer comes just before the batch's.
    fields = _peek(_address("tcp_prot"), "64Q")
    (reported,) = _peek(fields[fields.index(batch) - 1], "q")
    offsets = _peek(_address("__per_cpu_offset"), f"{os.cpu_count()}Q")
    return reported + sum(_peek((batch + offset) % 2**64, "i")[0] for offset in offsets)


def in_use():
    sockets = re.search(r"TCP:.* alloc (\d+)", Path("/proc/net/sockstat").read_text())
    return int(sockets[1]), _pages()


def returns_to(start):
    """Closed sockets outlive their descriptors for a while."""
    deadline = time.monotonic() + 150
    while in_use() != start and time.monotonic() < deadline:
        time.sleep(0.5)
    assert (now := in_use()) == start, f"TCP's sockets and pages went from {start} to {now}"
    print(f"TCP's sockets and pages are back at {start}")


def settled():
    """An earlier test's sockets may still be on their way out."""
    before = None
    while before != (now := in_use()):
        before = now
        time.sleep(0.1)
    return now
