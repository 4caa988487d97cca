# SPDX-License-Identifier: GPL-2.0-only
"""Send without end to one client: `python -m nostall_bench.tcp.daemon --help`."""

import argparse
import contextlib
import socket
import time

BLOCK = bytes(1 << 20)


def serve(listener: socket.socket, seconds: float) -> None:
    """Return when the client leaves, or after `seconds`."""
    deadline = time.monotonic() + seconds
    listener.settimeout(seconds)
    with contextlib.suppress(ConnectionError, TimeoutError), listener.accept()[0] as client:
        while (left := deadline - time.monotonic()) > 0:
            client.settimeout(left)
            client.sendall(BLOCK)


def main() -> None:
    parser = argparse.ArgumentParser(description="Send to one client until it leaves.")
    parser.add_argument("--address", default="127.0.0.1")
    parser.add_argument("--port", type=int, default=0, help="0 picks a free one; it is printed")
    parser.add_argument("--seconds", type=float, default=600, help="stop after this long")
    arguments = parser.parse_args()
    with socket.create_server((arguments.address, arguments.port)) as listener:
        print(listener.getsockname()[1], flush=True)
        serve(listener, arguments.seconds)


if __name__ == "__main__":
    main()
