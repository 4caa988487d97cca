# SPDX-License-Identifier: GPL-2.0-only
"""One event from the scripted peer, timed with all that the kernel defers from it.

`python -m nostall_bench.tcp.events.scripted EVENT WINDOW_BYTES` prints its timings as JSON.
"""

import contextlib
import functools
import json
import os
import sys
from collections.abc import Callable, Iterable

from nostall import process
from nostall.errors import CheckFailedError
from nostall_bench.tcp.card import CardPeer
from nostall_bench.tcp.events import sending
from nostall_bench.tcp.events.settings import Timings
from nostall_bench.tcp.events.timing import longest_hold
from nostall_bench.tcp.peer import FIN, MSS, WARM_UP, WIRE_MSS, Peer

COVERED = 65_000
LARGEST_BUFFER = 2**31 - 2**24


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


def _leave_unread(peer: Peer, window: int) -> None:
    _open(peer, window)
    offsets = range(WARM_UP, WARM_UP + window, WIRE_MSS)
    _send(peer, offsets, WIRE_MSS)
    _expect(peer, offsets[-1] + WIRE_MSS)


def overflow(peer: Peer, window: int) -> Timings:
    _leave_unread(peer, window)
    peer.set_buffer(peer.memory - 2**16)
    peer.window ^= 1  # TCP's fast path does not look at the buffer
    end = peer.accepted
    timings = _last(peer, end, WIRE_MSS)
    _expect(peer, end + WIRE_MSS)
    return timings


def close(peer: Peer, window: int) -> Timings:
    _leave_unread(peer, window)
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


_AT_THE_SENDER = {
    "ack-all": sending.ack_all,
    "purge": sending.reset,
    "sack": sending.sack,
    "rack": sending.rack,
    "timeout": sending.timeout,
}
SCRIPTS: dict[str, Callable[[Peer, int], Timings]] = {
    **_AT_THE_SENDER,
    **{
        f"{name}-small": functools.partial(script, small=True)
        for name, script in _AT_THE_SENDER.items()
    },
    "ack": sending.ack_after_loss,
    "overflow": overflow,
    "fill": functools.partial(fill, length=CardPeer.LONGEST),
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
