# SPDX-License-Identifier: GPL-2.0-only
"""A peer that fills the out-of-order queue one byte at a time, behind a hole of one byte.

`python -m nostall_bench.tcp.hostile gaps|overlaps BUFFER_BYTES` prints a record as JSON.
"""

import contextlib
import json
import os
import sys
import time
from collections.abc import Callable, Iterable

from nostall import process
from nostall_bench.tcp.peer import FIN, WARM_UP, Peer

STRIDE = 4


def _timed(action: Callable[[], object]) -> int:
    start = time.monotonic_ns()
    action()
    return time.monotonic_ns() - start


def _flood(peer: Peer, offsets: Iterable[int], length: int) -> int:
    """Return the time spent in the kernel, without that of building the packets."""
    packets = [peer.packet(offset, length) for offset in offsets]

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
    count = fitting * 5 // 4

    if workload == "gaps":
        # Nothing can be collapsed. The second flood lands low, so higher segments are evicted.
        offsets = range(hole + 1, hole + count * STRIDE, STRIDE)
        between = range(hole + 3, hole + fitting // 4 * STRIDE, STRIDE)
        flood_ns = _flood(peer, offsets, 1) + _flood(peer, between, 1)
        segments = len(offsets) + len(between)
        # An early FIN discards all that is queued behind it.
        peer.finish(hole + 2)
        last_ns = _timed(lambda: peer.send(peer.accepted, 0, FIN))
    else:
        # Each adds one byte. The overlap keeps the kernel from merging them as they arrive.
        offsets = range(hole + 1, hole + count)
        flood_ns, segments = _flood(peer, offsets, 2), len(offsets)
        last_ns = _timed(lambda: peer.send(hole, 1))
        peer.finish(hole + count + 1)
    return {"segments": segments, "flood_ns": flood_ns, "last_segment_ns": last_ns}


def _main() -> None:
    workload, buffer = sys.argv[1:]
    with contextlib.closing(Peer()) as peer:
        print(json.dumps(run(peer, workload, int(buffer))))


if __name__ == "__main__":
    process.run_program(_main)
