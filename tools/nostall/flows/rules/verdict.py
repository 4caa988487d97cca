# SPDX-License-Identifier: GPL-2.0-only
"""From what was seen of a connection to its direction, its rate and its limit."""

from __future__ import annotations

from typing import Literal, NamedTuple

from nostall.flows.records import Observation
from nostall.flows.rules import receiving, sending, stalls
from nostall.flows.rules.limits import Cause, Verdict, unknown
from nostall.flows.rules.span import Span
from nostall.units import show_us

LEAST_SAMPLES = 12
LEAST_ROUND_TRIPS = 4
# Less than this, moved or waiting, is a conversation and not a transfer.
LEAST_BYTES = 16 << 10
_OF_A_SUBFLOW = (Cause.LOSS, Cause.PATH, Cause.SHAPER, Cause.HOST_DROPS, Cause.BLACK_HOLE)


class Assessment(NamedTuple):
    direction: Literal["sending", "receiving"]
    rate: float  # bytes per second
    rtt_us: int
    verdict: Verdict
    moved: int


def assess(seen: Observation) -> Assessment:
    span = Span(seen.samples)
    sent, received = span.rise(lambda s: s.acked), span.rise(lambda s: s.received)
    sends = sent + span.last.unacked > received + span.last.unread
    moved, waiting = (sent, span.last.unacked) if sends else (received, span.last.unread)
    rtt = round(span.median(lambda s: s.rtt_us) if sends else receiving.round_trip(span))
    least_rtt = span.last.min_rtt_us if sends else receiving.least_rtt(span)
    if len(seen.samples) < LEAST_SAMPLES:
        verdict = unknown("It began too late, or ended too soon, for enough samples.")
    elif stall := stalls.judge(seen):
        verdict = stall
    elif moved + waiting < LEAST_BYTES:
        verdict = unknown("It moved too little to run into any limit.")
    elif backed_up := (sending.shut_window if sends else receiving.slow_reader)(seen):
        verdict = backed_up
    elif span.seconds * 1e6 < LEAST_ROUND_TRIPS * least_rtt:
        verdict = unknown(f"A round trip takes {show_us(rtt)}: sample for longer.")
    else:
        verdict = (sending if sends else receiving).judge(seen)
    if span.last.is_subflow and verdict.cause not in _OF_A_SUBFLOW:
        verdict = unknown("This is a subflow of MPTCP, whose buffers and program it does not show.")
    return Assessment(
        "sending" if sends else "receiving", moved / span.seconds, rtt, verdict, moved
    )
