# SPDX-License-Identifier: GPL-2.0-only
"""What holds a receiving connection down."""

from __future__ import annotations

from nostall.flows import limits
from nostall.flows.limits import Cause, Verdict, show_rate, unknown
from nostall.flows.records import Observation, Sample
from nostall.flows.span import Span
from nostall.units import show_bytes, show_us

# A flow that its window limits brings one window each round trip. Measured against the path's
# least round trip, a full path's queue lowers that share, and so cannot pass for a small buffer.
WINDOW_FILLED = 0.8
WINDOW_TO_SPARE = 0.68
UNSCALED_WINDOW = 65535


def _window(sample: Sample) -> int:
    """What it offers with an empty queue."""
    largest = UNSCALED_WINDOW << (sample.window_scale or 0)
    return max(min(sample.window_threshold, largest), 1)


def _least_rtt(span: Span) -> int:
    """A receiver's own minimum may be the handshake's alone, which can wait for ARP."""
    return min(span.last.min_rtt_us, *(s.receiver_rtt_us or s.min_rtt_us for s in span.samples))


def judge(seen: Observation) -> Verdict:
    span = Span(seen.samples)
    if verdict := _reader(span):
        return verdict
    if not span.last.min_rtt_us:
        return unknown("The kernel has not measured the round trip of this connection.")
    window = span.median(_window)
    arriving = span.rate(lambda s: s.received) * _least_rtt(span) / 1e6
    if span.count(lambda s: s.dropped) and (verdict := _memory("It drops what arrives", seen)):
        return verdict
    if span.share(lambda s: s.unread > _window(s) / 2) > 0.25:
        return unknown("The program falls behind at times, and catches up at others.")
    if arriving < WINDOW_TO_SPARE * window:
        return _with_window_to_spare(span, arriving, window)
    if arriving < WINDOW_FILLED * window:
        return unknown(
            f"Its window of {show_bytes(window)} is nearly used, but the path may be full as well."
        )
    return _window_bound(seen, span, window)


def _reader(span: Span) -> Verdict | None:
    def is_backed_up(sample: Sample) -> bool:
        return sample.unread > 0 and sample.receive_memory > sample.receive_buffer / 3

    if span.share(is_backed_up) < 0.75:
        return None
    read = span.rate(lambda s: s.received - s.unread)
    return Verdict(
        Cause.READER,
        f"{show_bytes(span.median(lambda s: s.unread))} waits unread in a buffer of "
        f"{show_bytes(span.last.receive_buffer)}, and the program takes {show_rate(max(read, 0))}.",
    )


def _with_window_to_spare(span: Span, arriving: float, window: float) -> Verdict:
    if span.count(lambda s: s.dropped):
        return unknown("This socket drops segments, though its program keeps up.")
    gaps = " Some arrives out of order, as after a loss." * bool(
        span.count(lambda s: s.out_of_order)
    )
    return Verdict(
        Cause.PEER,
        f"The program keeps up, and the path brings {show_bytes(round(arriving))} each round trip "
        f"where this end offers {show_bytes(window)}.{gaps}",
    )


def _memory(symptom: str, seen: Observation) -> Verdict | None:
    if verdict := limits.short_of_memory(symptom, seen.memory, 1):
        return verdict
    return limits.cgroup_full(symptom, seen.full_cgroup) if seen.full_cgroup else None


def _window_bound(seen: Observation, span: Span, window: float) -> Verdict:
    last, settings = span.last, seen.settings
    buffer = last.receive_buffer
    filled = f"A full window of {show_bytes(window)} arrives every {show_us(_least_rtt(span))}"
    if last.window_scale is None and window > 0.9 * UNSCALED_WINDOW:
        cause = Cause.SCALING_OFF_ELSEWHERE if settings.window_scaling else Cause.SCALING_OFF_HERE
        return Verdict(cause, f"{filled}, the most there is without window scaling.")
    if window < buffer / 5:
        return _memory(f"{filled}, and the kernel keeps it that small", seen) or unknown(
            f"{filled}, though the buffer has {show_bytes(buffer)}. TCP_WINDOW_CLAMP, a route's "
            "`window` or memory pressure could do that."
        )
    if not span.is_still(lambda s: s.receive_buffer) or span.growth(_window) > 1.2:
        return unknown("Its window is still growing.")

    sized = f"{filled}, and the buffer stays at {show_bytes(buffer)}"
    capped = settings.rmem_max is not None and buffer == 2 * settings.rmem_max
    tuned = buffer == settings.tcp_rmem[2 if settings.autotuning else 1]
    if capped and tuned:
        return unknown(f"{sized}, which both tcp_rmem and SO_RCVBUF's cap, rmem_max, would give.")
    if capped:
        return Verdict(Cause.RMEM_MAX, f"{sized}, the most that rmem_max lets SO_RCVBUF ask for.")
    if tuned and settings.autotuning:
        return Verdict(Cause.TCP_RMEM, f"{sized}, tcp_rmem's maximum.")
    if tuned:
        return Verdict(Cause.NO_AUTOTUNING, f"{sized}, as tcp_moderate_rcvbuf is 0.")
    if verdict := limits.short_of_memory(sized, seen.memory, 1):
        return verdict
    if seen.full_cgroup:
        return limits.cgroup_or_other(sized, seen.full_cgroup, "SO_RCVBUF")
    # The kernel doubles what a program asks for, up to the cap.
    if buffer % 2 or (settings.rmem_max is not None and buffer > 2 * settings.rmem_max):
        return unknown(f"{sized}, which today's sysctls do not explain. It may be older than they.")
    return Verdict(Cause.SO_RCVBUF, f"{sized}, where autotuning would not leave it.")
