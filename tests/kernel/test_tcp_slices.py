# SPDX-License-Identifier: GPL-2.0-only
"""What happens when a receive buffer overflows, with exact segment sequences."""

import json
import random
import re
from pathlib import Path

import pytest

from nostall.process import run
from nostall.sysctl import live, profiles
from scripted_peer import BUFFER, FIN, MSS, WARM_UP, Connection

LIMIT = 1 << 20
SMALLEST_PASS = 256 << 10
LARGEST_SKB = 64 << 10
DROPS = ("TCPRcvQDrop", "TCPOFODrop", "OfoPruned", "TCPZeroWindowDrop")
TRACING = Path("/sys/kernel/tracing")


def set_limit(value):
    live.path_of(profiles.COLLAPSE_LIMIT_KEY).write_text(str(value))


def counters():
    everything = json.loads(run("nstat", "-aszj"))["kernel"]
    return {name.removeprefix("TcpExt"): count for name, count in everything.items()}


@pytest.fixture
def connection(netns):
    set_limit(LIMIT)
    made = Connection()
    made.connect()
    yield made
    made.close()


@pytest.fixture
def slices():
    """A function that returns the tracepoint's events so far."""

    def events():
        lines = re.findall(r"tcp_collapse_slice: (.*)", (TRACING / "trace").read_text())
        return [{k: int(v) for k, v in re.findall(r"(\w+)=(-?\d+)(?: |$)", line)} for line in lines]

    (TRACING / "trace").write_text("")
    with live.temporarily(TRACING / "events/tcp/tcp_collapse_slice/enable", "1"):
        yield events


def test_slices_make_room_and_the_payload_is_intact(connection, slices):
    end = connection.send_small(7000)
    assert connection.accepted == end
    connection.finish(end)

    seen, events = counters(), slices()
    assert seen["TCPCollapseSlice"] == len(events) >= 5
    assert seen["TCPCollapseSliceFreed"] == sum(event["freed"] for event in events)
    assert [seen[name] for name in (*DROPS, "TCPCollapseSliceShort")] == [0] * 5
    for event in events:
        assert (event["limit"], event["rcvbuf"]) == (LIMIT, BUFFER)
        assert event["rmem"] > BUFFER
        assert event["needed"] <= event["freed"] <= event["cost"]


def test_one_overflow_collapses_one_slice_not_the_queue(connection):
    connection.fill()
    connection.overflow()
    assert BUFFER - SMALLEST_PASS - LARGEST_SKB < connection.memory < BUFFER - SMALLEST_PASS // 2


def test_a_pass_is_an_eighth_of_the_limit(connection, slices):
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
    assert 0 < sum(event["cost"] for event in slices()) <= 9 * queued
    connection.finish(end + MSS)


def test_overlapping_segments_lose_and_repeat_nothing(connection):
    end = connection.send_small(1500, overlap=4000)
    assert counters()["TCPCollapseSliceFreed"] > 0
    connection.finish(end)


def test_fin_arrives_after_a_slice(connection):
    connection.fill()
    end = connection.accepted
    connection.send(end, 10, FIN)
    assert counters()["TCPCollapseSlice"] == 1
    connection.finish(end + 10)
    assert connection.socket.recv(1) == b""


def test_a_hole_is_filled_under_a_full_buffer(connection):
    hole = connection.send_small(1000)
    for offset in range(hole + 1, hole + 600_000, 100):
        connection.send(offset, 100)
    assert counters()["TCPCollapseSlice"] > 0
    connection.finish(hole + 600_001)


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
        connection.connect()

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
    assert counters()["TCPCollapseSliceFreed"] > SMALLEST_PASS // 2
    connection.finish(end)


@pytest.mark.parametrize("shrink_window", [0, 1])
def test_a_buffer_full_of_out_of_order_data_does_not_hang(connection, shrink_window):
    """Freeing just enough for the first hole must not leave the window shut on the second."""
    set_limit(1)
    live.path_of("net.ipv4.tcp_shrink_window").write_text(str(shrink_window))
    # A late ACK would shut the window by itself, before the segment under test.
    live.path_of("net.ipv4.tcp_comp_sack_nr").write_text("0")
    hole = connection.send_small(20)
    connection.send(hole + 1, 100)
    offsets = range(hole + 200, hole + 60 * MSS, MSS)
    for offset in offsets:
        connection.send(offset, MSS)
    connection.set_buffer(connection.memory - 2000)
    connection.send(hole, 1)
    assert counters()["PruneCalled"] == 1
    connection.finish(offsets[-1] + MSS)


@pytest.mark.parametrize("seed", range(4))
def test_random_senders_readers_and_limits(connection, seed):
    choose = random.Random(seed)
    connection.disconnect()
    connection.connect(first_sequence=2**32 - WARM_UP - choose.randrange(100_000))  # soon wraps
    for _ in range(150):
        match choose.choice(["small"] * 4 + ["large", "ahead", "read", "limit", "buffer"]):
            case "small":
                length, overlap = choose.choice([1, 60, 700]), choose.choice([0, 0, 1, 5000])
                connection.send_small(choose.randrange(150), length, overlap)
            case "large":
                connection.send_small(choose.randrange(4), MSS)
            case "ahead":
                for _ in range(20):
                    connection.send(connection.accepted + choose.randrange(1, 30_000), 300)
            case "read":
                how = choose.choice(["recv", "peek", "splice"])
                connection.read(choose.choice([1, 999, 50_000, BUFFER]), how)
            case "limit":
                set_limit(choose.choice([0, 1, 1, 50_000, 2**31 - 1]))
            case "buffer":
                connection.set_buffer(BUFFER >> choose.randrange(1, 4))
    assert counters()["TCPCollapseSliceFreed"] > 0
    connection.finish(connection.accepted + 50_000)
