# SPDX-License-Identifier: GPL-2.0-only
"""A peer that fills the out-of-order queue with tiny segments, behind a hole of one byte.

`python -m nostall_bench.tcp.traffic.hostile gaps|overlaps|runs BUFFER_BYTES` prints JSON.
"""

import contextlib
import itertools
import json
import os
import sys
import time
from collections.abc import Callable, Iterable

from nostall import process
from nostall_bench.tcp.peer import FIN, VNET_HEADER, WARM_UP, Peer

STRIDE = 4
SEQUENCE_AT = len(VNET_HEADER) + 24


def _timed(action: Callable[[], object]) -> int:
    start = time.monotonic_ns()
    action()
    return time.monotonic_ns() - start


def _flood(peer: Peer, offsets: Iterable[int], length: int) -> int:
    """Return the time that the writes took, without that of building the packets."""
    model = peer.packet(0, length)
    front, back = model[:SEQUENCE_AT], model[SEQUENCE_AT + 4 : -length]
    first, stream = peer.first_sequence, peer.stream
    packets = [
        front + (first + offset).to_bytes(4) + back + stream[offset : offset + length]
        for offset in offsets
    ]

    def write_all() -> None:
        for packet in packets:
            os.write(peer.tun, packet)

    return _timed(write_all)


def run(peer: Peer, workload: str, buffer: int) -> dict[str, int]:
    # The window grows by twice what arrives, and must cover the whole flood.
    hole = max(WARM_UP, buffer // 128)
    peer.connect(buffer, warm_up=hole)
    peer.send(hole + 1, 1)
    fitting = buffer // peer.memory
    count = fitting * 9 // 8

    if workload == "gaps":
        # Nothing can be collapsed. The second flood lands low, so higher segments are evicted.
        offsets = range(hole + 1, hole + count * STRIDE, STRIDE)
        between = range(hole + 3, hole + fitting // 8 * STRIDE, STRIDE)
        flood_ns = _flood(peer, itertools.chain(offsets, between), 1)
        segments = len(offsets) + len(between)
        # An early FIN discards all that is queued behind it.
        peer.finish(hole + 2)
        last_ns = _timed(lambda: peer.send(peer.accepted, 0, FIN))
    else:
        # Each adds two bytes. None starts where another ends, so none is merged on arrival.
        offsets = range(hole + 1, hole + count * 2, 2)
        sent = list(offsets)
        if workload == "runs":
            # A gap after each dozen keeps the limit from packing them as they arrive.
            offsets = range(hole + 1, hole + count * 2 * 14 // 12, 2)
            sent = [offset for number, offset in enumerate(offsets) if number % 14 < 12]
        flood_ns, segments = _flood(peer, sent, 3), len(sent)
        last_ns = _timed(lambda: peer.send(hole, 1))
        # Where a full buffer only drops, no gap can ever be filled.
        peer.finish(peer.accepted if workload == "runs" else offsets.stop)
    return {"segments": segments, "flood_ns": flood_ns, "last_segment_ns": last_ns}


def _main() -> None:
    workload, buffer = sys.argv[1:]
    with contextlib.closing(Peer()) as peer:
        print(json.dumps(run(peer, workload, int(buffer))))


if __name__ == "__main__":
    process.run_program(_main)
