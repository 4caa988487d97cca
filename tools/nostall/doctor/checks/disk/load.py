# SPDX-License-Identifier: GPL-2.0-only
"""How busy a block device was, which several checks ask."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from nostall.doctor.check import Seen
from nostall.proc import disks, owners

ALWAYS = 0.9
# A solid-state disk that is never idle may still have room. One whose requests take this has not.
SLOW_US = 1000


class Load(NamedTuple):
    per_second: float
    writes: int
    latency_us: float
    busy: float  # the share of the time
    in_flight: float

    @property
    def is_saturated(self) -> bool:
        return self.busy >= ALWAYS and self.latency_us >= SLOW_US


def of(seen: Seen, names: Sequence[str]) -> Load:
    """Of these devices together."""
    before, after = seen.before(disks.totals), seen.after(disks.totals)
    rises = [
        disks.Totals(*(now - then for now, then in zip(after[name], before[name])))
        for name in names
        if name in before and name in after
    ]
    requests = sum(each.reads + each.writes for each in rises)
    waited_ms, elapsed_ms = sum(each.waited_ms % 2**32 for each in rises), seen.scene.seconds * 1000
    return Load(
        requests / seen.scene.seconds,
        sum(each.writes for each in rises),
        1000 * waited_ms / max(requests, 1),
        min(max((each.busy_ms % 2**32 for each in rises), default=0) / elapsed_ms, 1),
        waited_ms / elapsed_ms,
    )


def waiting(seen: Seen, function: str = "") -> list[str]:
    """The programs that sleep on a disk, or in that function of the kernel."""
    return list(
        dict.fromkeys(str(who) for who, where in seen.after(owners.blocked) if function in where)
    )
