# SPDX-License-Identifier: GPL-2.0-only
"""What holds a sending connection down."""

from __future__ import annotations

import itertools

from nostall.flows.records import Observation, Sample
from nostall.flows.rules import limits, programs
from nostall.flows.rules.limits import Cause, Verdict, show_rate, unknown
from nostall.flows.rules.receiving import MOST_STRETCH, UNSCALED_WINDOW
from nostall.flows.rules.span import EVEN, NOT_QUEUED, Span
from nostall.units import show_bytes, show_us

# ACKs come back less evenly than the data arrives.
EVEN_ACKS = 0.3
UNEVEN_ACKS = 0.5
BURSTS = 0.65  # as no full path gives, whatever its jitter
# The spread of the rate, over the quarters of the time, up to which it is level.
LEVEL = 0.1
# Less than this is the hosts' own work, as on the loopback.
LEAST_QUEUE_US = 250
# Up to this may be the flow's own bursts on an idle path: 64 KiB at 1 Gb/s takes 520 us.
OWN_BURST_US = 600
# Shares of segments sent again. BBR takes light loss in its stride.
HEAVY_LOSS = 0.015
HEAVY_LOSS_FOR_BBR = 0.12
# A blocked writer wakes when a third of the buffer is free, so a full buffer swings above this.
FULL = 0.6
# With less in use than this, no default tcp_mem is near.
_LITTLE_MEMORY = 32 << 20
_BBR_PAUSE_WINDOW = 4


def judge(seen: Observation) -> Verdict:
    span = Span(seen.samples)
    verdict = (
        _stalled(span)
        or _capped(seen, span)
        or _peer_window(seen, span)
        or _cgroup(seen, span)
        or _program(seen, span)
        or _shaper(seen, span)
        or _send_buffer(seen, span)
        or _loss(seen, span)
        or _path(seen, span)
        or _undecided(span)
    )
    # A deep qdisc can take all that is written, and its queue then looks like the path's.
    held = seen.shaper.backlog if seen.shaper else 0
    if verdict.cause is Cause.PATH and held >= 0.9 * span.median(lambda s: s.in_flight):
        return _holding_back(seen, span) or verdict
    return verdict


def _rate(span: Span) -> float:
    return span.rate(lambda s: s.acked)


def _drained(span: Span) -> float:
    """How often all that was written had been sent, but for a tail that Nagle's rule holds."""
    return span.share(lambda s: s.unsent < s.segment_size)


def _delay(span: Span) -> float:
    """The round trip as a multiple of its minimum."""
    usual, least = span.median(lambda s: s.rtt_us), max(span.last.min_rtt_us, 1)
    return usual / least if usual - least > LEAST_QUEUE_US else 1


def _resent(span: Span) -> int:
    """Jitter sets off some needlessly."""
    return max(
        span.count(lambda s: s.segments_resent) - span.count(lambda s: s.needless_resends), 0
    )


def _delivered(sample: Sample) -> int:
    return sample.delivered


def _unevenness(span: Span) -> float | None:
    if span.last.bbr_estimate:  # its pauses to time the path are no bursts
        runs = itertools.groupby(span.samples, lambda s: s.congestion_window > _BBR_PAUSE_WINDOW)
        span = Span(max((list(run) for _, run in runs), key=len))
    return span.unevenness(_delivered, span.median(lambda s: s.rtt_us))


def _may_queue(span: Span) -> bool:
    return _delay(span) > NOT_QUEUED and (_delay(span) - 1) * span.last.min_rtt_us > OWN_BURST_US


def _spread(values: list[float]) -> float:
    return (max(values) - min(values)) * len(values) / max(sum(values), 1)


def _grown(span: Span) -> str:
    least, usual = span.last.min_rtt_us, span.median(lambda s: s.rtt_us)
    return f"the round trip has grown from {show_us(least)} to {show_us(usual)}"


