# SPDX-License-Identifier: GPL-2.0-only
"""Send without end: `python -m nostall_bench.net.daemon --help`.

A client that sends "s" gets small, paced writes from then on, and with "b" bulk data again.
"""

import argparse
import contextlib
import select
import socket
import struct
import time

# One send() holds the CPU until all its packets are out, and the bystander would see that.
BLOCK = bytes(128 << 10)
SMALL_WRITE = bytes(100)
RESET_ON_CLOSE = struct.pack("ii", 1, 0)
TICK_SECONDS = 0.001
SMALL_WRITES_PER_TICK = 25


def _obey(client: socket.socket, small: set[socket.socket]) -> None:
    if not (orders := client.recv(64)):
        raise ConnectionError
    wants_small = orders.endswith(b"s")
    client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, wants_small)
    (small.add if wants_small else small.discard)(client)


def _write(client: socket.socket, block: bytes, count: int) -> None:
    with contextlib.suppress(BlockingIOError):
        for _ in range(count):
            client.send(block)


def _feed(clients: list[socket.socket], deadline: float) -> None:
    small: set[socket.socket] = set()
    tick = 0.0
    while (now := time.monotonic()) < deadline:
        if small and now >= tick:
            tick = now + TICK_SECONDS
            for client in small:
                _write(client, SMALL_WRITE, SMALL_WRITES_PER_TICK)
        wait = max(0, (tick if small else deadline) - time.monotonic())
        talking, hungry, _ = select.select(clients, set(clients) - small, [], wait)
        for client in talking:
            _obey(client, small)
        for client in hungry:
            _write(client, BLOCK, 1)


def listen(address: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in address else socket.AF_INET
    return socket.create_server((address, port), family=family)


def serve(listener: socket.socket, flows: int, seconds: float) -> None:
    """Take `flows` clients and no more. Return when one leaves, or after `seconds`."""
    deadline = time.monotonic() + seconds
    with contextlib.suppress(ConnectionError, TimeoutError), contextlib.ExitStack() as stack:
        clients = []
        with listener:
            for _ in range(flows):
                listener.settimeout(max(deadline - time.monotonic(), TICK_SECONDS))
                clients.append(stack.enter_context(listener.accept()[0]))
                clients[-1].setblocking(False)
                # Otherwise its unsent data outlives us, and counts in the next run's memory.
                clients[-1].setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, RESET_ON_CLOSE)
        _feed(clients, deadline)


def main() -> None:
    parser = argparse.ArgumentParser(description="Send to the reader until it leaves.")
    parser.add_argument("--address", default="127.0.0.1")
    parser.add_argument("--port", type=int, default=0, help="0 picks a free one; it is printed")
    parser.add_argument("--flows", type=int, default=1, help="how many connections to wait for")
    parser.add_argument("--seconds", type=float, default=600, help="stop after this long")
    arguments = parser.parse_args()
    listener = listen(arguments.address, arguments.port)
    print(listener.getsockname()[1], flush=True)
    serve(listener, arguments.flows, arguments.seconds)


if __name__ == "__main__":
    main()
