# SPDX-License-Identifier: GPL-2.0-only
"""What holds down connections that are too short to sample, from their totals as they end."""

from __future__ import annotations

from collections.abc import Sequence

from nostall.flows.records import Closing
from nostall.flows.rules.limits import Cause, Verdict, unknown
from nostall.flows.rules.sending import HEAVY_LOSS
from nostall.units import show_bytes, show_us

LEAST_CONNECTIONS = 3


def judge(closings: Sequence[Closing]) -> Verdict | None:
    """None for too few to tell anything."""
    if (count := len(closings)) < LEAST_CONNECTIONS:
        return None
    total = Closing(*map(sum, zip(*closings)))
    # One client on a bad link must not speak for the service.
    many = max(LEAST_CONNECTIONS, count / 10)
    lossy = sum(each.resent > 0 for each in closings)
    if lossy >= many and total.resent >= HEAVY_LOSS * total.sent:
        return Verdict(
            Cause.LOSS,
            f"{lossy} of them met loss, and {total.resent / total.sent:.1%} of the bytes were "
            "sent again.",
        )
    if total.busy_us and total.peer_window_us >= total.busy_us / 2:
        share = total.peer_window_us / total.busy_us
        return Verdict(
            Cause.PEER_WINDOW, f"They wait for the other end's window {share:.0%} of the time."
        )
    if (gaps := sum(each.out_of_order > 0 for each in closings)) >= many:
        return Verdict(Cause.PEER, f"In {gaps} of them data arrived out of order, as after a loss.")
    if lossy >= many:
        return unknown(f"{lossy} of them met loss, though little was sent again.")
    size = sorted(each.sent + each.received for each in closings)[count // 2]
    rtt = sorted(each.min_rtt_us for each in closings)[count // 2]
    return Verdict(
        Cause.ROUND_TRIPS,
        f"A typical one moves {show_bytes(size)} without loss, at a round trip of {show_us(rtt)}.",
    )
