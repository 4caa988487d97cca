# SPDX-License-Identifier: GPL-2.0-only
"""One event from the scripted peer, timed with all that the kernel defers from it.

`python -m nostall_bench.tcp.events.scripted EVENT WINDOW_BYTES` prints its timings as JSON.
"""

import contextlib
import functools
import json
import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterable

from nostall import process
from nostall.errors import CheckFailedError, NostallError
from nostall.proc import counters
from nostall_bench.net import transfer
from nostall_bench.tcp.card import CardPeer
from nostall_bench.tcp.events.settings import Timings
from nostall_bench.tcp.flight import Flight
from nostall_bench.tcp.peer import FIN, MSS, RST, WARM_UP, WIRE_MSS, Peer

COVERED = 65_000
AFTERMATH_SECONDS = 1
LARGEST_BUFFER = 2**31 - 2**24


def longest_hold(event: Callable[[], object]) -> int:
    waiter = transfer.script(transfer.source("nostall_bench.tcp.events", "waiter.py"))
    with process.background(*waiter, stdout=subprocess.PIPE) as child:
        assert child.stdout
        if not child.stdout.readline():
            raise NostallError("the waiter did not start: see its message above")
        event()
        # Reading the counters holds the CPU too, so that waits until the end.
        time.sleep(AFTERMATH_SECONDS)
        child.send_signal(signal.SIGUSR1)
        longest = int(child.stdout.readline())
    now = counters.of_process()
    if now["TcpExtTCPCollapsePurgeQueued"] > now["TcpExtTCPCollapsePurgeDone"]:
        raise CheckFailedError("the kernel's worker had not finished: is this machine busy?")
    return longest


def _expect(peer: Peer, accepted: int) -> None:
    if peer.accepted != accepted:
        raise CheckFailedError(f"the kernel took {peer.accepted} bytes, not {accepted}")


def _open(peer: Peer, window: int) -> None:
    """With a buffer that nothing here overflows."""
    peer.stream = bytes(window + WARM_UP + 2**20)
    peer.connect(min(4 * window + 2**26, LARGEST_BUFFER))


def _send(peer: Peer, offsets: Iterable[int], length: int) -> None:
    for offset in offsets:
        peer.send(offset, length)


def _last(peer: Peer, offset: int, length: int, flags: int = 0) -> Timings:
    return Timings(receiver_ns=longest_hold(lambda: peer.send(offset, length, flags)))


def fill(peer: Peer, window: int, length: int) -> Timings:
    _open(peer, window)
    offsets = range(WARM_UP + WIRE_MSS, WARM_UP + window, length)
    _send(peer, offsets, length)
    timings = _last(peer, WARM_UP, WIRE_MSS)
    _expect(peer, offsets[-1] + length)
    return timings


def close(peer: Peer, window: int) -> Timings:
    _open(peer, window)
    offsets = range(WARM_UP, WARM_UP + window, WIRE_MSS)
    _send(peer, offsets, WIRE_MSS)
    _expect(peer, offsets[-1] + WIRE_MSS)
    return Timings(receiver_ns=longest_hold(peer.socket.close))


def fin(peer: Peer, window: int) -> Timings:
    """Here the window is the memory that the packets take."""
    _open(peer, window)
    peer.send(WARM_UP + 1, 1)
    _send(peer, range(WARM_UP + 3, WARM_UP + 2 * (window // peer.memory), 2), 1)
    if peer.memory < 0.9 * window:
        raise CheckFailedError(f"the kernel kept only {peer.memory} bytes of {window}")
    return _last(peer, WARM_UP, 0, FIN)


def cover(peer: Peer, window: int, stride: int) -> Timings:
    _open(peer, window)
    process.run("ip", "link", "set", "peer", "mtu", 65535)
    _send(peer, range(WARM_UP + 2 * COVERED, WARM_UP + window, MSS), MSS)
    _send(peer, range(WARM_UP + COVERED, WARM_UP + 2, -stride), 1)
    timings = _last(peer, WARM_UP + 2, COVERED)
    peer.send(WARM_UP, 2)
    _expect(peer, WARM_UP + 2 + COVERED)
    return timings


def collapse(peer: Peer, limit: int) -> Timings:
    """Tiny overlapping segments are the slowest to collapse."""
    peer.connect(limit - 2**15)
    peer.send(WARM_UP + 1, 3)
    offsets = range(WARM_UP + 3, WARM_UP + 5 * limit // peer.memory // 2, 2)
    return Timings(receiver_ns=longest_hold(lambda: _send(peer, offsets, 3)))


def ack(peer: Peer, window: int) -> Timings:
    flight = Flight(peer)
    flight.launch(window)
    flight.acknowledge_all_but_the_first()
    timings = Timings(sender_ns=longest_hold(flight.acknowledge))
    if flight.unacknowledged:
        raise CheckFailedError(f"the ACK left {flight.unacknowledged} bytes")
    return timings


def purge(peer: Peer, window: int) -> Timings:
    Flight(peer).launch(window)
    return Timings(sender_ns=longest_hold(lambda: peer.send(0, 0, RST)))


SCRIPTS: dict[str, Callable[[Peer, int], Timings]] = {
    "fill": functools.partial(fill, length=CardPeer.LONGEST),
    "ack": ack,
    "purge": purge,
    "fill-tun": functools.partial(fill, length=WIRE_MSS),
    "close-tun": close,
    "fin": fin,
    "cover": functools.partial(cover, stride=1),
    "cover-gaps": functools.partial(cover, stride=2),
    "collapse": collapse,
}


def _main() -> None:
    event, window = sys.argv[1:]
    # The waiter inherits this, and so shares the CPU.
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    with contextlib.closing(CardPeer() if event == "fill" else Peer()) as peer:
        print(json.dumps(SCRIPTS[event](peer, int(window))))


if __name__ == "__main__":
    process.run_program(_main)
