# SPDX-License-Identifier: GPL-2.0-only
"""A disk that is never idle, and at which requests queue."""

from __future__ import annotations

from collections.abc import Iterator

from nostall.advice import Advice
from nostall.doctor.check import Answer, Check, Finding, Seen
from nostall.doctor.checks.disk import load
from nostall.proc import disks
from nostall.units import show_us

QUEUED = 2


def judge(seen: Seen) -> Iterator[Answer]:
    for name in sorted(seen.after(disks.physical)):
        if not (now := load.of(seen, [name])).is_saturated or now.in_flight < QUEUED:
            continue
        evidence = (
            f"The disk {name} is busy {now.busy:.0%} of the time. It serves {now.per_second:.0f} "
            f"requests a second, {now.in_flight:.0f} at once, and each takes "
            f"{show_us(now.latency_us)}."
        )
        if waiting := load.waiting(seen):
            evidence += f" Waiting for a disk now: {', '.join(waiting[:3])}."
        text = (
            "No sysctl or dm-crypt flag will help. It takes less I/O, or a faster disk. "
            "This shows who has moved most."
        )
        command = seen.machine.as_root(
            "grep -s '^[rw].*_bytes' /proc/[0-9]*/io | sort -k2nr | head"
        )
        yield Finding("disk", evidence, Advice(text, command))


CHECK = Check("disks", judge, gauges=[disks.totals])
