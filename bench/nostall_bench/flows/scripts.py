# SPDX-License-Identifier: GPL-2.0-only
"""The Python programs at the ends of a planted connection. Each runs in a process of its own."""

import contextlib
import random
import socket
import threading
import time
from collections.abc import Callable

from nostall_bench.flows.cases import Case
from nostall_bench.flows.planting import AMPLE, BYSTANDER
from nostall_bench.net import daemon

SO_MAX_PACING_RATE = 47
SHORT_BYTES = 60_000
REQUEST_BYTES = 200
_DATA = memoryview(bytes(1 << 18))


def _at_rate(move: Callable[[int], int], rate: int) -> None:
    """`move` takes a size, and returns how much it moved. Time spent blocked is not made up."""
    step, due = max(rate // 100, 1), time.monotonic()
    while True:
        due = max(due + move(step) / rate, time.monotonic() - 0.05)
        time.sleep(max(due - time.monotonic(), 0))


def _take(connection: socket.socket, size: int) -> None:
    if len(connection.recv(size, socket.MSG_WAITALL)) < size:
        raise ConnectionResetError


def listen(case: Case, address: tuple[str, int]) -> socket.socket:
    listener = daemon.listen(*address)
    for kind, option, value in (
        ("SO_SNDBUF", socket.SO_SNDBUF, case.small_buffer // 2),
        ("wmem_max", socket.SO_SNDBUF, AMPLE),
        ("SO_MAX_PACING_RATE", SO_MAX_PACING_RATE, case.slow_rate),
    ):
        if case.kind == kind:
            listener.setsockopt(socket.SOL_SOCKET, option, value)
    return listener


def serve(case: Case, listener: socket.socket) -> None:
    while case.kind.startswith("short"):
        with listener.accept()[0] as connection:
            connection.sendall(_DATA[:SHORT_BYTES])
    connection = listener.accept()[0]
    # When this process is killed, what it has queued must not flow on into the next case.
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, daemon.RESET_ON_CLOSE)
    if case.kind in ("conversation", "idle-restart"):
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    with contextlib.suppress(ConnectionError):
        if case.kind == "slow-writer":
            _at_rate(lambda size: connection.send(_DATA[:size]), case.slow_rate)
        while True:
            _send_once(case, connection)


def _send_once(case: Case, connection: socket.socket) -> None:
    if case.kind in ("nagle", "conversation"):
        connection.sendall(_DATA[:20])
        connection.sendall(_DATA[: REQUEST_BYTES - 20])
        _take(connection, 1)
    elif case.kind == "idle-restart":
        connection.sendall(bytes(case.in_flight))
        _take(connection, 1)
        time.sleep(0.5 + 3 * case.rtt_ms / 1000)
    elif case.kind == "cpu-quota":
        done = time.process_time() + 0.001
        while time.process_time() < done:
            pass
        connection.sendall(_DATA[: case.slow_rate // 30])
    else:
        connection.sendall(_DATA)
        if case.kind == "bursts":
            time.sleep(case.share)


def receive(case: Case, address: tuple[str, int]) -> None:
    if case.kind.startswith("short"):
        for _ in range(2):
            threading.Thread(target=_receive_again_and_again, args=(case, address)).start()
        _receive_again_and_again(case, address)
    _receive_once(case, address)


def _receive_again_and_again(case: Case, address: tuple[str, int]) -> None:
    while True:
        _receive_once(case, address)


def _receive_once(case: Case, address: tuple[str, int]) -> None:
    family, space = socket.AF_INET6 if case.ipv6 else socket.AF_INET, bytearray(1 << 18)
    with socket.socket(family) as connection, contextlib.suppress(ConnectionError):
        if asked := {"SO_RCVBUF": case.small_buffer // 2, "rmem_max": AMPLE}.get(case.kind):
            connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, asked)
        connection.connect(address)

        def discard(size: int) -> int:
            return connection.recv_into(space, size, socket.MSG_TRUNC)

        while case.kind in ("nagle", "conversation", "idle-restart"):
            _take(connection, case.in_flight if case.kind == "idle-restart" else REQUEST_BYTES)
            connection.sendall(b"!")
        if case.kind == "slow-reader":
            _at_rate(discard, case.slow_rate)
        while discard(len(space)):
            pass


def cross_traffic(case: Case) -> None:
    """Bursts of datagrams at random times, through the same bottleneck."""
    chance, sender = random.Random(str(case)), socket.socket(type=socket.SOCK_DGRAM)
    while True:
        for _ in range(burst := chance.randint(1, 10)):
            sender.sendto(_DATA[:1400], (BYSTANDER, 9))
        time.sleep(chance.expovariate(case.cross_traffic * case.rate / 1400 / burst))
