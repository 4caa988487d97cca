# SPDX-License-Identifier: GPL-2.0-only
"""Connections that spend their time waiting: for a timeout, a delayed ACK, or a new slow start."""

from __future__ import annotations

from nostall.flows.records import Observation, Sample
from nostall.flows.rules.limits import Cause, Verdict
from nostall.flows.rules.span import Span
from nostall.units import show_bytes, show_us

# tcp_mtu_probing falls back to segments of this size.
BASE_SEGMENT = 1024
# A delayed ACK takes 40 ms or more, and each exchange two segments.
MOST_STALLED_SEGMENTS = 60
# On a shorter path, a few more round trips go unnoticed.
FAR_US = 5000


def judge(seen: Observation) -> Verdict | None:
    span = Span(seen.samples)
    return _black_hole(seen, span) or _nagle(span) or _idle_restart(seen, span)


def _black_hole(seen: Observation, span: Span) -> Verdict | None:
    last, size = span.last, span.last.segment_size
    stuck = last.timeouts >= 2 and span.is_still(lambda s: s.acked)
    # If full segments once got through, the other end is more likely gone.
    only_small_ones = last.acked <= max(2 * size, last.delivered * size // 2)
    full_at_the_head = min(last.in_flight, last.peer_window) >= size > BASE_SEGMENT
    if not (stuck and only_small_ones and full_at_the_head) or seen.settings.mtu_probing:
        return None
    return Verdict(
        Cause.BLACK_HOLE,
        f"The handshake worked, but a full segment of {size} bytes has timed out {last.timeouts} "
        "times in a row. Full-size packets seem to vanish on the way.",
    )


def _nagle(span: Span) -> Verdict | None:
    def holds_a_tail(sample: Sample) -> bool:
        small = (
            0 < sample.unsent < sample.segment_size and 0 < sample.in_flight < sample.segment_size
        )
        return small and sample.peer_window > sample.unacked and not sample.timeouts

    answers = sum(later.received > earlier.received for earlier, later in span.steps())
    held = span.share(holds_a_tail)
    if held < 0.3 or answers < 3 or span.rate(lambda s: s.segments_sent) > MOST_STALLED_SEGMENTS:
        return None
    return Verdict(
        Cause.NAGLE,
        f"For {held:.0%} of the time, Nagle's rule holds the end of a message back until its "
        "beginning is acknowledged, and the other end delays that ACK.",
    )


def _idle_restart(seen: Observation, span: Span) -> Verdict | None:
    last = span.last
    applies = seen.settings.slow_start_after_idle and not last.bbr_estimate
    # With no requests, nobody waits for a burst: the program pauses to keep to a rate of its own.
    if not applies or last.min_rtt_us < FAR_US or span.is_still(lambda s: s.received):
        return None
    for number, (idle, woken) in enumerate(span.steps()):
        fell = woken.congestion_window <= 0.6 * idle.congestion_window
        if idle.unacked or not fell or woken.segments_resent != idle.segments_resent:
            continue
        # It costs round trips only if more is to be sent than the new window holds.
        later = span.samples[number + 1 : number + 4]
        if any(
            s.unsent >= s.segment_size and s.segments_resent == idle.segments_resent for s in later
        ):
            before, after = (s.congestion_window * s.segment_size for s in (idle, woken))
            return Verdict(
                Cause.IDLE_RESTART,
                f"After an idle time and no loss, its congestion window fell from "
                f"{show_bytes(before)} to {show_bytes(after)}. Data waits while it grows back, "
                f"one doubling every {show_us(woken.rtt_us)}.",
            )
    return None
