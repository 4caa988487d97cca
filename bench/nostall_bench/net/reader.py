# SPDX-License-Identifier: GPL-2.0-only
"""The oscillating reader: `python -m nostall_bench.net.reader --help`.

It reads flat out, then reads a small share of its best second's bytes each second, and repeats.
The slow phases fill the receive buffer. It prints a line of JSON for each second.
"""

import argparse
import fcntl
import json
import math
import select
import socket
import sys
import termios
import time
from collections.abc import Iterator
from typing import TypedDict

CONNECT_SECONDS = 30
SO_RCVBUFFORCE = 33
BYTES_RECEIVED = slice(128, 136)  # in struct tcp_info


class Sample(TypedDict):
    cycle: int
    phase: str
    second: int
    bytes: int
    seconds: float
    queued: int
    received: int
    at: float


class Flows:
    """The reader's connections, read as one."""

    def __init__(self, peers: list[socket.socket], small_writes: bool, slow_rcvbuf: int) -> None:
        self.peers, self.small_writes, self.slow_rcvbuf = peers, small_writes, slow_rcvbuf
        self.buffer = bytearray(1 << 20)

    def begin(self, phase: str) -> None:
        for peer in self.peers:
            if self.small_writes:
                peer.sendall(b"s" if phase == "slow" else b"b")
            if self.slow_rcvbuf and phase == "slow":
                # The kernel doubles the value.
                peer.setsockopt(socket.SOL_SOCKET, SO_RCVBUFFORCE, self.slow_rcvbuf // 2)

    def read(self, most: float, timeout: float) -> int:
        """Read from each connection that has data, a share of at most `most` bytes."""
        ready = select.select(self.peers, [], [], timeout)[0]
        received = 0
        for peer in ready:
            if size := int(min(len(self.buffer), most / len(ready) + 1, most - received)):
                if not (count := peer.recv_into(self.buffer, size)):
                    raise ConnectionError("the daemon hung up: give it more --seconds")
                received += count
        return received

    def queued(self) -> int:
        counts = (fcntl.ioctl(peer, termios.FIONREAD, bytes(4)) for peer in self.peers)
        return sum(int.from_bytes(count, sys.byteorder) for count in counts)

    def received(self) -> int:
        """By the kernel's count, which the reader's own is checked against."""
        option = socket.IPPROTO_TCP, socket.TCP_INFO, BYTES_RECEIVED.stop
        infos = (peer.getsockopt(*option) for peer in self.peers)
        return sum(int.from_bytes(info[BYTES_RECEIVED], sys.byteorder) for info in infos)


def connect(address: str, port: int) -> socket.socket:
    peer = socket.create_connection((address, port), CONNECT_SECONDS)
    peer.settimeout(None)
    return peer


def read_until(flows: Flows, deadline: float, quota: float) -> int:
    """Read at most `quota` bytes, and return their number at `deadline`."""
    received = 0
    while (left := deadline - time.monotonic()) > 0:
        if received >= quota:
            time.sleep(left)
            break
        received += flows.read(quota - received, left)
    return received


def oscillate(
    flows: Flows, fast_seconds: int, slow_seconds: int, slow_percent: float, cycles: int
) -> Iterator[Sample]:
    deadline = previous = time.monotonic()
    for cycle in range(1, cycles + 1):
        best = 0
        for phase, length in (("fast", fast_seconds), ("slow", slow_seconds)):
            flows.begin(phase)
            quota = math.inf if phase == "fast" else int(best * slow_percent / 100)
            for second in range(1, length + 1):
                deadline += 1
                count = read_until(flows, deadline, quota)
                now = time.monotonic()
                best = max(best, count)
                yield Sample(
                    cycle=cycle,
                    phase=phase,
                    second=second,
                    bytes=count,
                    seconds=now - previous,
                    queued=flows.queued(),
                    received=flows.received(),
                    at=now,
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
    parser.add_argument("--flows", type=int, default=1)
    parser.add_argument("--small-writes", action="store_true", help="ask for them while slow")
    parser.add_argument("--slow-rcvbuf", type=int, default=0, help="set on slowing; needs root")
    asked = parser.parse_args()
    try:
        peers = [connect(asked.address, asked.port) for _ in range(asked.flows)]
        flows = Flows(peers, asked.small_writes, asked.slow_rcvbuf)
        for sample in oscillate(
            flows, asked.fast_seconds, asked.slow_seconds, asked.slow_percent, asked.cycles
        ):
            print(json.dumps(sample), flush=True)
    except OSError as error:
        parser.exit(2, f"reading from {asked.address} port {asked.port}: {error}\n")


if __name__ == "__main__":
    main()
