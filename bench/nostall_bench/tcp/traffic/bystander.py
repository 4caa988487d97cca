# SPDX-License-Identifier: GPL-2.0-only
"""A small request and its reply over loopback, again and again, for SECONDS.

It then prints the worst round trip as JSON. A round trip counts from when its request was due, so
a stall that falls between two requests is seen too. To tell the causes apart, it also prints the
longest that it waited for the CPU, and how many of its own packets were lost.
"""

import json
import os
import socket
import struct
import sys
import time

INTERVAL_NS = 10_000_000
MESSAGE = bytes(64)
# struct tcp_info, as far as tcpi_total_retrans.
TOTAL_RETRANS = struct.Struct("100xI")


def retransmitted(end: socket.socket) -> int:
    info = end.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, TOTAL_RETRANS.size)
    return int(TOTAL_RETRANS.unpack(info)[0])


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

    worst = latest = count = 0
    print("ready", flush=True)
    end = time.monotonic() + float(sys.argv[1])
    while time.monotonic() < end:
        due = time.monotonic_ns() + INTERVAL_NS
        time.sleep(INTERVAL_NS / 1e9)
        latest = max(latest, time.monotonic_ns() - due)
        exchange(client, server)
        worst = max(worst, time.monotonic_ns() - due)
        count += 1
    causes = {"worst_wake_ns": latest, "lost": retransmitted(client) + retransmitted(server)}
    print(json.dumps({"worst_ns": worst, "round_trips": count, **causes}))


if __name__ == "__main__":
    main()
