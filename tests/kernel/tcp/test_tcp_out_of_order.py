# SPDX-License-Identifier: GPL-2.0-only
"""A buffer that is full of out-of-order data: the work is bounded, and the connection goes on."""

import os
import select
import socket
import time

import pytest

from booted import KERNEL
from nostall.sysctl.host import live
from nostall_bench.tcp.peer import FIN, MSS, WARM_UP
from scripted_peer import (
    BUFFER,
    LARGEST_SKB,
    LIMIT,
    SMALLEST_BATCH,
    SMALLEST_SLICE,
    TICK,
    TLS_TX,
    counters,
    drops,
    needs_shrink_window,
    set_limit,
    set_sysctl,
    start_tls,
)

HOLE = WARM_UP
# Older kernels put a segment into an empty receive queue without making room for it.
EMPTY_QUEUE_MAKES_ROOM = KERNEL >= (6, 5)


def send_in_order(connection, length):
    """At the first hole, and so that the kernel must make room for it."""
    if EMPTY_QUEUE_MAKES_ROOM:
        connection.send(HOLE, length)
    else:
        connection.send(HOLE, 1)
        connection.send(HOLE + 1, length - 1)


@pytest.fixture
def starve():
    """A function that puts TCP over tcp_mem, which only the first namespace can see."""
    setting = os.open(live.path_of("net.ipv4.tcp_mem"), os.O_RDWR)
    before = os.read(setting, 100)
    yield lambda: os.pwrite(setting, b"1 1 1", 0)
    os.pwrite(setting, before, 0)
    os.close(setting)


def test_slices_make_room_and_nothing_is_evicted(connection):
    gaps, end = connection.send_short_runs(7000, HOLE)
    assert counters()["TCPCollapseSlice"] >= 5
    assert drops() == {}
    for gap in gaps:
        connection.send(gap, 1)
    assert connection.accepted == end
    connection.finish(end)


def test_one_overflow_collapses_one_slice_not_the_queue(connection):
    end = HOLE + 1
    set_limit(0)  # or they would be packed as they arrive
    while connection.memory <= BUFFER:
        end = connection.send_small(1, start=end)
    set_limit(LIMIT)
    end = connection.send_small(1, start=end)
    assert BUFFER - SMALLEST_SLICE - LARGEST_SKB < connection.memory < BUFFER - SMALLEST_SLICE // 2
    connection.finish(end)


def test_loose_data_behind_a_long_stretch_of_gaps_is_reached(connection):
    end = connection.fill_with_gaps(connection.send_small(1000, start=HOLE + 1) + 1)
    while not counters()["TCPCollapseSliceFreed"]:
        connection.send(end, 1)
        time.sleep(2 * TICK)
        assert counters()["PruneCalled"] < 20
    assert counters()["TCPCollapseSliceShort"] > 0
    connection.finish(end + 1)


@pytest.mark.parametrize("buffer", [BUFFER, 4 * BUFFER])
def test_the_work_does_not_grow_with_the_buffer(connection, slices, buffer):
    connection.set_buffer(buffer)
    end = connection.spend_overdraft(connection.fill_with_gaps(HOLE + 4, buffer))
    before = connection.memory
    send_in_order(connection, 2)
    assert connection.accepted == HOLE + 2
    assert max(event["cost"] for event in slices()) <= SMALLEST_SLICE
    evicted = counters()["TCPCollapseSliceEvicted"]
    assert SMALLEST_BATCH <= evicted < SMALLEST_BATCH + 2000
    assert before - evicted < connection.memory
    connection.finish(end)


