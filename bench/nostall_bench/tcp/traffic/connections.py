# SPDX-License-Identifier: GPL-2.0-only
"""Connections over loopback that each carry one byte, so that opening and closing is all the work.

`python -m nostall_bench.tcp.traffic.connections` prints how many it made, and their time, as JSON.
"""

import json
import socket
import time

from nostall import process
from nostall_bench.tcp.runs import Script

# Fewer than the ephemeral ports, as each stays in TIME_WAIT.
CONNECTIONS = 10_000


def _connect_and_close(listener: socket.socket, address: tuple[str, int]) -> None:
    with socket.socket() as client:
        client.connect(address)
        with listener.accept()[0] as server:
            server.send(b"x")
        client.recv(1)


def _main() -> None:
    process.run("ip", "link", "set", "lo", "up")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        address, start = listener.getsockname(), time.monotonic_ns()
        for _ in range(CONNECTIONS):
            _connect_and_close(listener, address)
        took = time.monotonic_ns() - start
    print(json.dumps(Script(segments=CONNECTIONS, flood_ns=took, last_segment_ns=0)))


if __name__ == "__main__":
    process.run_program(_main)
