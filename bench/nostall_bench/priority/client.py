# SPDX-License-Identifier: GPL-2.0-only
"""Ask for bulk responses, and later for an urgent one, on one HTTP/2 connection.

`python client.py ADDRESS PORT BULK_STREAMS LEAD_SECONDS` prints a record as JSON.
"""

import json
import socket
import sys
import time

import h2.connection
import h2.events
import h2.settings

# Flow control must not be what keeps the queues short.
WINDOW = 1 << 30
PATIENCE_SECONDS = 120


def _request(connection: h2.connection.H2Connection, path: str, weight: int) -> int:
    stream = connection.get_next_available_stream_id()
    headers = [(":method", "GET"), (":scheme", "http"), (":authority", "bench"), (":path", path)]
    connection.send_headers(stream, headers, end_stream=True, priority_weight=weight)
    return stream


def measure(peer: socket.socket, bulk_streams: int, lead_seconds: float) -> dict[str, float]:
    connection = h2.connection.H2Connection()
    connection.initiate_connection()
    connection.update_settings({h2.settings.SettingCodes.INITIAL_WINDOW_SIZE: WINDOW})
    connection.increment_flow_control_window(WINDOW)
    for _ in range(bulk_streams):
        _request(connection, "/bulk", weight=1)
    started = asked = time.monotonic()
    urgent, received, before = None, 0, 0
    while True:
        peer.sendall(connection.data_to_send())
        if not (data := peer.recv(1 << 16)):
            raise ConnectionError("nginx hung up")
        for event in connection.receive_data(data):
            if isinstance(event, h2.events.ResponseReceived):
                if (b":status", b"200") not in (event.headers or ()):
                    raise ConnectionError(f"nginx answered {event.headers}")
            elif isinstance(event, h2.events.DataReceived) and event.stream_id != urgent:
                received += len(event.data or b"")
            elif isinstance(event, h2.events.StreamEnded):
                if event.stream_id != urgent:
                    raise ConnectionError("a bulk response ended too soon")
                now = time.monotonic()
                return {
                    "urgent_seconds": now - asked,
                    "bulk_bytes_ahead": received - before,
                    "bulk_bytes": received,
                    "seconds": now - started,
                }
        if urgent is None and time.monotonic() - started >= lead_seconds:
            urgent = _request(connection, "/urgent", weight=256)
            asked, before = time.monotonic(), received


def main() -> None:
    address, port, streams, lead = sys.argv[1:]
    try:
        with socket.create_connection((address, int(port)), PATIENCE_SECONDS) as peer:
            peer.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
            print(json.dumps(measure(peer, int(streams), float(lead))))
    except OSError as error:
        sys.exit(f"the HTTP/2 client failed: {error}")


if __name__ == "__main__":
    main()
