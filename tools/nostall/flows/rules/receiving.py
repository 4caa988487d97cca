# SPDX-License-Identifier: GPL-2.0-only
"""What holds a receiving connection down."""

from __future__ import annotations

import math

from nostall.flows.records import Observation, Sample
from nostall.flows.rules import limits, programs
from nostall.flows.rules.limits import Cause, Verdict, show_rate, unknown
from nostall.flows.rules.span import EVEN, NOT_QUEUED, Span
from nostall.units import show_bytes, show_us

# A flow that its window limits brings about one window each round trip.
WINDOW_FILLED = 0.68
WINDOW_TO_SPARE = 0.6
# Jitter or a new route can lengthen a round trip this much. More is a wait of some other kind.
MOST_STRETCH = 6
# Bursts this much faster than the mean show that the path carries more. Others' traffic, which
# comes and goes, leaves smaller ones.
ROOM_ON_THE_PATH = 1.6
GAPS = 0.42  # the unevenness that others' traffic does not explain
FEW_SEGMENTS = 24  # too few to show a burst
UNSCALED_WINDOW = 65535


def _window(sample: Sample) -> int:
    """What it offers with an empty queue."""
    largest = UNSCALED_WINDOW << (sample.window_scale or 0)
    return max(min(sample.window_threshold, largest), 1)


def least_rtt(span: Span) -> int:
    """A receiver's own minimum may be the handshake's alone, which can wait for ARP or a repeat."""
    return min(span.last.min_rtt_us, *(s.receiver_rtt_us or s.min_rtt_us for s in span.samples))


def round_trip(span: Span) -> float:
    """To show. A receiver's estimate includes the pauses of a sender that has little to send."""
    estimate = span.median(lambda s: s.receiver_rtt_us)
    arriving = span.rate(lambda s: s.received) * estimate / 1e6
    if estimate and arriving >= WINDOW_TO_SPARE * span.median(_window):
        return estimate
    return min(span.median(lambda s: s.rtt_us), estimate or math.inf)


def judge(seen: Observation) -> Verdict:
    span = Span(seen.samples)
    if not span.last.min_rtt_us:
        return unknown("The kernel has not measured the round trip of this connection.")
    if span.count(lambda s: s.dropped) and (verdict := _memory("It drops what arrives", seen)):
        return verdict
    if span.share(lambda s: s.unread > _window(s) / 2) > 0.25:
        return unknown("The program falls behind at times, and catches up at others.")
    window, least = span.median(_window), least_rtt(span)
    rtt = min(span.median(lambda s: s.receiver_rtt_us or least), MOST_STRETCH * least)
    arriving = span.rate(lambda s: s.received) * rtt / 1e6
    if arriving < WINDOW_TO_SPARE * window:
        return (
            _dropped_here(seen, span)
            or programs.window_of_receiver(span, rtt)
            or _with_window_to_spare(span, arriving, window)
        )
    nearly = f"Its window of {show_bytes(window)} is nearly used, but the path may be full as well."
    if arriving < WINDOW_FILLED * window:
        return unknown(nearly)
    unevenness = span.unevenness(lambda s: s.segments_received, rtt)
    stretched = rtt > NOT_QUEUED * least
    if unevenness is None:
        return unknown(nearly) if stretched else _window_bound(seen, span, window, rtt)
    has_room = span.peak(lambda s: s.segments_received, rtt) >= ROOM_ON_THE_PATH
    few = window < FEW_SEGMENTS * span.last.segment_size
    if has_room or unevenness > (EVEN / 2 if not stretched else EVEN if few else GAPS):
        return _window_bound(seen, span, window, rtt)
    if unevenness > (EVEN / 2 if few else EVEN) or not stretched:
        return unknown(nearly)
    return Verdict(
        Cause.PEER,
        f"Data arrives at an even pace, and the round trip has grown from {show_us(least)} to "
        f"{show_us(rtt)}: the path is full, and a larger window would only queue there.",
    )


def _dropped_here(seen: Observation, span: Span) -> Verdict | None:
    drops, gaps = seen.host_drops, span.count(lambda s: s.out_of_order)
    # One drop puts up to a window's worth out of order.
    if (
        not drops
        or not gaps
        or drops.packets * span.median(_window) < gaps * span.last.segment_size
    ):
        return None
    return Verdict(
        Cause.HOST_DROPS,
        f"{gaps} segments arrived after a gap, while this host dropped {drops.packets} packets in "
        f"{drops.place}.",
    )


def slow_reader(seen: Observation) -> Verdict | None:
    """The queue shows this however long a round trip is."""
    span = Span(seen.samples)
    read = span.rate(lambda s: s.received - s.unread)
    if span.share(lambda s: s.unread > 0 and s.receive_memory > s.receive_buffer / 3) >= 0.75:
        if verdict := programs.out_of_cpu(seen, "The program reads too slowly"):
            return verdict
    elif read > 0 or not span.samples[0].unread:  # a large buffer takes a while to fill
        return None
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


def _window_bound(seen: Observation, span: Span, window: float, rtt: float) -> Verdict:
    last, settings = span.last, seen.settings
    buffer = last.receive_buffer
    filled = f"A full window of {show_bytes(window)} arrives every {show_us(rtt)}"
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
    locked = Verdict(Cause.SO_RCVBUF, f"{sized}, where autotuning would not leave it.")
    return limits.locked_or_short_of_memory(locked, sized, seen.memory)