def _unless_the_path_is_full(span: Span, limit: str, uneven: float) -> Verdict | None:
    """For a flow at a limit of its own, which may be more than the path holds."""
    if not _may_queue(span) or ((unevenness := _unevenness(span)) or 0) >= uneven:
        return None
    # BBR spaces its packets out, whatever limits it.
    if unevenness is None or unevenness > EVEN_ACKS or span.last.bbr_estimate:
        return unknown(f"It fills {limit}, and perhaps the path too.")
    return Verdict(
        Cause.PATH, f"ACKs come at an even pace, and {_grown(span)}, so packets queue on the way."
    )


def shut_window(seen: Observation) -> Verdict | None:
    """It shows however long a round trip is."""
    span = Span(seen.samples)
    if span.share(lambda s: s.unsent > 0 and s.peer_window < s.segment_size) < 0.3:
        return None
    waiting = show_bytes(span.median(lambda s: s.unsent))
    return Verdict(Cause.PEER_WINDOW, f"{waiting} waits, and the other end's window is shut.")


def _stalled(span: Span) -> Verdict | None:
    if _rate(span) == 0 and (resent := span.count(lambda s: s.segments_resent)):
        return Verdict(Cause.LOSS, f"Nothing is acknowledged, after {resent} more attempts.")
    return None


def _capped(seen: Observation, span: Span) -> Verdict | None:
    def sits_at(cap: int) -> bool:
        return 0.85 * cap <= _rate(span) <= 1.1 * cap and cap > 0 and _drained(span) < 0.25

    if sits_at(cap := span.last.pacing_cap):
        evidence = f"Data waits, and the program's SO_MAX_PACING_RATE is {show_rate(cap)}."
        return Verdict(Cause.SOCKET_PACING, evidence)
    for device, cap in seen.rate_caps:
        if sits_at(cap):
            evidence = f"Data waits, and fq on {device} holds each flow to {show_rate(cap)}."
            return Verdict(Cause.QDISC_PACING, evidence)
    return None


def _peer_window(seen: Observation, span: Span) -> Verdict | None:
    # BBR paces itself to just under the window, and then is seldom counted as waiting for it.
    filled = span.share(lambda s: s.unsent > 0 and s.in_flight >= 0.8 * s.peer_window)
    if max(filled, span.rate(lambda s: s.peer_window_us) / 1e6) < 0.5:
        return None
    window = span.median(lambda s: s.peer_window)
    # A reader that falls behind moves its window, and delays its ACKs as a queue would.
    steady = span.share(lambda s: s.peer_window < 0.8 * window) < 0.1
    uneven = EVEN if span.last.bbr_estimate else UNEVEN_ACKS
    roomy = steady and window > 8 * span.last.segment_size
    if roomy and (verdict := _unless_the_path_is_full(span, "the other end's window", uneven)):
        return verdict
    evidence = f"Data waits, with the other end's whole window of {show_bytes(window)} in flight"
    if span.last.window_scale is None and window > 0.9 * UNSCALED_WINDOW:
        here = not seen.settings.window_scaling
        cause = Cause.SCALING_OFF_HERE if here else Cause.SCALING_OFF_ELSEWHERE
        return Verdict(cause, f"{evidence}, the most there is without window scaling.")
    return Verdict(Cause.PEER_WINDOW, f"{evidence}.")


def _cgroup(seen: Observation, span: Span) -> Verdict | None:
    cgroup = seen.full_cgroup
    if cgroup and cgroup.socket_share >= limits.MOSTLY_SOCKETS and _drained(span) >= 0.25:
        return limits.cgroup_full("The program is held up as it writes", cgroup)
    return None


def _blocked(seen: Observation, span: Span) -> float:
    """How often the program could not have written more."""
    waking = seen.settings.notsent_lowat / 2
    return span.share(lambda s: s.send_memory >= FULL * s.send_buffer or s.unsent >= waking)


def _program(seen: Observation, span: Span) -> Verdict | None:
    if _blocked(seen, span) > 0.5:
        return None
    return programs.window_of_sender(span) or _writer(seen, span)


