# SPDX-License-Identifier: GPL-2.0-only
"""From what was seen of a connection to its direction, its rate and its limit."""

from __future__ import annotations

from typing import Literal, NamedTuple

from nostall.flows import receiving, sending
from nostall.flows.limits import Verdict, unknown
from nostall.flows.records import Observation
from nostall.flows.span import Span
from nostall.units import show_us

LEAST_SAMPLES = 12
LEAST_ROUND_TRIPS = 4
# Less than this, moved or waiting, is a conversation and not a transfer.
LEAST_BYTES = 16 << 10


class Assessment(NamedTuple):
    direction: Literal["sending", "receiving"]
    rate: float  # bytes per second
    rtt_us: int
    verdict: Verdict


def assess(seen: Observation) -> Assessment:
    span = Span(seen.samples)
    sent, received = span.rise(lambda s: s.acked), span.rise(lambda s: s.received)
    sends = sent + span.last.unacked > received + span.last.unread
    moved, waiting = (sent, span.last.unacked) if sends else (received, span.last.unread)
    # The other figure is measured only on what this end sends.
    rtt = round(span.median(lambda s: s.rtt_us if sends else s.receiver_rtt_us or s.rtt_us))
    if len(seen.samples) < LEAST_SAMPLES:
        verdict = unknown("It ended too soon after the sampling began.")
    elif moved + waiting < LEAST_BYTES:
        verdict = unknown("It moved too little to run into any limit.")
    elif span.seconds * 1e6 < LEAST_ROUND_TRIPS * span.last.min_rtt_us:
        verdict = unknown(f"A round trip takes {show_us(rtt)}: sample for longer.")
    else:
        verdict = (sending if sends else receiving).judge(seen)
    return Assessment("sending" if sends else "receiving", moved / span.seconds, rtt, verdict)
