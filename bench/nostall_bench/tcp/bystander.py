# SPDX-License-Identifier: GPL-2.0-only
"""A small request and its reply over loopback, again and again, for SECONDS.

It then prints the worst round trip as JSON. A round trip counts from when its request was due, so
a stall that falls between two requests is seen too.
"""

import json
import os
import socket
import sys
import time

INTERVAL_NS = 10_000_000
MESSAGE = bytes(64)


def exchange(client: socket.socket, server: socket.socket) -> None:
    client.send(MESSAGE)
    server.send(server.recv(len(MESSAGE)))
    client.recv(len(MESSAGE))


def main() -> None:
    # Otherwise it would measure its turn among the benchmark's own busy processes.
    os.sched_setscheduler(0, os.SCHED_FIFO, os.sched_param(1))
    listener = socket.create_server(("127.0.0.1", 0))
    client = socket.create_connection(listener.getsockname())
    server = listener.accept()[0]
    # Page the code in before anything counts.
    exchange(client, server)
    time.sleep(INTERVAL_NS / 1e9)

    worst = count = 0
    print("ready", flush=True)
    end = time.monotonic() + float(sys.argv[1])
    while time.monotonic() < end:
        due = time.monotonic_ns() + INTERVAL_NS
        time.sleep(INTERVAL_NS / 1e9)
        exchange(client, server)
        worst = max(worst, time.monotonic_ns() - due)
        count += 1
    print(json.dumps({"worst_ns": worst, "round_trips": count}))


if __name__ == "__main__":
    main()
