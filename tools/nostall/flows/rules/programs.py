# SPDX-License-Identifier: GPL-2.0-only
"""Limits inside a program, which leave TCP's own windows open: its CPU time, and its own window."""

from __future__ import annotations

from nostall.flows.records import Observation, Sample
from nostall.flows.rules.limits import Cause, Verdict
from nostall.flows.rules.span import EVEN, Span
from nostall.units import show_bytes

BUSY = 0.85
HTTP2_WINDOW, SSH_WINDOW = 64 << 10, 2 << 20
_LEAST_QUIET_STEPS = 6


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


def window_of_sender(span: Span) -> Verdict | None:
    """For a sender whose buffer has room."""
    rtt_us, ceiling = span.median(lambda s: s.rtt_us), max(s.unacked for s in span.samples)
    answers = sum(a.received != b.received for a, b in span.steps())
    answered = answers >= min(0.4 * span.seconds * 1e6 / max(rtt_us, 1), len(span.samples) / 3)
    if not answered or span.share(lambda s: s.unacked > 0) < 0.7:
        return None
    is_known = any(0.9 * each <= ceiling <= 1.05 * each for each in (HTTP2_WINDOW, SSH_WINDOW))
    always_answered = len(span.samples) - answers <= _LEAST_QUIET_STEPS
    if not (_writes_only_when_answered(span) or (is_known and always_answered)):
        return None
    return Verdict(
        Cause.PROGRAM_WINDOW,
        f"TCP has room, but the program writes only as the other end answers, and keeps at most "
        f"{show_bytes(ceiling)} on the way, as the window of HTTP/2 or ssh does.",
    )


def window_of_receiver(span: Span, rtt_us: float) -> Verdict | None:
    """For a receiver whose TCP window has room. It can tell only the two usual sizes."""
    if not (messages := span.count(lambda s: s.segments_sent)):
        return None
    # It sends, so its own figure is fresh, and leaves out the sender's waits.
    rtt_us = min(rtt_us, span.median(lambda s: s.rtt_us))
    arriving = span.rate(lambda s: s.received) * rtt_us / 1e6
    per_message = span.rise(lambda s: s.received) / messages
    # HTTP/2 programs renew theirs when half is used, and OpenSSH after about 100 KiB.
    if 0.4 * HTTP2_WINDOW <= arriving <= 1.1 * HTTP2_WINDOW and 12 << 10 <= per_message <= 48 << 10:
        window = f"HTTP/2's initial window of {show_bytes(HTTP2_WINDOW)}"
    elif 0.6 * SSH_WINDOW <= arriving <= 1.1 * SSH_WINDOW and per_message <= SSH_WINDOW / 2:
        window = f"ssh's window of {show_bytes(SSH_WINDOW)}"
    else:
        return None
    unevenness = span.unevenness(lambda s: s.segments_received, rtt_us)
    if unevenness is None or unevenness <= EVEN:
        return None
    return Verdict(
        Cause.PROGRAM_WINDOW,
        f"TCP's window has room, but {show_bytes(round(arriving))} arrives each round trip, in "
        f"step with this program's own small messages. That fits {window}.",
    )
