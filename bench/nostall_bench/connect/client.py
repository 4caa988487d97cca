# SPDX-License-Identifier: GPL-2.0-only
"""Open connections to one port on loopback, keep them, and time each connect().

`python client.py COUNT [LOW HIGH]` prints the nanoseconds as JSON. With a range, each socket sets
it with IP_LOCAL_PORT_RANGE.
"""

import json
import resource
import socket
import sys
import time

IP_LOCAL_PORT_RANGE = 51
# Below every range that the harness sets.
DESTINATION = ("127.0.0.1", 1000)


def set_range(client: socket.socket, low: int, high: int) -> None:
    client.setsockopt(
        socket.IPPROTO_IP, IP_LOCAL_PORT_RANGE, (high << 16 | low).to_bytes(4, sys.byteorder)
    )


def main() -> None:
    count, *own_range = map(int, sys.argv[1:])
    resource.setrlimit(resource.RLIMIT_NOFILE, (2 * count + 64,) * 2)
    listener = socket.create_server(DESTINATION)
    kept, times = [], []
    for _ in range(count):
        client = socket.socket()
        if own_range:
            set_range(client, *own_range)
        start = time.monotonic_ns()
        client.connect(DESTINATION)
        times.append(time.monotonic_ns() - start)
        kept += [client, listener.accept()[0]]
    print(json.dumps(times))


if __name__ == "__main__":
    main()
