# SPDX-License-Identifier: GPL-2.0-only
"""A bulk flow between two real sockets, to which one event happens once its window is full.

`python -m nostall_bench.tcp.events.flow EVENT WINDOW_BYTES SENDER_NAMESPACE`, in the receiver's
namespace, prints the throughput after the event as JSON.
"""

import contextlib
import ctypes
import fcntl
import json
import select
import socket
import struct
import sys
import termios
import time
from collections.abc import Callable, Iterator

from nostall import process
from nostall.errors import CheckFailedError
from nostall.proc import namespaces
from nostall.proc.records import Namespace
from nostall_bench.net.daemon import BLOCK, RESET_ON_CLOSE
from nostall_bench.net.network import SENDER_ADDRESS
from nostall_bench.tcp.events.settings import SENDER_PORT, Timings, round_trip_seconds
from nostall_bench.tcp.flight import SO_SNDBUFFORCE
from nostall_bench.tcp.peer import SO_MEMINFO, SO_RCVBUFFORCE

SO_ATTACH_FILTER, SO_DETACH_FILTER = 26, 27
PATIENCE_SECONDS = 300
# Classic BPF, on the TCP header.
DROP = [(0x06, 0, 0, 0)]
# Those that begin in the first 64 KiB of each 4 MiB: one packet, until we have seen it go.
DROP_A_FEW = [(0x20, 0, 0, 4), (0x45, 1, 0, 0x3F0000), *DROP, (0x06, 0, 0, 0xFFFFFFFF)]


class Flow:
    def __init__(self, window: int, namespace: str) -> None:
        self.window, self.received, self.reading = window, 0, True
        self.reader = socket.socket()
        # The kernel doubles these. The sender keeps a second window while it repairs the first.
        self.reader.setsockopt(socket.SOL_SOCKET, SO_RCVBUFFORCE, window * 17 // 32)
        with namespaces.entered(Namespace(namespace, f"/run/netns/{namespace}")):
            listener = socket.socket()
        with listener:
            listener.bind((SENDER_ADDRESS, SENDER_PORT))
            listener.listen()
            self.reader.connect((SENDER_ADDRESS, SENDER_PORT))
            self.sender = listener.accept()[0]
        self.sender.setsockopt(socket.SOL_SOCKET, SO_SNDBUFFORCE, window)
        self.sender.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, RESET_ON_CLOSE)
        self.sender.setblocking(False)
        self._sink = bytearray(1 << 20)

    def run_until(self, done: Callable[[], bool]) -> None:
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not done():
            if time.monotonic() > deadline:
                raise CheckFailedError(f"the flow is stuck after {self.received} bytes")
            readable, writable, _ = select.select(
                [self.reader] * self.reading, [self.sender], [], 0.001
            )
            if readable:
                self.received += self.reader.recv_into(self._sink, 0, socket.MSG_TRUNC)
            if writable:
                with contextlib.suppress(BlockingIOError):
                    self.sender.send(BLOCK)

    def run_for(self, seconds: float) -> None:
        end = time.monotonic() + seconds
        self.run_until(lambda: time.monotonic() > end)

    @contextlib.contextmanager
    def filtered(self, program: list[tuple[int, int, int, int]]) -> Iterator[None]:
        code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *op) for op in program))
        described = struct.pack("HP", len(program), ctypes.addressof(code))
        self.reader.setsockopt(socket.SOL_SOCKET, SO_ATTACH_FILTER, described)
        yield
        self.reader.setsockopt(socket.SOL_SOCKET, SO_DETACH_FILTER, 0)

    def has_dropped(self) -> bool:
        return bool(
            struct.unpack("9I", self.reader.getsockopt(socket.SOL_SOCKET, SO_MEMINFO, 36))[8]
        )

    def is_nearly_full(self) -> bool:
        (unread,) = struct.unpack("i", fcntl.ioctl(self.reader, termios.FIONREAD, bytes(4)))
        return bool(unread > 0.9 * self.window)


def _end(flow: Flow, event: str) -> Timings:
    flow.reading = False
    if event == "exit":
        flow.run_until(flow.is_nearly_full)
    flow.reader.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, RESET_ON_CLOSE)
    flow.reader.close()
    with contextlib.suppress(ConnectionError):
        flow.run_until(lambda: False)
    return Timings()


def happen(flow: Flow, event: str) -> Timings:
    # Slow start has then put a whole window in flight, and a second follows it.
    flow.run_until(lambda: flow.received >= flow.window)
    if event in ("exit", "reset"):
        return _end(flow, event)

    start, before, round_trip = time.monotonic(), flow.received, round_trip_seconds(flow.window)
    with flow.filtered(DROP_A_FEW if event == "loss" else DROP):
        flow.run_until(flow.has_dropped)
        flow.run_for({"loss": 0, "burst": round_trip / 20, "outage": 3 * round_trip + 0.4}[event])
    flow.run_until(lambda: flow.received - before >= 2 * flow.window)
    return Timings(goodput_mbit=(flow.received - before) * 8 / 1e6 / (time.monotonic() - start))


def _main() -> None:
    event, window, namespace = sys.argv[1:]
    flow = Flow(int(window), namespace)
    with flow.reader, flow.sender:
        print(json.dumps(happen(flow, event)))


if __name__ == "__main__":
    process.run_program(_main)
