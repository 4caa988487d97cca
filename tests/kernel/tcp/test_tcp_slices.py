# SPDX-License-Identifier: GPL-2.0-only
"""What happens when the receive queue overflows, with exact segment sequences."""

import random
import socket
import struct
import time

import pytest

from nostall_bench.tcp.peer import FIN, MSS, WARM_UP
from scripted_peer import (
    BUFFER,
    LARGEST_SKB,
    LIMIT,
    SMALLEST_SLICE,
    TICK,
    counters,
    drops,
    set_limit,
    set_sysctl,
)

TCPI_RCV_SSTHRESH = 64


def test_slices_make_room_and_the_payload_is_intact(connection, slices):
    end = connection.send_small(7000)
    assert connection.accepted == end
    connection.finish(end)

    seen, events = counters(), slices()
    assert seen["TCPCollapseSlice"] == len(events) >= 5
    assert seen["TCPCollapseSliceFreed"] == sum(event["freed"] for event in events)
    assert (drops(), seen["TCPCollapseSliceShort"]) == ({}, 0)
    for event in events:
        assert (event["limit"], event["rcvbuf"]) == (LIMIT, BUFFER)
        assert event["rmem"] > BUFFER
        assert event["needed"] <= event["freed"] <= event["cost"]


def test_one_overflow_collapses_one_slice_not_the_queue(connection):
    connection.fill()
    connection.overflow()
    assert BUFFER - SMALLEST_SLICE - LARGEST_SKB < connection.memory < BUFFER - SMALLEST_SLICE // 2


def test_a_slice_is_an_eighth_of_the_limit(connection, slices):
    connection.set_buffer(2 * BUFFER)
    set_limit(3 << 20)
    connection.fill(2 * BUFFER)
    connection.overflow()
    assert 384 << 10 <= slices()[0]["cost"] < (384 << 10) + LARGEST_SKB


