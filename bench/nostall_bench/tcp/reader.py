# SPDX-License-Identifier: GPL-2.0-only
"""The oscillating reader: `python -m nostall_bench.tcp.reader --help`.

It reads flat out, then reads a small share of its best second's bytes each second, and repeats.
The slow phases fill the receive buffer. It prints a line of JSON for each second.
"""

import argparse
import json
import math
import socket
import time
from collections.abc import Iterator
from typing import TypedDict

CONNECT_SECONDS = 30


class Sample(TypedDict):
    cycle: int
    phase: str
    second: int
    bytes: int
    seconds: float


def read_until(peer: socket.socket, buffer: bytearray, deadline: float, quota: float) -> int:
    """Read at most `quota` bytes, and return their number at `deadline`."""
    received = 0
    while (left := deadline - time.monotonic()) > 0:
        if received >= quota:
            time.sleep(left)
            break
        peer.settimeout(left)
        try:
            count = peer.recv_into(buffer, int(min(len(buffer), quota - received)))
        except TimeoutError:
            break
        if not count:
            raise ConnectionError("the daemon closed the connection: give it more --seconds")
        received += count
    return received


def oscillate(
    peer: socket.socket, fast_seconds: int, slow_seconds: int, slow_percent: float, cycles: int
) -> Iterator[Sample]:
    buffer = bytearray(1 << 20)
    deadline = previous = time.monotonic()
    for cycle in range(1, cycles + 1):
        best = 0
        for phase, length in (("fast", fast_seconds), ("slow", slow_seconds)):
            quota = math.inf if phase == "fast" else int(best * slow_percent / 100)
            for second in range(1, length + 1):
                deadline += 1
                count = read_until(peer, buffer, deadline, quota)
                now = time.monotonic()
                best = max(best, count)
                yield Sample(
                    cycle=cycle, phase=phase, second=second, bytes=count, seconds=now - previous
                )
                previous = now


def main() -> None:
    parser = argparse.ArgumentParser(description="Read from the daemon, fast and slow by turns.")
    parser.add_argument("address")
    parser.add_argument("port", type=int)
    parser.add_argument("--fast-seconds", type=int, required=True)
    parser.add_argument("--slow-seconds", type=int, required=True)
    parser.add_argument("--slow-percent", type=float, required=True)
    parser.add_argument("--cycles", type=int, required=True)
    phases = vars(parser.parse_args())
    address = (phases.pop("address"), phases.pop("port"))
    try:
        with socket.create_connection(address, CONNECT_SECONDS) as peer:
            for sample in oscillate(peer, **phases):
                print(json.dumps(sample), flush=True)
    except OSError as error:
        parser.exit(2, f"reading from {address[0]} port {address[1]}: {error}\n")


if __name__ == "__main__":
    main()
