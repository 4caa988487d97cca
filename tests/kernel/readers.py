# SPDX-License-Identifier: GPL-2.0-only
"""Each way of taking data from a socket. A context gives the function that takes some."""

import contextlib
import ctypes
import hashlib
import mmap
import os
import socket
import struct

import sockmap
from nostall_bench.tcp.peer import SYN
from scripted_peer import TLS_RX, TLS_TX, Connection, start_tls

TCP_ZEROCOPY_RECEIVE = 35
MAPPING = 10_000
MPTCP_KEY = bytes(range(8))


@contextlib.contextmanager
def receiving(sock):
    yield sock.recv


@contextlib.contextmanager
def peeking(sock):
    def peek_then_receive(size):
        peeked = sock.recv(size, socket.MSG_PEEK)
        same = sock.recv(len(peeked) or 1) == peeked
        assert same, "the peek gave other bytes than the read"
        return peeked

    yield peek_then_receive


@contextlib.contextmanager
def splicing(sock, meanwhile=lambda: None):
    out, into = os.pipe()

    def splice(size):
        count = os.splice(sock.fileno(), into, size)
        meanwhile()
        return os.read(out, count)

    try:
        yield splice
    finally:
        os.close(out)
        os.close(into)


@contextlib.contextmanager
def mapping(sock, on_mapped=lambda length: None):
    area = mmap.mmap(sock.fileno(), 1 << 16, prot=mmap.PROT_READ)
    view = (ctypes.c_void_p * 16)()
    ctypes.pythonapi.PyObject_GetBuffer(ctypes.py_object(area), view, 0)  # for its address

    def map_or_copy(size):
        request = ctypes.create_string_buffer(struct.pack("QII", view[0], len(area), 0))
        option = socket.IPPROTO_TCP, TCP_ZEROCOPY_RECEIVE, request, ctypes.byref(ctypes.c_int(16))
        if ctypes.CDLL(None).getsockopt(sock.fileno(), *option):
            return sock.recv(1)  # the stream has ended
        _, length, unmappable = struct.unpack("QII", request[:16])
        on_mapped(length)
        return area[:length] if length else sock.recv(min(size, unmappable or 1))

    try:
        yield map_or_copy
    finally:
        ctypes.pythonapi.PyBuffer_Release(view)
        area.close()


@contextlib.contextmanager
def behind_sockmap(sock):
    with sockmap.holding(sock):
        yield sock.recv


@contextlib.contextmanager
def decrypting(sock):
    start_tls(sock, TLS_RX)
    yield sock.recv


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


class Subflow(Connection):
    """Each segment repeats the mapping that it lies in, and does not reach past its end."""

    def __init__(self):
        super().__init__()
        self.renew_socket(socket.IPPROTO_MPTCP)

    def would_merge(self, start, length):
        return start % MAPPING and super().would_merge(start, length)

    def packet(self, offset, length, flags=0, options=b""):
        if flags & SYN:
            return super().packet(offset, 0, flags, options + bytes([30, 12, 1, 1]) + MPTCP_KEY)
        start = offset - offset % MAPPING
        number = int.from_bytes(hashlib.sha256(MPTCP_KEY).digest()[-8:]) + 1 + start
        dss = struct.pack("!BBBBIQIHH", 30, 22, 0x20, 0x0D, 0, number, 1 + start, MAPPING, 0x0101)
        return super().packet(offset, min(length, start + MAPPING - offset), flags, dss)