@pytest.mark.parametrize(
    ("limit_for", "sliced"),
    [(lambda memory: 0, 0), (lambda memory: memory, 0), (lambda memory: memory - 1, 1)],
    ids=["off", "at-the-limit", "one-byte-above"],
)
def test_only_a_socket_above_the_limit_is_sliced(connection, limit_for, sliced):
    connection.fill()
    set_limit(limit_for(connection.memory))
    end = connection.overflow()
    assert counters()["TCPCollapseSlice"] == sliced
    assert (connection.memory > BUFFER // 2) == bool(sliced)
    connection.finish(end)


def test_a_segment_is_admitted_over_the_buffer_if_the_slice_paid_for_it(connection):
    connection.fill()
    connection.set_buffer(BUFFER // 4)
    before = connection.memory
    end = connection.overflow()
    assert connection.accepted == end
    assert BUFFER // 4 < connection.memory < before
    connection.finish(end)


def test_a_queue_that_cannot_shrink_drops_and_recovers(connection, slices):
    end = connection.send_small(80, length=MSS)
    connection.set_buffer(BUFFER // 4)
    connection.send(end, MSS)
    assert connection.accepted == end
    seen = counters()
    assert seen["TCPCollapseSliceShort"] == seen["TCPRcvQDrop"] == 1
    assert slices()[0]["freed"] >= 0
    connection.finish(end + BUFFER)


def test_refused_segments_cannot_buy_slices_for_ever(connection, slices):
    end = connection.send_small(80, length=MSS)
    queued = WARM_UP * 2 + connection.memory
    connection.set_buffer(BUFFER // 4)
    for _ in range(1500):
        connection.send(end + 1, 1)
    assert counters()["TCPOFODrop"] == 1500
    assert 0 < sum(event["cost"] for event in slices()) <= queued
    connection.finish(end + MSS)


@pytest.mark.parametrize(
    ("length", "overlap", "count"), [(100, 4000, 500), (1, 1, 1500), (1, 0, 1500)]
)
def test_overlapping_and_one_byte_segments_lose_and_repeat_nothing(
    connection, length, overlap, count
):
    connection.fill(BUFFER - 1000)
    connection.send_small(count, length, overlap)
    end = connection.overflow()
    assert counters()["TCPCollapseSliceFreed"] > 0
    connection.finish(end)


def test_fin_arrives_after_a_slice(connection):
    connection.fill()
    end = connection.accepted
    connection.send(end, 10, FIN)
    assert counters()["TCPCollapseSlice"] == 1
    connection.finish(end + 10)
    assert connection.socket.recv(1) == b""


@pytest.mark.parametrize("event", ["reader passes it", "whole collapse", "disconnect"])
def test_the_cursor_is_not_followed_once_its_skb_is_freed(connection, slices, event):
    connection.fill()
    end = connection.overflow()
    if event == "reader passes it":
        connection.finish(end)
    elif event == "whole collapse":
        set_limit(0)
        connection.fill()
        connection.overflow()
        assert connection.memory < BUFFER // 2
    else:
        connection.disconnect()
        # Stay short of the cursor's old position, which would give it away.
        connection.connect(BUFFER, warm_up=WARM_UP // 2)

    # So few skbs that the cursor's is unlikely to be reused: following it would oops.
    connection.send_small(20, length=MSS)
    set_limit(1)
    connection.set_buffer(BUFFER // 16)
    connection.overflow()
    assert len(slices()) == 2
    connection.finish(connection.accepted + MSS)


def test_slices_work_after_the_kernel_has_learnt_the_new_overhead(connection):
    connection.send_small(3, length=99)
    connection.fill()  # its longer segments make the kernel measure again
    end = connection.overflow()
    assert connection.accepted == end
    assert counters()["TCPCollapseSliceFreed"] > SMALLEST_SLICE // 2
    connection.finish(end)


def test_slices_work_on_overhead_that_tcp_adv_win_scale_allows_for(connection):
    connection.small_length = 400
    connection.fill()
    set_sysctl("tcp_adv_win_scale", -2)
    end = connection.overflow()
    assert counters()["TCPCollapseSliceFreed"] > SMALLEST_SLICE // 2
    connection.finish(end)


def test_loose_data_behind_a_long_dense_stretch_is_reached(connection):
    """The stretch has more skbs than one slice may walk past."""
    connection.set_buffer(8 * BUFFER)
    connection.finish(4 * WARM_UP)
    connection.send_small(1000)
    end = connection.send_small(700, length=8096, overlap=96)  # two pages each, and never merged
    connection.set_buffer(connection.memory - 2000)
    while not counters()["TCPCollapseSliceFreed"] > SMALLEST_SLICE // 4:
        connection.send(end + 1, 1)
        time.sleep(2 * TICK)
        assert counters()["PruneCalled"] < 20
    assert counters()["TCPCollapseSliceShort"] > 0
    connection.finish(end + 2)


def test_slices_do_not_leave_the_window_to_grow_from_nothing(connection):
    connection.fill()
    end = connection.overflow()
    info = connection.socket.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, 128)
    assert BUFFER // 4 < struct.unpack_from("I", info, TCPI_RCV_SSTHRESH)[0] <= BUFFER // 2
    connection.finish(end)


def test_the_sequence_number_wraps_inside_a_slice(connection):
    connection.disconnect()
    connection.connect(BUFFER, first_sequence=2**32 - WARM_UP - 50_000)
    end = connection.send_small(15_000)
    assert counters()["TCPRcvCollapsed"] > 500
    assert drops() == {}
    connection.finish(end)


def test_the_limit_changes_between_slices(connection):
    for limit in (LIMIT, 1, 0, 2**31 - 1, LIMIT):
        set_limit(limit)
        connection.fill()
        end = connection.overflow()
    assert counters()["TCPCollapseSlice"] >= 3
    assert drops() == {}
    connection.finish(end)


@pytest.mark.parametrize("seed", range(4))
def test_random_senders_readers_and_limits(connection, seed):
    choose = random.Random(seed)
    set_sysctl("tcp_shrink_window", seed % 2, if_present=True)
    connection.disconnect()
    connection.connect(
        BUFFER, first_sequence=2**32 - WARM_UP - choose.randrange(100_000)
    )  # soon wraps
    for _ in range(150):
        match choose.choice(["small"] * 4 + ["large", "ahead", "ahead", "read", "limit", "buffer"]):
            case "small":
                length, overlap = choose.choice([1, 60, 700]), choose.choice([0, 0, 1, 5000])
                connection.send_small(choose.randrange(150), length, overlap)
            case "large":
                connection.send_small(choose.randrange(4), MSS)
            case "ahead":
                start = connection.accepted + choose.randrange(1, 30_000)
                for _ in range(40):
                    connection.send(start + choose.randrange(5000), choose.choice([1, 300, 5000]))
            case "read":
                connection.read(choose.choice([1, 999, 50_000, BUFFER]))
            case "limit":
                set_limit(choose.choice([0, 1, 1, 50_000, 2**31 - 1]))
            case "buffer":
                connection.set_buffer(BUFFER >> choose.randrange(1, 4))
    assert counters()["TCPCollapseSliceFreed"] > 0
    connection.finish(connection.accepted + 50_000)
