# SPDX-License-Identifier: GPL-2.0-only
"""Slices among the other events of a connection's life."""

import contextlib
import ctypes
import json
import select

import pytest

from booted import KERNEL
from nostall.process import run
from nostall_bench.tcp.peer import MSS, RST, STREAM, WARM_UP
from readers import MAPPING, Subflow
from scripted_peer import BUFFER, CLONE_NEWNET, LIMIT, Connection, counters, drops, set_limit


def test_both_directions_full(connection):
    connection.window = 0
    connection.send_small(1)
    sent = 0
    with contextlib.suppress(BlockingIOError):
        while True:
            sent += connection.socket.send(STREAM[sent : sent + MSS])
    end = connection.send_small(7000)
    assert counters()["TCPCollapseSliceFreed"] > 0
    assert drops() == {}

    connection.replies()
    connection.window, first = 0xFFFF, connection.ack
    while (got := connection.ack - first) < sent:
        end = connection.send_small(1)
        assert select.select([connection.tun], [], [], 60)[0]
        for segment in connection.replies():
            if segment.sequence == connection.ack % 2**32:
                got = connection.ack - first
                assert segment.payload == STREAM[got : got + len(segment.payload)]
                connection.ack += len(segment.payload)
    connection.finish(end)


def slice_both_queues(connection):
    connection.send_small(1000)
    connection.send_short_runs(5000, connection.accepted)
    assert counters()["TCPCollapseSlice"] > 5
    connection.replies()
    return connection.accepted


def test_a_reset_between_slices(connection):
    end = slice_both_queues(connection)
    connection.send(end, 0, RST)
    connection.send_small(10, start=end)
    connection.finish(end)
    with pytest.raises(ConnectionResetError):
        connection.socket.recv(1)


def test_a_close_between_slices(connection):
    end = slice_both_queues(connection)
    assert connection.read(3333) == 3333
    connection.socket.close()
    connection.send_small(10, start=end)
    assert [bool(segment.flags & RST) for segment in connection.replies()] == [True] * 11


def test_a_socket_follows_the_limit_of_its_own_namespace(connection):
    assert ctypes.CDLL(None).unshare(CLONE_NEWNET) == 0
    set_limit(0)
    with contextlib.closing(Connection()) as other:
        other.connect(BUFFER)
        for each, sliced in ((connection, True), (other, False)):
            each.fill()
            end = each.overflow()
            assert (each.memory > BUFFER // 2) == sliced
            each.finish(end)
    assert counters()["TCPCollapseSlice"] == 0


@pytest.mark.parametrize("hole", [0, 100], ids=["in-order", "out-of-order"])
def test_an_mptcp_subflow(netns, hole):
    if not hole and KERNEL >= (7, 3):
        pytest.skip("MPTCP takes or drops all that is in order, so the subflow never overflows")
    if KERNEL < (5, 15):
        pytest.skip("this kernel's MPTCP has no TCP_INFO, which the scripted peer needs")
    set_limit(LIMIT)
    with contextlib.closing(Subflow()) as subflow:
        subflow.connect(BUFFER)
        # MPTCP's own queue takes the first buffer's worth.
        end = subflow.send_small(12_000 if hole else 8000, start=WARM_UP + hole)
        assert counters()["TCPCollapseSliceFreed"] > 0
        assert drops() == {}
        subflow.finish(end + MAPPING)
        seen = json.loads(run("nstat", "-asj", "MPTcpExt*"))["kernel"]
        assert seen["MPTcpExtMPCapableSYNACKRX"] == 1
        assert not [name for name in seen if seen[name] and ("Fallback" in name or "DSS" in name)]
