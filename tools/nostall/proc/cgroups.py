# SPDX-License-Identifier: GPL-2.0-only
"""Whether a cgroup runs into its limit of CPU or memory. Only version 2 is read."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from nostall.errors import NostallError
from nostall.proc.files import named_numbers, text_of

MOUNT = "/sys/fs/cgroup"
# Of the periods in which it ran. Nearly every cgroup with a quota is stopped now and then.
OFTEN_THROTTLED = 0.3
_LEAST_PERIODS = 3


class Memory(NamedTuple):
    limit_hits: int
    socket_share: float
    socket_throttles: int  # only newer kernels count them


class Cpu(NamedTuple):
    quota_us: int
    period_us: int
    periods: int
    throttled_periods: int


def file(cgroup: str, name: str) -> Path:
    return Path(f"{MOUNT}{cgroup}", name)


def lineage(cgroup: str) -> list[str]:
    return [cgroup, *map(str, PurePosixPath(cgroup).parents)]


def everyone() -> list[str]:
    if not file("/", "cgroup.controllers").exists():
        raise NostallError(f"no cgroups of version 2 are mounted at {MOUNT}")
    return [folder.removeprefix(MOUNT) or "/" for folder, _, _ in os.walk(MOUNT)]


def memory_limits(cgroup: str) -> dict[str, int]:
    """In bytes, by the name of each file that sets one."""
    texts = {name: text_of(file(cgroup, name)).strip() for name in ("memory.high", "memory.max")}
    return {name: int(text) for name, text in texts.items() if text.isdigit()}


def memory(cgroups: Iterable[str]) -> dict[str, Memory]:
    found = {}
    for cgroup in cgroups:
        events = named_numbers(text_of(file(cgroup, "memory.events.local")))
        hits, throttles = events.get("high", 0) + events.get("max", 0), events.get("sock_throttled")
        share = 0.0
        if hits or throttles:  # memory.stat is costly
            sockets = named_numbers(text_of(file(cgroup, "memory.stat"))).get("sock", 0)
            share = sockets / max(int(text_of(file(cgroup, "memory.current")) or 0), sockets, 1)
        found[cgroup] = Memory(hits, share, throttles or 0)
    return found


def cpu(cgroups: Iterable[str]) -> dict[str, Cpu]:
    """Those that have a quota."""
    found = {}
    for cgroup in cgroups:
        quota, _, period = text_of(file(cgroup, "cpu.max")).partition(" ")
        if quota.isdigit() and (counts := named_numbers(text_of(file(cgroup, "cpu.stat")))):
            found[cgroup] = Cpu(
                int(quota), int(period), counts["nr_periods"], counts["nr_throttled"]
            )
    return found


def throttled(before: Mapping[str, Cpu], after: Mapping[str, Cpu]) -> dict[str, float]:
    """Those that were often stopped, each with the share of its periods."""
    found = {}
    for cgroup in before.keys() & after.keys():
        periods = after[cgroup].periods - before[cgroup].periods
        stopped = after[cgroup].throttled_periods - before[cgroup].throttled_periods
        if stopped >= max(OFTEN_THROTTLED * periods, _LEAST_PERIODS):
            found[cgroup] = stopped / periods
    return found


def full(before: Mapping[str, Memory], after: Mapping[str, Memory]) -> dict[str, float]:
    """Those that ran into their memory limit, each with the share that its sockets hold."""
    return {
        cgroup: max(before[cgroup].socket_share, now.socket_share)
        for cgroup, now in after.items()
        if cgroup in before and now.limit_hits > before[cgroup].limit_hits
    }
