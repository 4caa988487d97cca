# SPDX-License-Identifier: GPL-2.0-only
"""The scripted peer, with the moves and the observations that the TCP tests share."""

import ctypes
import socket
from pathlib import Path

from nostall.sysctl import live, profiles
from nostall_bench.tcp.peer import Peer

BUFFER = 2 << 20
LIMIT = 1 << 20
SMALLEST_SLICE = 256 << 10
SMALLEST_BATCH = SMALLEST_SLICE // 4
LARGEST_SKB = 64 << 10
DROPS = ("TCPRcvQDrop", "TCPOFODrop", "OfoPruned", "TCPZeroWindowDrop")


def set_sysctl(name, value):
    live.path_of(f"net.ipv4.{name}").write_text(str(value))


def set_limit(value):
    live.path_of(profiles.COLLAPSE_LIMIT_KEY).write_text(str(value))


def counters():
    lines = [line.split()[1:] for line in Path("/proc/net/netstat").read_text().splitlines()]
    return {
        name: int(count)
        for names, counts in zip(lines[::2], lines[1::2], strict=True)
        for name, count in zip(names, counts, strict=True)
    }


def drops():
    return {name: count for name, count in counters().items() if name in DROPS and count}


class Connection(Peer):
    def __init__(self):
        super().__init__()
        # A late ACK would change the window at a time that no test chose.
        set_sysctl("tcp_comp_sack_nr", 0)
        self.segments = 0

    def send(self, offset, length, flags=0):
        self.segments += 1
        assert self.segments < 50_000, "the test waits for something that does not happen"
        super().send(offset, length, flags)

    def disconnect(self):
        assert ctypes.CDLL(None).connect(self.socket.fileno(), bytes(16), 16) == 0  # AF_UNSPEC
        self.socket.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR)
        self.replies()

    def send_small(self, count, length=100, overlap=0, start=None):
        """Send segments that cost many times their payload. Return where the last one ends."""
        end = self.accepted if start is None else start
        for _ in range(count):
            self.send(end - overlap, length + overlap)
            end += length
        return end

    def fill(self, size=BUFFER):
        """Send small segments until the socket holds just over `size`."""
        while self.memory <= size:
            end = self.send_small(1)
            assert self.accepted == end

    def fill_with_gaps(self, start, size=BUFFER):
        """The same with every fourth byte, which nothing can collapse. Return the end."""
        while self.memory <= size:
            self.send(start, 1)
            start += 4
        return start

    def overflow(self):
        """Send one segment past TCP's fast path, which does not look at the buffer's size."""
        self.window ^= 1
        return self.send_small(1)
