# SPDX-License-Identifier: GPL-2.0-only
"""Limits inside a program, which leave TCP's own windows open: its CPU time, and its own window."""

from __future__ import annotations

from typing import NamedTuple

from nostall.flows.records import Observation, Sample
from nostall.flows.rules.limits import Cause, Verdict, unknown
from nostall.flows.rules.span import EVEN, Span
from nostall.units import show_bytes

BUSY = 0.85
_LEAST_QUIET_STEPS = 6
_DELAYED_ACK_US = 40_000


class _Window(NamedTuple):
    name: str
    size: int
    least_used: int  # each round trip, when it is the limit
    renewed_after: range  # bytes


# HTTP/2 programs renew theirs when half is used, and OpenSSH after about 100 KiB.
_USUAL = (
    _Window("HTTP/2's initial window of 64 KiB", 64 << 10, 26_000, range(12 << 10, 48 << 10)),
    _Window("ssh's window of 2 MiB", 2 << 20, 1_250_000, range(1 << 20)),
)


def out_of_cpu(seen: Observation, symptom: str) -> Verdict | None:
    if not (cpu := seen.cpu):
        return None
    if cpu.throttled_cgroup:
        state = f"the CPU quota of the cgroup {cpu.throttled_cgroup} stops it again and again"
    elif cpu.running + cpu.queued >= BUSY:
        state = f"a thread runs {cpu.running:.0%} of the time, and waits for a CPU {cpu.queued:.0%}"
    else:
        return None
    return Verdict(Cause.CPU, f"{symptom}: {state}.")


def _written(sample: Sample) -> int:
    return sample.acked + sample.unacked


def _writes_only_when_answered(span: Span) -> bool:
    quiet = [(a, b) for a, b in span.steps() if a.received == b.received]
    seconds = sum(b.at_us - a.at_us for a, b in quiet) / 1e6
    unasked = sum(_written(b) - _written(a) for a, b in quiet)
    return len(quiet) >= _LEAST_QUIET_STEPS and unasked < 0.15 * span.rate(_written) * seconds


def _or_something_else(window: str) -> Verdict:
    return unknown(f"What moves each round trip is near {window}, but may have another limit.")


def window_of_sender(span: Span) -> Verdict | None:
    """For a sender whose buffer has room."""
    rtt_us, ceiling = span.median(lambda s: s.rtt_us), max(s.unacked for s in span.samples)
    answers = sum(a.received != b.received for a, b in span.steps())
    if answers < min(0.4 * span.seconds * 1e6 / max(rtt_us, 1), len(span.samples) / 3):
        return None
    # Up to half of a window may be acknowledged, and yet to be renewed.
    near = next((each for each in _USUAL if 0.5 <= ceiling / each.size <= 1.05), None)
    always_answered = len(span.samples) - answers <= _LEAST_QUIET_STEPS
    if span.share(lambda s: s.unacked > 0) >= 0.7 and (
        _writes_only_when_answered(span)
        or (always_answered and near and ceiling >= 0.9 * near.size)
    ):
        return Verdict(
            Cause.PROGRAM_WINDOW,
            "TCP has room, but the program writes only as the other end answers, and keeps at most "
            f"{show_bytes(ceiling)} on the way, as the window of HTTP/2 or ssh does.",
        )
    return _or_something_else(near.name) if near else None


def window_of_receiver(span: Span, estimate_us: float) -> Verdict | None:
    """For a receiver whose TCP window has room. It can tell only the usual sizes."""
    if not (messages := span.count(lambda s: s.segments_sent)):
        return None
    # Its own messages time the path, but may wait for a delayed ACK. The kernel's estimate for
    # receivers misses a longer route while each burst begins with a small segment, as nginx's do.
    own_us = span.median(lambda s: s.rtt_us)
    rtt_us = own_us if own_us >= 3 * _DELAYED_ACK_US else min(own_us, estimate_us)
    rate, per_message = span.rate(lambda s: s.received), span.rise(lambda s: s.received) // messages
    arriving, at_most = rate * rtt_us / 1e6, rate * own_us / 1e6
    in_bursts = (span.unevenness(lambda s: s.segments_received, rtt_us) or 0) > EVEN
    for window in _USUAL:
        if per_message not in window.renewed_after or arriving > 1.1 * window.size:
            continue
        if in_bursts and arriving >= window.least_used:
            return Verdict(
                Cause.PROGRAM_WINDOW,
                f"TCP's window has room, but {show_bytes(round(arriving))} arrives each round "
                f"trip, in step with this program's own small messages. That fits {window.name}.",
            )
        # Jitter and the sender's pacing make a window's turn longer than a round trip.
        if 1.5 * at_most >= window.least_used:
            return _or_something_else(window.name)
    return None
