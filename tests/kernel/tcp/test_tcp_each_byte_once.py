# SPDX-License-Identifier: GPL-2.0-only
"""Every reader gets each byte once, wherever the retransmissions are cut."""

import contextlib
import itertools
import random
import select
from collections import Counter

import pytest

import readers
import sockmap
from booted import KERNEL
from nostall_bench.tcp.peer import FIN, MSS, STREAM, WIRE_MSS
from scripted_peer import Connection, counters, own_namespace, set_limit

READERS = {
    "recv": readers.receiving,
    "peek": readers.peeking,
    "splice": readers.splicing,
    "zero-copy": readers.mapping,
    "ktls": readers.decrypting,
    "sockmap": readers.behind_sockmap,
    "late sockmap": readers.behind_sockmap,
    "mptcp": readers.receiving,
}
START = 20 * MSS
LARGE_BUFFER = 32 << 20


def cut(choose, start, end, longest):
    while start < end:
        length = min(choose.randint(1 + longest // 4, longest), end - start)
        yield start, length
        start += length


def with_losses(choose, end, longest, in_order):
    """Most originals, and retransmissions that begin and end anywhere around the others."""
    segments, again = [], []
    for number, (start, length) in enumerate(cut(choose, START, end, longest)):
        if choose.random() > 0.03 and (number or in_order):
            segments.append((start, length))
            continue
        low = max(START, start - choose.choice([0, choose.randint(1, 2 * longest)]))
        high = min(end, start + length + choose.choice([0, choose.randint(1, 3 * longest)]))
        (segments if in_order else again).extend(cut(choose, low, high, 3 * longest))
    choose.shuffle(again)
    return segments + again


def read_all_there_is(receive):
    got = b""
    with contextlib.suppress(BlockingIOError):
        while data := receive(1 << 16):
            got += data
    return got


def carry(peer, reader, choose, in_order, overflow):
    """Returns what the reader got, and what it should have."""
    longest = choose.choice([200, 700, WIRE_MSS])
    wanted = STREAM[START:][: 300 * longest]
    peer.stream = STREAM[:START] + (readers.tls_records(wanted) if reader == "ktls" else wanted)
    end = len(peer.stream)
    peer.connect(LARGE_BUFFER, choose.choice([1000, 2**32 - START - 20_000]), START)
    segments, got = with_losses(choose, end, longest, in_order), b""
    turns = itertools.count(1)

    def send(segment):
        if overflow and next(turns) % 70 == 0:
            peer.set_buffer(peer.memory * 7 // 8)
        peer.window ^= 1  # TCP's fast path does not look at the buffer
        peer.send(*segment)

    if reader == "late sockmap":
        for segment in segments[:-1]:
            send(segment)
        with contextlib.suppress(BlockingIOError):
            got = peer.socket.recv(choose.randint(1, len(wanted) // 2))
        segments = segments[-1:]
    with READERS[reader](peer.socket) as receive:
        for segment in segments:
            send(segment)
        peer.set_buffer(LARGE_BUFFER)
        overflow = False
        for _ in range(1000):
            got += read_all_there_is(receive)
            if (accepted := peer.accepted) < end:
                start = max(START, accepted - choose.choice([0, 1, 77]))
                send((start, min(MSS, end - start)))
            elif len(got) >= len(wanted) or not select.select([peer.socket], [], [], 10)[0]:
                break
        # The last segment again, with a FIN that is all that is new.
        peer.send(end - 50, 50, FIN)
        select.select([peer.socket], [], [], 0.2)
        return got + read_all_there_is(receive), wanted


@pytest.mark.parametrize("rounds", [1, pytest.param(10, marks=pytest.mark.long)])
@pytest.mark.parametrize("reader", READERS)
def test_each_byte_once(reader, rounds):
    if reader == "mptcp" and KERNEL < (5, 15):
        pytest.skip("this kernel's MPTCP has no TCP_INFO, which the scripted peer needs")
    totals = Counter()
    for case in itertools.product(range(rounds), (True, False), (True, False)):
        kind = readers.Subflow if reader == "mptcp" else Connection
        with own_namespace(), contextlib.closing(kind()) as peer:
            set_limit(1)
            got, wanted = carry(peer, reader, random.Random(f"{reader} {case}"), *case[1:])
            assert (len(got), hash(got)) == (len(wanted), hash(wanted)), case
            totals += Counter(counters())
    # Few runs of a subflow are that long within one mapping.
    assert totals["TCPCollapseOfoPacked"] or reader == "mptcp"
    assert totals["TCPCollapseSlice"]


@pytest.mark.parametrize("limit", [0, 1])
def test_sockmap_after_a_retransmission_that_covers_part_of_a_packed_packet(connection, limit):
    set_limit(limit)
    connection.set_buffer(LARGE_BUFFER)
    start = connection.accepted
    offsets = range(start, start + 100 * WIRE_MSS, WIRE_MSS)
    with readers.behind_sockmap(connection.socket) as receive:
        for offset in (*offsets[1:50], *offsets[51:]):
            connection.send(offset, WIRE_MSS)
        connection.send(offsets[50], 2 * WIRE_MSS)
        connection.send(start, WIRE_MSS)
        got = b""
        while select.select([connection.socket], [], [], 10 * (len(got) < 100 * WIRE_MSS))[0]:
            got += receive(1 << 20)
    assert (len(got), hash(got)) == (100 * WIRE_MSS, hash(STREAM[start : offsets.stop]))


@sockmap.needed
def test_a_second_program_loses_nothing_after_the_first_has_moved_copied_seq(connection):
    """The first makes each packet longer and drops it, so TCP counts more as read than it got."""
    with sockmap.holding(connection.socket, sockmap.GROW_AND_DROP):
        start = connection.send_small(1, 1000)
    connection.send_small(1, 1000)
    with readers.behind_sockmap(connection.socket) as receive:
        end = connection.send_small(1, 1000)
        got = b""
        while select.select([connection.socket], [], [], 10 * (len(got) < end - start))[0]:
            got += receive(1 << 20)
    assert (len(got), hash(got)) == (end - start, hash(STREAM[start:end]))