def _answers_in_slow_start(span: Span) -> bool:
    """As after an idle time whose end was not seen."""
    if span.last.bbr_estimate or span.is_still(lambda s: s.received) or _drained(span) > 0.75:
        return False
    windows = [sample.congestion_window for sample in span.samples]
    return max(windows) >= 2 * min(windows)


def _writer(seen: Observation, span: Span) -> Verdict | None:
    # BBR paces at the writer's own rate, and so catches up only when it probes for more.
    catches_up = _drained(span) >= (0.05 if span.last.bbr_estimate else 0.25)
    piles_up = (
        span.median(lambda s: s.unsent)
        > span.median(lambda s: s.in_flight) + span.last.segment_size
    )
    if piles_up or not catches_up:
        return None
    if verdict := programs.out_of_cpu(seen, "TCP has room for more than the program writes"):
        return verdict
    if seen.full_cgroup:
        return limits.cgroup_or_other("Little is written", seen.full_cgroup, "The program")
    if _answers_in_slow_start(span):
        return unknown("The program pauses, but its answers wait for a growing congestion window.")
    return Verdict(
        Cause.WRITER,
        f"What the program writes soon leaves, and its buffer of "
        f"{show_bytes(span.last.send_buffer)} has room for more.",
    )


def _fills_its_buffer(span: Span) -> bool:
    """Whether the buffer stays full, and much of it is needed for the path itself."""
    rtt = min(span.median(lambda s: s.rtt_us), MOST_STRETCH * span.last.min_rtt_us)
    on_the_path = _rate(span) * rtt / 1e6
    return (
        span.share(lambda s: s.send_memory >= FULL * s.send_buffer) >= 0.75
        and any(s.send_memory >= 0.85 * s.send_buffer for s in span.samples)
        and on_the_path >= 0.35 * span.median(lambda s: s.send_buffer)
    )


def _send_buffer(seen: Observation, span: Span) -> Verdict | None:
    if not _fills_its_buffer(span) or _drained(span) < 0.15:
        return None
    if verdict := _unless_the_path_is_full(span, "its buffer", UNEVEN_ACKS):
        return verdict
    buffer, settings = span.last.send_buffer, seen.settings
    full = f"Its buffer of {show_bytes(buffer)} is full, nearly all of it in flight"
    still = span.is_still(lambda s: s.send_buffer)
    capped = still and settings.wmem_max is not None and buffer == 2 * settings.wmem_max
    tuned = still and buffer == settings.tcp_wmem[2]
    if capped and tuned:
        return unknown(
            f"{full}. Both tcp_wmem and SO_SNDBUF's cap, wmem_max, would give that size."
        )
    if capped:
        return Verdict(
            Cause.WMEM_MAX, f"{full}. That is the most that wmem_max lets SO_SNDBUF ask for."
        )
    if tuned:
        return Verdict(Cause.TCP_WMEM, f"{full}. That is tcp_wmem's maximum.")
    # No send buffer grows once TCP is past tcp_mem's first field.
    if verdict := limits.short_of_memory(f"{full}, and may not grow", seen.memory, 0):
        return verdict
    if seen.full_cgroup:
        return limits.cgroup_or_other(f"{full}, and does not grow", seen.full_cgroup, "SO_SNDBUF")
    if not still:
        return unknown(f"{full}, and its size is still changing.")
    if seen.memory.limits is None and seen.memory.used > _LITTLE_MEMORY:
        return unknown(f"{full}. SO_SNDBUF or tcp_mem could do that, and tcp_mem is hidden here.")
    if buffer % 2 or (settings.wmem_max is not None and buffer > 2 * settings.wmem_max):
        return unknown(f"{full}. Today's sysctls do not explain that size: it may be older.")
    locked = Verdict(Cause.SO_SNDBUF, f"{full}. Autotuning would have grown it: SO_SNDBUF is set.")
    return limits.locked_or_short_of_memory(locked, f"{full}, and does not grow", seen.memory)


def _shaper(seen: Observation, span: Span) -> Verdict | None:
    return _holding_back(seen, span) if _drained(span) <= 0.6 else None


