# SPDX-License-Identifier: GPL-2.0-only
"""With the limit on, a socket takes what the stock path takes, in at most twice the memory."""

import bisect
import collections
import contextlib
import os
import time

import pytest

import sockmap
from nostall_bench.tcp.peer import MSS, WARM_UP
from scripted_peer import (
    BUFFER,
    CLOCK_MONOTONIC_COARSE,
    LARGEST_SKB,
    LIMIT,
    TICK,
    Connection,
    counters,
    drops,
    needs_shrink_window,
    own_namespace,
    set_limit,
    set_sysctl,
)
from stock_comparison import TUNINGS, both_ways, refusals

PROFILE = 1048576
ON_INSTRUCTION_CLOCK = os.environ.get("NOSTALL_LAB_CLOCK") == "instructions"

needs_instruction_clock = pytest.mark.skipif(
    not ON_INSTRUCTION_CLOCK, reason="on the wall clock, an emulated slice outlasts a tick"
)


def off_and_on(case, limit):
    results = []
    for each in (0, limit):
        with own_namespace(), contextlib.closing(Connection()) as peer:
            set_limit(each)
            results.append(case(peer))
    return results


def send_at_once(peer, packets):
    """As one NAPI poll would. Return how many ticks passed."""
    start = time.clock_gettime(CLOCK_MONOTONIC_COARSE)
    for packet in packets:
        os.write(peer.tun, packet)
    return round((time.clock_gettime(CLOCK_MONOTONIC_COARSE) - start) / TICK)


def window(peer):
    peer.replies()
    peer.send(peer.accepted - 1, 1)  # old data draws an ACK
    return peer.await_replies()[-1].window


def autotune(peer):
    set_sysctl("tcp_shrink_window", 1)
    set_sysctl("tcp_moderate_rcvbuf", 0)
    set_sysctl("tcp_rmem", "8192 262144 536870912")
    peer.set_buffer = lambda size: None
    peer.connect(0, warm_up=MSS)


@pytest.mark.parametrize("limit", [1, PROFILE])
def test_large_segments_get_into_a_queue_that_is_nearly_dense(limit):
    def case(peer):
        peer.connect(8 << 20, warm_up=300 * MSS)
        while peer.memory <= (8 << 20) - 5000:
            peer.send_small(1, 3500)
        start = peer.accepted
        peer.send_small(8, 60_000)
        taken = peer.accepted - start
        peer.finish(peer.accepted)
        return taken

    assert off_and_on(case, limit)[1] == 8 * 60_000


@needs_shrink_window
@pytest.mark.parametrize("limit", [1, PROFILE])
def test_a_window_over_holes_does_not_grow_the_buffer(limit):
    def case(peer):
        autotune(peer)
        at = peer.accepted
        peer.send(at + 60_000, 1)
        for offset in range(at + 1, at + 6000, 2):
            peer.send(offset, 1)
        return peer.memory

    stock, ours = off_and_on(case, limit)
    assert ours <= 2 * stock


@needs_shrink_window
@pytest.mark.parametrize("limit", [1, PROFILE])
def test_the_window_does_not_creep_behind_sockmap(limit):
    def case(peer):
        autotune(peer)
        unit = peer.window_unit
        with sockmap.holding(peer.socket):
            peer.send(peer.accepted + unit - 1, 1)
            for _ in range(200):
                peer.send(peer.accepted, unit - 2)
                peer.send(peer.accepted + unit - 1, 1)
            return peer.memory

    stock, ours = off_and_on(case, limit)
    assert ours <= 2 * stock


@needs_instruction_clock
def test_a_tick_has_one_slice_that_finds_nothing(connection, slices):
    connection.set_buffer(4 * BUFFER)
    packet = connection.packet(connection.fill_with_gaps(WARM_UP + 1, 4 * BUFFER), 1)
    ticks = send_at_once(connection, [packet] * 64)
    assert counters()["PruneCalled"] >= 64
    assert 1 <= len(slices()) <= ticks + 2


def test_the_overdraft_ends_at_half_the_buffer(connection):
    end = connection.fill_with_gaps(WARM_UP + 1)
    end = connection.spend_overdraft(end)
    assert counters()["TCPCollapseOverdraft"] > 0
    assert BUFFER * 3 // 2 <= connection.memory < BUFFER * 3 // 2 + LARGEST_SKB
    assert drops() == {"TCPOFODrop": 1}
    connection.finish(end)


