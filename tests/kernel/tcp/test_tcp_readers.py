# SPDX-License-Identifier: GPL-2.0-only
"""Every way of taking data from a socket, with slices between the reads."""

import fcntl
import mmap
import select
import socket

import pytest

import readers
import sockmap
from nostall_bench.tcp.peer import MSS, STREAM, URG, WARM_UP
from scripted_peer import BUFFER, TLS_RX, counters, drops, set_limit, start_tls

SIOCATMARK = 0x8905


def slice_between_reads(connection, size=3333):
    """Each read ends partway through an skb."""
    for _ in range(8):
        connection.fill()
        end = connection.overflow()
        assert connection.read(size) > 0
    assert counters()["TCPCollapseSlice"] >= 8
    assert drops() == {}
    connection.finish(end)


def test_peek(connection):
    def peek_then_receive(size):
        connection.check(connection.socket.recv(BUFFER, socket.MSG_PEEK))
        return connection.socket.recv(size)

    connection.receive = peek_then_receive
    slice_between_reads(connection)


def test_splice_keeps_its_pages_while_their_skbs_are_collapsed(connection):
    def slice_the_queue():
        if counters()["TCPCollapseSlice"] < 8:
            connection.fill()
            connection.overflow()

    with readers.splicing(connection.socket, slice_the_queue) as connection.receive:
        slice_between_reads(connection)


def test_zero_copy_receive(connection):
    mapped = []
    with readers.mapping(connection.socket, mapped.append) as connection.receive:
        for _ in range(4):
            connection.send_small(20, length=mmap.PAGESIZE)
            connection.fill()
            end = connection.overflow()
            assert connection.read(3333) > 0
        connection.finish(end)
    assert counters()["TCPCollapseSliceFreed"] > 0
    assert sum(mapped) > 0


@pytest.mark.parametrize("inline", [False, True])
def test_urgent_data_inside_a_slice(connection, inline):
    connection.socket.setsockopt(socket.SOL_SOCKET, socket.SO_OOBINLINE, inline)
    connection.fill(BUFFER - 50_000)
    connection.send(connection.accepted, 100, URG)
    urgent = connection.accepted - 1
    connection.fill()
    end = connection.overflow()
    assert counters()["TCPCollapseSliceFreed"] > 50_000

    connection.finish(urgent)
    assert connection.read_so_far == urgent
    assert fcntl.ioctl(connection.socket, SIOCATMARK, bytes(4)) != bytes(4)
    if not inline:
        connection.check(connection.socket.recv(1, socket.MSG_OOB))
        connection.read_so_far += 1
    connection.finish(end)


def test_ktls(connection):
    plaintext = STREAM[:1_000_000]
    connection.stream = STREAM[:WARM_UP] + readers.tls_records(plaintext)
    start_tls(connection.socket, TLS_RX)
    received = b""
    while connection.accepted < len(connection.stream):
        connection.send_small(min(700, (len(connection.stream) - connection.accepted + 99) // 100))
        received += connection.socket.recv(3333)
    assert counters()["TCPCollapseSliceFreed"] > BUFFER
    assert drops() == {}
    while len(received) < len(plaintext):
        received += connection.socket.recv(BUFFER)
    assert hash(received) == hash(plaintext)


@sockmap.needed
def test_sockmap_takes_the_cursors_skb(connection, slices):
    connection.fill()
    connection.overflow()
    with sockmap.holding(connection.socket):
        end = connection.send_small(1)  # hands the whole queue to the program
        gaps, end = connection.send_short_runs(300, end)
        assert len(slices()) > 1
        connection.set_buffer(4 * BUFFER)
        for gap in gaps:
            connection.send(gap, 1)
        assert connection.accepted == end
        while connection.read_so_far < end:
            assert select.select([connection.socket], [], [], 60)[0]
            connection.read(BUFFER)

    before = len(slices())
    connection.send_small(40, length=MSS)
    set_limit(1)
    connection.set_buffer(BUFFER // 16)
    connection.overflow()
    assert len(slices()) == before + 1
    connection.finish(connection.accepted + MSS)
