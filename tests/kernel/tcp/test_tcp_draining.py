# SPDX-License-Identifier: GPL-2.0-only
"""Above the limit, the out-of-order queue stays short, and is drained or cut in one walk."""

import contextlib
import random
import socket
import struct

import pytest

from nostall_bench.tcp.card import CardPeer
from nostall_bench.tcp.peer import FIN, MSS, WARM_UP, WIRE_MSS
from scripted_peer import LIMIT, counters, drops, purges, set_limit

HOLE = WARM_UP
ROOMY = 32 << 20
SO_TIMESTAMPNS = 35


@pytest.fixture
def roomy(connection):
    connection.set_buffer(ROOMY)
    set_limit(1)
    return connection


def sack_blocks(peer):
    """Those of the last ACK, as offsets in the stream."""
    options = peer.await_replies()[-1].options
    edges = struct.unpack(f"!{len(options) // 4 - 1}I", options[4:]) if options else ()
    offsets = [(edge - peer.first_sequence) % 2**32 for edge in edges]
    return list(zip(offsets[::2], offsets[1::2], strict=True))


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
    assert counters()["TCPCollapseOfoPacked"] == counters()["TCPCollapseOfoDrain"] == 0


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
    assert (counters()["TCPCollapseOfoPacked"], counters()["TCPCollapseOfoDrain"]) == (0, 1)


def test_packed_data_keeps_its_timestamp(roomy):
    roomy.socket.setsockopt(socket.SOL_SOCKET, SO_TIMESTAMPNS, 1)
    # The kernel turns its stamping on in a worker.
    while not (roomy.send_small(1), roomy.socket.recvmsg(100, 64)[1])[1]:
        pass
    hole = roomy.accepted
    roomy.send_small(17, WIRE_MSS, start=hole + 1)
    assert counters()["TCPCollapseOfoPacked"]
    roomy.send(hole, 1)
    ((_, _, stamp),) = roomy.socket.recvmsg(5 * WIRE_MSS, 64)[1]
    assert struct.unpack("qq", stamp)[0] > 10**9


@pytest.mark.parametrize("seed", range(3))
def test_each_hole_releases_just_what_follows_it(roomy, seed):
    """Whatever is left must be a sound tree, as more goes into it between the drains."""
    choose, runs, start = random.Random(seed), [], HOLE
    for _ in range(6):
        count = choose.randint(64, 300)
        runs.append(range(start + 1, start + 1 + count * 6, 6))
        start = runs[-1].stop
    # A covering segment of each run comes last, so that nothing can be packed.
    pending = [offset for run in runs for offset in run]
    choose.shuffle(pending)
    for run in runs:
        now = [offset for offset in pending if offset in run or choose.random() < 0.3]
        pending = [offset for offset in pending if offset not in now]
        for offset in now:
            roomy.send(offset, 5)
        roomy.send(run.start - 1, run[-1] - run.start + 2)
        assert roomy.accepted == run[-1] + 5
        roomy.send(roomy.accepted, 1)
        roomy.read(1 << 20)
    assert counters()["TCPCollapseOfoDrain"] == len(runs)
    assert drops() == {}
    roomy.finish(start)
    purges()
    assert roomy.memory == 0


def test_a_drain_stops_at_a_fin(roomy):
    offsets = range(HOLE + 10, HOLE + 10 + 70 * 16_384, 16_384)
    for offset in offsets:
        roomy.send(offset, 16_385, FIN * (offset == offsets[-1]))
    roomy.send(offsets.stop + 100, 100)
    roomy.send(HOLE, 15)
    assert counters()["TCPCollapseOfoDrain"] == 1
    roomy.finish(offsets.stop + 1)
    assert roomy.socket.recv(1) == b""


@pytest.mark.parametrize("limit", [0, 1])
def test_a_drain_reports_a_duplicate(roomy, limit):
    set_limit(limit)
    for offset in range(HOLE + 10, HOLE + 10 + 70 * 16_384, 16_384):
        roomy.send(offset, 16_385)
    roomy.replies()
    roomy.send(HOLE, 15)
    assert counters()["TCPCollapseOfoDrain"] == limit
    assert sack_blocks(roomy)[0] == (HOLE + 10, HOLE + 15)


@pytest.mark.parametrize("last", [True, False], ids=["the highest", "in the middle"])
def test_covered_segments_go_to_the_worker(roomy, last):
    roomy.send(HOLE + 1, 1)
    for offset in range(HOLE + 11, HOLE + (MSS if last else MSS + 2000), 4):
        roomy.send(offset, 1)
    before = roomy.memory
    roomy.replies()
    roomy.send(HOLE + 10, MSS)
    assert sack_blocks(roomy)[0] == (HOLE + 11, HOLE + 12)
    assert purges() == {"Covered": 1}
    assert roomy.memory < before // 5
    roomy.send(HOLE + MSS + 3000, 10)
    roomy.send(HOLE, 10)
    assert roomy.accepted == HOLE + 10 + MSS
    roomy.finish(HOLE + MSS + 3010)


def test_what_reaches_past_a_covering_segment_is_kept(roomy):
    """Coalescing can leave a long skb in front of short ones."""
    for offset in range(HOLE + 11, HOLE + 1000, 4):
        roomy.send(offset, 1)
    roomy.send(HOLE + 1000, 5000)
    for offset in range(HOLE + 6001, HOLE + 6100, 4):
        roomy.send(offset, 1)
    roomy.send(HOLE + 6000, 5000)
    roomy.send(HOLE + 10, 7000)
    assert purges() == {"Covered": 1}
    roomy.send(HOLE, 10)
    assert roomy.accepted == HOLE + 11_000
    roomy.finish(HOLE + 11_000)