@needs_shrink_window
def test_the_window_stays_open_until_the_reader_has_taken_what_was_not_packed(connection):
    connection.fill()
    connection.overflow()
    set_sysctl("tcp_shrink_window", 1)  # or the window from before the overflow would serve
    end = connection.send_small(60, MSS)
    assert (connection.accepted, drops()) == (end, {})
    assert connection.memory > LIMIT
    assert window(connection) > 0

    # After that the window follows the free space again, and closes before any overflow.
    connection.finish(end)
    before = counters()["TCPCollapseSlice"]
    while window(connection):
        connection.send_small(1, MSS)
    assert connection.memory <= BUFFER + LARGEST_SKB
    assert counters()["TCPCollapseSlice"] <= before + 1


@needs_shrink_window
def test_a_read_reopens_the_window_while_loose_data_still_overflows_the_buffer(connection):
    connection.fill()
    end = connection.overflow()
    unread = end - connection.read_so_far
    set_sysctl("tcp_shrink_window", 1)
    connection.set_buffer(unread - 1000)
    assert window(connection) == 0
    connection.read(unread // 2)
    assert connection.memory > unread
    assert [segment.window > 0 for segment in connection.await_replies()] == [True]
    connection.finish(end)


@needs_shrink_window
@pytest.mark.parametrize(("free_share", "is_open"), [(1 / 17, True), (1 / 40, False)])
def test_a_lent_window_stays_open_under_a_sixteenth(connection, free_share, is_open):
    """A window that closes for several round trips ruins BBR's estimate of the path."""
    connection.fill()
    end = connection.overflow()
    set_sysctl("tcp_shrink_window", 1)
    connection.set_buffer(int((end - connection.read_so_far) / (1 - free_share)))
    assert (window(connection) > 0) == is_open
    connection.finish(end)


@needs_shrink_window
def test_the_last_eighth_of_a_lent_window_is_offered_a_half_at_a_time(connection):
    """That spreads a slow reader's read over the round trips until its next."""

    def gain_at(free_share):
        """Of the window, from a fiftieth more of free space."""
        connection.set_buffer(int(unread / (1 - free_share)))
        before = window(connection)
        connection.set_buffer(int(unread / (1 - free_share)) + unread // 50)
        return window(connection) - before

    connection.fill()
    end = connection.overflow()
    unread = end - connection.read_so_far
    set_sysctl("tcp_shrink_window", 1)
    assert gain_at(1 / 12) / gain_at(1 / 5) == pytest.approx(0.5, abs=0.1)
    connection.finish(end)


@needs_shrink_window
def test_the_smallest_lent_window_holds_a_whole_segment(connection):
    def window_with(buffer):
        connection.set_buffer(buffer)
        return window(connection)

    connection.fill()
    connection.overflow()
    end = connection.send_small(1, MSS)
    set_sysctl("tcp_shrink_window", 1)
    unread = end - connection.read_so_far
    buffers = range(unread, 2 * unread, 2)
    smallest = buffers[bisect.bisect_left(buffers, 1, key=window_with)]
    assert MSS <= window_with(smallest) * connection.window_unit < 2 * MSS
    connection.finish(end)


@needs_instruction_clock
def test_what_a_slice_frees_pays_for_the_rest_of_its_tick(connection, slices):
    connection.set_buffer(4 * BUFFER)
    connection.fill(4 * BUFFER)
    connection.set_buffer(BUFFER // 16)
    start = connection.accepted
    packets = [connection.packet(start + 2 * index + 1, 1) for index in range(24)]
    ticks = send_at_once(connection, packets)
    assert drops() == {}
    assert 1 <= len(slices()) <= ticks + 2


def compare(seeds, tunings):
    worse, seen, worst = [], collections.Counter(), 0
    for seed in seeds:
        setting, stock, ours = both_ways(seed, tunings)
        seen.update({name: ours.counters[name] for name in ours.counters if "Collapse" in name})
        seen.update(segments=sum(move[0] == "send" for move in stock.moves))
        seen.update([setting.tuning, *["sockmap"] * setting.behind_sockmap])
        worst = max(worst, ours.peak / stock.peak)
        seen.update(overflowed=bool(ours.counters["TCPCollapseSlice"]))
        if refused := refusals(stock, ours):
            print(f"seed {seed}, {setting}: {len(refused)} refused, first {refused[0]}")
        if any(in_window for *_, in_window in refused) or ours.peak > 2 * stock.peak:
            worse.append(seed)
    print(f"{len(seeds)} sequences, at most {worst:.2f} times the memory: {dict(seen)}")
    assert worse == []
    assert seen["TCPCollapseSliceFreed"]
    assert seen["TCPCollapseOverdraft"]


def test_a_sample_of_random_sequences():
    compare(range(8), TUNINGS[:2])


@pytest.mark.long
def test_200_random_sequences():
    compare(range(200), TUNINGS if ON_INSTRUCTION_CLOCK else TUNINGS[:2])
