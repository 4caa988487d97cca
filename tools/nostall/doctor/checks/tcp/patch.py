# SPDX-License-Identifier: GPL-2.0-only
"""Whether the TCP patch would help this host."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from nostall.doctor.check import Answer, Check, PatchVerdict, Seen
from nostall.doctor.checks.tcp.collapse import COLLAPSED, largest_buffer, limit
from nostall.proc import counters

# A queue that holds less is collapsed too quickly for the patch to matter.
STALLING_BUFFER = 8 << 20
# Above this, freeing or draining a window can take milliseconds with no overflow.
STALLING_WINDOW = 32 << 20
_AT_PEAK = "`trace collapse` at peak load tells"


def _since_boot(name: str, places: Sequence[Seen]) -> int:
    return sum(seen.after(counters.with_ipv6)[name] for seen in places)


def _helps(places: Sequence[Seen]) -> tuple[str, str]:
    unlimited = [seen for seen in places if not limit(seen)]
    large = [seen for seen in unlimited if largest_buffer(seen) > STALLING_BUFFER]
    if any(seen.rise(COLLAPSED) for seen in large):
        return "yes", "queues in large buffers are being collapsed now"
    if _since_boot(COLLAPSED, large):
        return "maybe", f"large buffers, and collapses since boot: {_AT_PEAK}"
    if len(unlimited) < len(places):
        slices = _since_boot("TcpExtTCPCollapseSlice", places)
        overdrafts = _since_boot("TcpExtTCPCollapseOverdraft", places)
        return "in use", f"{slices} slices and {overdrafts} overdrafts since boot"
    if any(largest_buffer(seen) > STALLING_WINDOW for seen in large):
        return "maybe", f"large buffers can stall on a loss or a close: {_AT_PEAK}"
    if _since_boot(COLLAPSED, places):
        return "no", "tcp_rmem keeps queues too small for a long collapse"
    return "no", "no receive queue has collapsed since boot"


def judge(seen: Seen) -> Iterator[Answer]:
    yield PatchVerdict("tcp", *_helps(seen.scene.everywhere))


CHECK = Check("receive queues", judge, standing=True)
