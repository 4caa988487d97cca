# SPDX-License-Identifier: GPL-2.0-only
"""What the scripted peer can do to a kernel that has a whole window in flight to it."""

import time

from nostall.errors import CheckFailedError
from nostall.sysctl.host import live
from nostall_bench.tcp.events.settings import Timings
from nostall_bench.tcp.events.timing import longest_hold
from nostall_bench.tcp.flight import Flight
from nostall_bench.tcp.peer import RST, WIRE_MSS, Peer

SMALL_WRITE = 1000
# The slowest of our guests sends this many small writes in a second.
WRITES_PER_SECOND = 10_000


def _launched(peer: Peer, window: int, small: bool, timeout_seconds: int = 100) -> Flight:
    # A probe for a lost tail would restart the timeout.
    live.path_of("net.ipv4.tcp_early_retrans").write_text("0")
    flight = Flight(peer, timeout_seconds)
    if small:
        flight.launch_small_writes(window, SMALL_WRITE)
    else:
        flight.launch(window)
    return flight


def _expect_most(flight: Flight, segments: int, what: str) -> None:
    if segments < 0.9 * flight.segments_in_flight:
        raise CheckFailedError(f"only {segments} of {flight.segments_in_flight} segments {what}")


def _timed_ack(flight: Flight) -> Timings:
    timings = Timings(sender_ns=longest_hold(flight.acknowledge))
    if flight.unacknowledged:
        raise CheckFailedError(f"the ACK left {flight.unacknowledged} bytes")
    return timings


def ack_after_loss(peer: Peer, window: int) -> Timings:
    flight = _launched(peer, window, small=False)
    flight.acknowledge_all_but_the_first()
    return _timed_ack(flight)


def ack_all(peer: Peer, window: int, small: bool = False) -> Timings:
    return _timed_ack(_launched(peer, window, small))


def reset(peer: Peer, window: int, small: bool = False) -> Timings:
    _launched(peer, window, small)
    return Timings(sender_ns=longest_hold(lambda: peer.send(0, 0, RST)))


def sack(peer: Peer, window: int, small: bool = False) -> Timings:
    flight = _launched(peer, window, small)
    first = SMALL_WRITE if small else WIRE_MSS
    longest = longest_hold(lambda: flight.acknowledge_selectively(first, flight.size))
    _expect_most(flight, flight.segments_sacked, "were acknowledged")
    return Timings(sender_ns=longest)


def rack(peer: Peer, window: int, small: bool = False) -> Timings:
    """Only the last segments arrive, which tells the sender that all before them are lost."""
    flight = _launched(peer, window, small)
    last = flight.size - 4 * (SMALL_WRITE if small else WIRE_MSS)
    longest = longest_hold(lambda: flight.acknowledge_selectively(last, flight.size))
    _expect_most(flight, flight.segments_lost, "were marked as lost")
    return Timings(sender_ns=longest)


def timeout(peer: Peer, window: int, small: bool = False) -> Timings:
    seconds = 3 + small * window // SMALL_WRITE // WRITES_PER_SECOND
    due = time.monotonic() + seconds
    flight = _launched(peer, window, small, seconds)
    time.sleep(max(0, due - time.monotonic() - 0.5))

    def wait() -> None:
        if flight.segments_lost:
            raise CheckFailedError("the timeout came before it was timed: is this machine busy?")
        while not flight.segments_lost:
            time.sleep(0.1)

    longest = longest_hold(wait)
    _expect_most(flight, flight.segments_lost, "were marked as lost")
    return Timings(sender_ns=longest)
