# SPDX-License-Identifier: GPL-2.0-only
"""What each block device has done since boot: see the kernel's iostats.rst."""

from __future__ import annotations

from pathlib import Path
from typing import NamedTuple

from nostall.proc.files import text_of

SYS_BLOCK = Path("/sys/block")


class Totals(NamedTuple):
    reads: int
    writes: int
    waited_ms: int  # by all those requests together
    busy_ms: int  # with any in flight


def totals() -> dict[str, Totals]:
    """By the name in /sys/block, partitions too."""
    found = {}
    for row in map(str.split, Path("/proc/diskstats").read_text().splitlines()):
        reads, _, _, reading, writes, _, _, writing, _, busy = map(int, row[3:13])
        found[row[2].replace("/", "!")] = Totals(reads, writes, reading + writing, busy)
    return found


def below(name: str) -> list[str]:
    return sorted(entry.name for entry in (SYS_BLOCK / name / "slaves").glob("*"))


def physical() -> list[str]:
    """Whole disks that are built on no other."""
    return [entry.name for entry in SYS_BLOCK.iterdir() if not below(entry.name)]


def takes_discards(name: str) -> bool:
    """A partition has its disk's queue."""
    folder = Path("/sys/class/block", name)
    return any(
        int(text_of(place / "queue/discard_max_bytes") or 0) for place in (folder, folder / "..")
    )
