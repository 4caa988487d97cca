# SPDX-License-Identifier: GPL-2.0-only
"""Above the limit, short out-of-order packets are packed as they arrive."""

import contextlib
import socket
import struct

import pytest

from nostall_bench.tcp.card import CardPeer
from nostall_bench.tcp.peer import WARM_UP, WIRE_MSS
from scripted_peer import LIMIT, counters, set_limit

HOLE = WARM_UP
ROOMY = 32 << 20
SO_TIMESTAMPNS = 35


@pytest.fixture
def roomy(connection):
    connection.set_buffer(ROOMY)
    set_limit(1)
    return connection


@pytest.mark.parametrize("limit", [0, 1])
@pytest.mark.parametrize("order", [1, -1], ids=["rising", "falling"])
def test_short_segments_are_packed_as_they_arrive(roomy, order, limit):
    set_limit(limit)
    offsets = range(HOLE + 1, HOLE + 1 + 800 * WIRE_MSS, WIRE_MSS)
    for offset in offsets[::order]:
        roomy.send(offset, WIRE_MSS)
    assert (counters()["TCPCollapseOfoPacked"] >= 780) == bool(limit)
    assert (roomy.memory < 1.2 * 800 * WIRE_MSS) == bool(limit)
    assert counters()["TCPRcvCollapsed"] == 0
    roomy.send(HOLE, 1)
    assert roomy.accepted == offsets.stop
    roomy.finish(offsets.stop)


def test_packing_never_crosses_a_gap(roomy):
    offsets = range(HOLE + 1, HOLE + 1 + 40 * 101, 101)
    for offset in offsets:
        roomy.send(offset, 100)
    assert counters()["TCPCollapseOfoPacked"] == 0
    roomy.send(HOLE, 1)
    assert roomy.accepted == HOLE + 101
    roomy.finish(offsets.stop)


def test_a_small_socket_is_left_alone(roomy):
    set_limit(LIMIT)
    end = roomy.send_small(200, WIRE_MSS, start=HOLE + 1)
    roomy.finish(end)
    assert counters()["TCPCollapseOfoPacked"] == 0


def test_runs_that_coalescing_joins_are_packed_too(netns):
    """As when a flow is striped over two paths."""
    set_limit(1)
    with contextlib.closing(CardPeer()) as peer:
        peer.connect(ROOMY)
        offsets = range(HOLE + 1, HOLE + 1 + 400 * WIRE_MSS, WIRE_MSS)
        for offset in (*offsets[::2], *offsets[1::2]):
            peer.send(offset, WIRE_MSS)
        assert counters()["TCPCollapseOfoPacked"] > 180
        peer.send(HOLE, 1)
        assert peer.accepted == offsets.stop
        peer.finish(offsets.stop)


def test_a_network_cards_packets_are_not_copied(netns):
    set_limit(1)
    with contextlib.closing(CardPeer()) as peer:
        peer.connect(ROOMY)
        offsets = range(HOLE + 1, HOLE + 1 + 1500 * WIRE_MSS, WIRE_MSS)
        for offset in offsets:
            peer.send(offset, WIRE_MSS)
        peer.send(HOLE, 1)
        assert peer.accepted == offsets.stop
        peer.finish(offsets.stop)
    assert counters()["TCPCollapseOfoPacked"] == 0


def test_packed_data_keeps_its_timestamp(roomy):
    roomy.socket.setsockopt(socket.SOL_SOCKET, SO_TIMESTAMPNS, 1)
    # The kernel turns its stamping on in a worker.
    while not (roomy.send_small(1), roomy.socket.recvmsg(100, 64)[1])[1]:
        pass
    hole = roomy.accepted
    roomy.send_small(33, WIRE_MSS, start=hole + 1)
    assert counters()["TCPCollapseOfoPacked"]
    roomy.send(hole, 1)
    ((_, _, stamp),) = roomy.socket.recvmsg(5 * WIRE_MSS, 64)[1]
    assert struct.unpack("qq", stamp)[0] > 10**9