def test_a_shrunk_buffer_gives_way_a_batch_at_a_time(connection):
    end = connection.fill_with_gaps(HOLE + 2 * MSS)
    connection.set_buffer(BUFFER // 16)
    end = connection.spend_overdraft(end)
    before = connection.memory
    send_in_order(connection, MSS)
    assert connection.accepted == HOLE + MSS
    assert before - 2 * SMALLEST_BATCH < connection.memory < before
    connection.finish(end)


def test_tiny_segments_cannot_buy_a_slice_each(connection, slices):
    end = connection.spend_overdraft(connection.fill_with_gaps(HOLE + 1))
    for _ in range(2999):
        connection.send(end, 1)
    assert counters()["TCPOFODrop"] == 3000
    assert 0 < sum(event["cost"] for event in slices()) <= connection.memory + 2000
    connection.finish(end + 1)


@pytest.mark.parametrize("low_water", [1, 200_000])
@pytest.mark.parametrize("shrink_window", [0, pytest.param(1, marks=needs_shrink_window)])
@pytest.mark.parametrize("buffer", [BUFFER, BUFFER // 4], ids=["full", "shrunk"])
def test_holes_get_filled_under_a_full_buffer(connection, shrink_window, low_water, buffer):
    """The reader reads only when it is woken, and the peer resends one segment at a time."""
    set_limit(1)
    connection.socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVLOWAT, low_water)
    connection.send(HOLE + 1, 100)
    end = HOLE + 200
    while connection.memory < BUFFER * 3 // 4:
        end = connection.send_small(10, MSS, start=end) + 1
    set_sysctl("tcp_shrink_window", shrink_window, if_present=True)
    connection.set_buffer(min(buffer, connection.memory - 2000))

    idle = 0
    while (start := connection.accepted) < end:
        connection.send(start, 1 if start == HOLE else 99 if start < HOLE + 200 else MSS)
        if select.select([connection.socket], [], [], 0)[0]:
            connection.read(BUFFER)
        idle = idle + 1 if connection.accepted == start else 0
        assert idle < 3
    if EMPTY_QUEUE_MAKES_ROOM:
        assert counters()["TCPCollapseOverdraft"] + counters()["TCPCollapseSliceEvicted"] > 0
    connection.finish(end)


@needs_shrink_window
@pytest.mark.parametrize(
    ("low_water", "tls", "unread_segments", "stays_open"),
    [(1, False, 1, False), (200_000, False, 1, True), (1, True, 1, True), (1, True, 50, False)],
)
def test_a_hole_stays_in_the_window_while_the_reader_waits_for_more(
    connection, low_water, tls, unread_segments, stays_open
):
    connection.socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVLOWAT, low_water)
    if tls:
        start_tls(connection.socket, TLS_TX)
    hole = connection.send_small(unread_segments, MSS)
    end = connection.fill_with_gaps(connection.send_small(20, MSS, start=hole + 1) + 1, LIMIT)
    set_sysctl("tcp_shrink_window", 1)
    connection.set_buffer(connection.memory + 5000)
    connection.send(end, 1)
    assert counters()["PruneCalled"] == 0
    connection.send(hole, 1)
    assert (connection.accepted > hole) == stays_open
    connection.finish(end + 1)


@needs_shrink_window
def test_a_hole_smaller_than_the_windows_unit_stays_in_it_too(connection):
    connection.socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVLOWAT, 200_000)
    hole = connection.send_small(1, MSS)
    connection.send(hole + 1, 60_000)
    set_sysctl("tcp_shrink_window", 1)
    connection.set_buffer(connection.memory + 1000)
    connection.send(hole - 1, 1)  # an old byte, to have the window sent again
    assert counters()["PruneCalled"] == 0
    connection.send(hole, 1)
    assert connection.accepted == hole + 60_001
    connection.finish(hole + 60_001)


def test_tcp_mem_pressure_evicts_a_batch_not_the_queue(starve, connection):
    end = connection.fill_with_gaps(HOLE + 2 * MSS, BUFFER * 3 // 4)
    starve()
    send_in_order(connection, MSS)
    assert SMALLEST_BATCH <= counters()["TCPCollapseSliceEvicted"] < SMALLEST_BATCH + 2000
    assert connection.memory > LIMIT
    assert connection.accepted == HOLE + MSS
    connection.finish(end)


@needs_shrink_window
def test_holes_do_not_let_a_peer_push_a_shrinking_window_along(connection):
    """The reader is idle. The peer keeps one byte at the window's edge, and fills in behind it."""
    set_sysctl("tcp_shrink_window", 1)
    unit = connection.window_unit
    end = connection.send_small(20, MSS)
    connection.send(end + 2 * unit - 1, 1)
    connection.set_buffer(connection.memory + 20_000)
    for _ in range(10):
        connection.send(connection.accepted, unit - 2)
        connection.send(connection.accepted + 2 * unit - 1, 1)
    assert connection.accepted <= end + 2 * unit
    connection.finish(end + MSS)


def test_overlapping_duplicate_and_covering_segments(connection):
    end = HOLE + 1
    while counters()["TCPCollapseSlice"] < 3:
        # The last one joins the first, and the pair then covers those in between.
        for offset, length in ((0, 100), (150, 50), (150, 50), (180, 40), (100, 200), (290, 20)):
            connection.send(end + offset, length)
        end += 300
    assert counters()["TCPCollapseSliceFreed"] > 0
    connection.send(HOLE, 1)
    assert connection.accepted > (HOLE + end) // 2
    connection.finish(end + 10)


def test_a_fin_survives_the_slices_around_it(connection):
    end = HOLE + 700_001
    connection.send(end - 100, 100, FIN)
    connection.send_short_runs(6900, HOLE)
    assert counters()["TCPCollapseSliceFreed"] > 0
    connection.finish(end)
    assert connection.socket.recv(1) == b""
