# SPDX-License-Identifier: GPL-2.0-only
"""How long tasks have waited for a CPU, memory or a disk: see the kernel's psi.rst."""

from __future__ import annotations

from pathlib import Path

from nostall.proc.files import named_numbers, text_of

RESOURCES = ("cpu", "memory", "io")


def waited_us() -> dict[str, int]:
    """Since boot, the time in which some task waited for each."""
    return {
        resource: int(Path("/proc/pressure", resource).read_text().split()[4].partition("=")[2])
        for resource in RESOURCES
    }


def pages_reclaimed() -> int:
    """Since boot, for want of memory on the whole host, and not in one cgroup."""
    counts = named_numbers(text_of(Path("/proc/vmstat")))
    return counts.get("pgscan_kswapd", 0) + counts.get("pgscan_direct", 0)
