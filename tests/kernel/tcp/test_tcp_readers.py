# SPDX-License-Identifier: GPL-2.0-only
"""Every way of taking data from a socket, with slices between the reads."""

import contextlib
import ctypes
import fcntl
import mmap
import os
import select
import socket
import struct

import pytest

import sockmap
from nostall_bench.tcp.peer import MSS, STREAM, URG, WARM_UP
from scripted_peer import BUFFER, TLS_RX, TLS_TX, counters, drops, set_limit, start_tls

SIOCATMARK = 0x8905
TCP_ZEROCOPY_RECEIVE = 35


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
    out, into = os.pipe()

    def splice(size):
        count = os.splice(connection.socket.fileno(), into, size)
        if counters()["TCPCollapseSlice"] < 8:
            connection.fill()
            connection.overflow()
        return os.read(out, count)

    connection.receive = splice
    slice_between_reads(connection)
    os.close(out)
    os.close(into)


def test_zero_copy_receive(connection):
    area = mmap.mmap(connection.socket.fileno(), 1 << 16, prot=mmap.PROT_READ)
    view = (ctypes.c_void_p * 16)()
    ctypes.pythonapi.PyObject_GetBuffer(ctypes.py_object(area), view, 0)  # for its address
    mapped = []

    def map_or_copy(size):
        request = ctypes.create_string_buffer(struct.pack("QII", view[0], len(area), 0))
        arguments = (
            socket.IPPROTO_TCP,
            TCP_ZEROCOPY_RECEIVE,
            request,
            ctypes.byref(ctypes.c_int(16)),
        )
        assert ctypes.CDLL(None).getsockopt(connection.socket.fileno(), *arguments) == 0
        _, length, unmappable = struct.unpack("QII", request[:16])
        mapped.append(length)
        return area[:length] if length else connection.socket.recv(min(size, unmappable or 1))

    connection.receive = map_or_copy
    for _ in range(4):
        connection.send_small(20, length=mmap.PAGESIZE)
        connection.fill()
        end = connection.overflow()
        assert connection.read(3333) > 0
    connection.finish(end)
    assert counters()["TCPCollapseSliceFreed"] > 0
    assert sum(mapped) > 0
    ctypes.pythonapi.PyBuffer_Release(view)
    area.close()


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


def tls_records(plaintext):
    """As the kernel's own sender makes them."""
    with socket.create_server(("192.0.2.1", 0)) as listener, contextlib.ExitStack() as stack:
        sender = stack.enter_context(socket.create_connection(listener.getsockname()))
        wire = stack.enter_context(listener.accept()[0].makefile("rb"))
        start_tls(sender, TLS_TX)
        records = b""
        for start in range(0, len(plaintext), 10_000):
            sender.sendall(plaintext[start : start + 10_000])
            header = wire.read(5)
            records += header + wire.read(int.from_bytes(header[3:]))
    return records


def test_ktls(connection):
    plaintext = STREAM[:1_000_000]
    connection.stream = STREAM[:WARM_UP] + tls_records(plaintext)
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
    # Too long to need an overlap, whose bytes any kernel's sockmap would deliver twice.
    connection.small_length = 320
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
