# SPDX-License-Identifier: GPL-2.0-only
"""Above the limit, a worker frees large queues. All of it comes back, and little can wait."""

import contextlib
import copy
import os
import socket
import struct
import time
from pathlib import Path

import pytest

from nostall.sysctl.host import live
from nostall_bench.tcp.flight import Flight
from nostall_bench.tcp.peer import FIN, MSS, RST
from purge_events import EVENTS, SIZE, START, out_of_order, unread
from scripted_peer import (
    Connection,
    await_purges,
    counters,
    own_namespace,
    pending,
    purges,
    set_limit,
)
from workers import worker_held_up

SO_EE_ORIGIN_ZEROCOPY = 5
SECOND_CPU = Path("/sys/devices/system/cpu/cpu1/online")


@pytest.fixture
def peer(memory_returns, netns):
    set_limit(1)
    with contextlib.closing(Connection()) as made:
        yield made


@pytest.mark.parametrize("event", EVENTS)
def test_a_large_queue_goes_to_the_worker(peer, event):
    fill, happen, kind = EVENTS[event]
    happen(peer, fill(peer))
    assert purges() == {kind: 1}


@pytest.mark.parametrize("limit", [0, 4 * SIZE], ids=["limit off", "under the limit"])
@pytest.mark.parametrize("event", ["close", "fin", "reset", "ack"])
def test_other_queues_are_freed_as_ever(peer, event, limit):
    set_limit(limit)
    fill, happen, _ = EVENTS[event]
    happen(peer, fill(peer))
    assert purges() == {}


@pytest.mark.parametrize("fin", [False, True])
def test_closing_with_data_unread_still_resets(peer, fin):
    unread(peer)
    if fin:
        peer.send(peer.accepted - 1, 1, FIN)
    peer.replies()
    peer.socket.close()
    assert peer.await_replies()[-1].flags & RST
    assert purges() == {"Receive": 1}


def test_a_fin_leaves_the_unread_data(peer):
    peer.connect(8 * SIZE, warm_up=START)
    end = peer.send_small(20, MSS)
    peer.fill_with_gaps(end + 1, 2 * SIZE)
    peer.send(end, 0, FIN)
    assert purges() == {"Ofo": 1}
    peer.finish(end)
    assert (peer.socket.recv(1), peer.memory) == (b"", 0)


def test_a_disconnected_socket_can_be_used_while_its_old_queue_is_pending(peer):
    unread(peer)
    with worker_held_up():
        peer.disconnect()
        assert (peer.memory, pending() > SIZE // 2) == (0, True)
        peer.connect(SIZE, warm_up=MSS)
    peer.finish(START)
    await_purges()
    assert peer.memory == 0


@pytest.mark.parametrize("event", ["zero-copy reset", "zero-copy ack"])
def test_zero_copy_completions_arrive(peer, event):
    fill, happen, _ = EVENTS[event]
    happen(peer, fill(peer))
    await_purges()
    ((_, _, error),) = peer.socket.recvmsg(0, 128, socket.MSG_ERRQUEUE)[1]
    assert struct.unpack_from("4xB3xII", error) == (SO_EE_ORIGIN_ZEROCOPY, 0, 0)


def test_an_ack_of_many_tiny_writes_is_large(peer):
    flight = Flight(peer)
    flight.launch_small_writes(100_000, 100)
    flight.acknowledge()
    assert purges() == {"Acked": 1}
    assert flight.unacknowledged == 0


def test_a_loop_of_resets_cannot_outrun_the_worker(set_tcp_mem, peer):
    bound, others = 3 * SIZE, [copy.copy(peer) for _ in range(7)]
    for other in others:
        other.socket = socket.socket(type=socket.SOCK_STREAM | socket.SOCK_NONBLOCK)
        out_of_order(other)
    set_tcp_mem(4 * bound)
    with worker_held_up():
        for other in others:
            other.send(START, 0, RST)
            other.socket.close()
        most = pending()
    assert bound <= most < bound + 1.1 * SIZE
    assert purges()["Denied"]


@pytest.mark.skipif(not SECOND_CPU.exists(), reason="no second CPU can go offline")
def test_the_namespace_and_the_cpu_can_go_while_work_is_pending(memory_returns):
    cpus = os.sched_getaffinity(0)
    with own_namespace(), contextlib.closing(Connection()) as peer:
        set_limit(1)
        out_of_order(peer)
        os.sched_setaffinity(0, {1})
        peer.send(START, 0, FIN)
        assert counters()["TCPCollapsePurgeOfo"] == 1
    os.sched_setaffinity(0, cpus)
    with live.temporarily(SECOND_CPU, "0"):
        time.sleep(0.1)
