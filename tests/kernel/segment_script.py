# SPDX-License-Identifier: GPL-2.0-only
"""Random sequences of segments for the scripted peer, and a model of what the reader must get."""

import fcntl
import socket
import struct
import termios

from nostall_bench.tcp.peer import FIN, MSS
from scripted_peer import set_limit, set_sysctl

BUFFERS = (200 << 10, 500 << 10, 1 << 20, 2 << 20)
LIMITS = (1, 1, 100 << 10, 400 << 10, 1 << 20, 0)


class Script:
    """One connection. The model is which bytes were sent: the kernel may drop any of those."""

    def __init__(self, peer, choose):
        self.peer, self.choose = peer, choose
        peer.segments = 0
        self.change_limit()
        # Some connections cross the end of the sequence space.
        first = choose.choice([1000, 2**31 - 700_000, 2**32 - 700_000]) + choose.randrange(50_000)
        self.connect(choose.choice(BUFFERS), first, 40 * MSS)
        self.accepted = peer.accepted
        self.sent = bytearray(b"\1" * self.accepted).ljust(len(peer.stream), b"\0")

    def connect(self, *arguments):
        self.peer.connect(*arguments)

    def step(self):
        moves = {
            self.in_order: 6,
            self.beyond_a_hole: 6,
            self.scattered: 2,
            self.fill_holes: 2,
            self.cover: 2,
            self.old_data: 1,
            self.read: 3,
            self.peek: 1,
            self.change_buffer: 1,
            self.change_limit: 1,
            self.change_window_policy: 1,
        }
        self.choose.choices(list(moves), list(moves.values()))[0]()
        self.check()

    def check(self):
        accepted = self.peer.accepted
        assert accepted >= self.accepted, "the kernel took back what it had acknowledged"
        assert accepted <= self.sent.index(0), "the kernel accepted bytes that nobody sent"
        (waiting,) = struct.unpack("i", fcntl.ioctl(self.peer.socket, termios.FIONREAD, bytes(4)))
        assert waiting == accepted - self.peer.read_so_far
        assert self.peer.memory <= 2 * max(BUFFERS)
        self.accepted = accepted

    def finish(self):
        """Every byte that was ever sent arrives, once and in order, and then the end."""
        end = self.sent.rindex(1) + 1
        self.peer.finish(end)
        assert self.peer.read_so_far == end
        self.peer.send(end, 0, FIN)
        assert self.peer.socket.recv(1) == b""

    def send(self, offset, length):
        self.sent[offset : offset + length] = b"\1" * length
        # A changed window keeps the segment off the fast path.
        self.peer.window ^= self.choose.random() < 0.3
        self.peer.send(offset, length)

    def longest_segment(self):
        return self.choose.choice([1, 8, 100, 100, 1400, 5000, MSS])

    def lengths(self):
        longest = self.longest_segment()
        count = self.choose.randint(1, min(150, 300_000 // longest))
        return [self.choose.randint(1, longest) for _ in range(count)]

    def run_from(self, start, gap=0):
        """Segments that may overlap, or leave gaps."""
        overlap, segments = self.choose.choice([0, 0, 1, 60]), []
        for length in self.lengths():
            segments.append((start - overlap, length + overlap))
            start += length + gap
        return segments

    def in_order(self):
        for segment in self.run_from(self.accepted):
            self.send(*segment)

    def beyond_a_hole(self):
        start = self.accepted + self.choose.choice([100, 3000, 40_000]) + self.choose.randrange(999)
        segments = self.run_from(start, gap=self.choose.choice([0, 0, 3]))
        for segment in segments[:: self.choose.choice([1, -1])]:
            self.send(*segment)

    def scattered(self):
        for length in self.lengths():
            self.send(self.accepted + self.choose.randrange(1, 60_000), length)

    def fill_holes(self):
        for length in self.lengths():
            self.send(self.peer.accepted, length)

    def cover(self):
        """Many lone bytes, and one segment over most of them, which may be in order."""
        start = self.accepted + self.choose.choice([0, 0, 50, 20_000])
        for offset in range(start + 1, start + 3 * self.choose.randint(60, 150), 3):
            self.send(offset, 1)
        self.send(start, self.choose.randint(150, 500))

    def old_data(self):
        for length in self.lengths()[:10]:
            self.send(self.accepted - self.choose.randint(1, 2 * length), length)

    def read(self):
        self.peer.read(self.choose.randint(1, self.choose.choice([10, 5000, 100_000, 1 << 20])))

    def squeeze(self):
        """Shrink the buffer under out-of-order data. The other moves seldom evict any."""
        self.beyond_a_hole()
        self.peer.set_buffer(20 << 10)
        self.fill_holes()
        self.change_buffer()
        self.check()

    def peek(self):
        if self.accepted > self.peer.read_so_far:
            self.peer.check(self.peer.socket.recv(1 << 20, socket.MSG_PEEK))

    def change_buffer(self):
        self.peer.set_buffer(self.choose.choice(BUFFERS))

    def change_limit(self):
        set_limit(self.choose.choice(LIMITS))

    def change_window_policy(self):
        set_sysctl("tcp_shrink_window", self.choose.randint(0, 1), if_present=True)
