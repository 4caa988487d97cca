# SPDX-License-Identifier: GPL-2.0-only
"""Each way in which a connection leaves a large queue behind. Each gets a new peer."""

import socket

from nostall_bench.net.daemon import RESET_ON_CLOSE
from nostall_bench.tcp.flight import Flight
from nostall_bench.tcp.peer import FIN, MSS, RST

SIZE = 600 << 10
START = 40 * MSS
SO_ZEROCOPY, MSG_ZEROCOPY = 60, 0x4000000


def abort(peer):
    peer.socket.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, RESET_ON_CLOSE)
    peer.socket.close()


def unread(peer):
    peer.connect(8 * SIZE, warm_up=START)
    while peer.memory <= SIZE:
        peer.send_small(1, 1000)


def out_of_order(peer):
    peer.connect(8 * SIZE, warm_up=START)
    peer.fill_with_gaps(START + 1, SIZE)


def in_flight(peer, flags=0):
    peer.socket.setsockopt(socket.SOL_SOCKET, SO_ZEROCOPY, 1)
    flight = Flight(peer)
    flight.launch(SIZE, flags)
    return flight


def repaired(peer, flags=0):
    flight = in_flight(peer, flags)
    flight.acknowledge_all_but_the_first()
    return flight


def send_fin(peer, _):
    peer.send(START, 0, FIN)


def send_reset(peer, _):
    peer.send(peer.accepted, 0, RST)


# By name: how to fill the queue, what then happens, and which purge that is.
EVENTS = {
    "close": (unread, lambda peer, _: peer.socket.close(), "Receive"),
    "disconnect": (unread, lambda peer, _: peer.disconnect(), "Receive"),
    "fin": (out_of_order, send_fin, "Ofo"),
    "abort under a hole": (out_of_order, lambda peer, _: abort(peer), "Ofo"),
    "reset, then close": (
        out_of_order,
        lambda peer, _: (send_reset(peer, _), peer.socket.close()),
        "Ofo",
    ),
    "reset": (in_flight, send_reset, "Send"),
    "abort": (in_flight, lambda peer, _: abort(peer), "Send"),
    "ack": (repaired, lambda _, flight: flight.acknowledge(), "Acked"),
    "partial ack": (in_flight, lambda _, flight: flight.acknowledge(SIZE - 70_000), "Acked"),
    "zero-copy reset": (lambda peer: in_flight(peer, MSG_ZEROCOPY), send_reset, "Send"),
    "zero-copy ack": (
        lambda peer: repaired(peer, MSG_ZEROCOPY),
        lambda _, flight: flight.acknowledge(),
        "Acked",
    ),
}