def _holding_back(seen: Observation, span: Span) -> Verdict | None:
    if not (shaper := seen.shaper) or shaper.holding < 0.4:
        return None
    # netem disowns a packet as it takes it. Another may hold back only other flows' classes.
    if shaper.kind != "netem" and span.share(lambda s: s.in_this_host > 0) < 0.25:
        return None
    dropped = f", and dropped {shaper.drops} packets" * bool(shaper.drops)
    return Verdict(
        Cause.SHAPER,
        f"Data waits, and this host's own qdisc {shaper.kind} on {shaper.device} held up to "
        f"{show_bytes(shaper.backlog)} back{dropped}.",
    )


def _is_level(span: Span) -> bool:
    """Whether the rate stays the same, or hardly follows the amount in flight."""
    parts = span.parts(4)
    rates = [part.count(_delivered) / part.seconds or _rate(part) for part in parts]
    in_flight = _spread([part.median(lambda s: s.in_flight) for part in parts])
    return _spread(rates) <= min(max(LEVEL, in_flight / 2.5), 2.5 * LEVEL)


def _loss(seen: Observation, span: Span) -> Verdict | None:
    resent, sent = _resent(span), span.count(lambda s: s.segments_sent)
    if not resent or _drained(span) > 0.5:
        return None
    if (
        (drops := seen.host_drops)
        and drops.packets >= resent / 4
        and resent >= HEAVY_LOSS * sent / 3
    ):
        return Verdict(
            Cause.HOST_DROPS,
            f"{resent} of {sent} segments were sent again, while this host dropped {drops.packets} "
            f"packets in {drops.place}.",
        )
    if span.last.bbr_estimate:
        held_down = resent >= HEAVY_LOSS_FOR_BBR * sent
    elif _delay(span) <= NOT_QUEUED:
        held_down = True  # a full path drops packets too, but only after its queue has filled
    else:
        losses = sum(b.segments_resent != a.segments_resent for a, b in span.steps())
        often = resent >= HEAVY_LOSS * sent or losses >= 3
        held_down = often and (_unevenness(span) or 1) >= UNEVEN_ACKS and not _is_level(span)
    if not held_down:
        return None
    window = span.median(lambda s: s.congestion_window * s.segment_size)
    return Verdict(
        Cause.LOSS,
        f"{resent} of {sent} segments were sent again, and the congestion window stays near "
        f"{show_bytes(window)}.",
    )


def _path(seen: Observation, span: Span) -> Verdict | None:
    if span.share(lambda s: s.in_flight > 0) < 0.9 or not _rate(span):
        return None
    # Held down by its buffer or its writer, a flow keeps a level rate too.
    if _blocked(seen, span) < 0.7 or _drained(span) >= (0.08 if _fills_its_buffer(span) else 0.2):
        return None
    if estimate := span.median(lambda s: s.bbr_estimate):
        if span.growth(lambda s: s.bbr_estimate) >= 1.2 or _rate(span) < 0.7 * estimate:
            return None
        evidence = f"Data waits, and BBR finds that the path carries {show_rate(estimate)}."
        return Verdict(Cause.PATH, evidence)
    if not _may_queue(span):
        return None
    unevenness, (first, _, _, last) = _unevenness(span), span.parts(4)
    if _is_level(span) and (unevenness or 0) < BURSTS:
        sign = "the rate stays level whatever is in flight"
    # Others' traffic moves the rate about. A paced flow that still speeds up is even too.
    elif (unevenness or 1) <= EVEN_ACKS and _rate(last) <= (1 + LEVEL) * _rate(first):
        sign = "ACKs come at an even pace"
    else:
        return None
    evidence = f"Data waits, {sign}, and {_grown(span)}, so packets queue on the way."
    return Verdict(Cause.PATH, evidence)


def _undecided(span: Span) -> Verdict:
    if span.growth(lambda s: s.congestion_window) > 1.05:
        return unknown("Its congestion window is still growing.")
    return unknown("No one limit held for most of the time.")
