# SPDX-License-Identifier: GPL-2.0-only
"""The kernel as the sender, with a whole window in flight to the scripted peer."""

import fcntl
import os
import socket
import struct
import termios
import time

from nostall import process
from nostall.errors import CheckFailedError
from nostall_bench.tcp.peer import PEER, WIRE_MSS, Peer

SO_SNDBUFFORCE, SIOCOUTQNSD = 32, 0x894B
TCPI_UNACKED, TCPI_SACKED, TCPI_LOST = 24, 28, 32
BLOCK = bytes(1 << 20)
SACK_STEP = 45 * WIRE_MSS


class Flight:
    def __init__(self, peer: Peer, timeout_seconds: int = 100) -> None:
        """No slow start, and no timeout before the one given."""
        self.peer, self.size = peer, 0
        route = f"route replace {PEER} dev peer initcwnd {2**20} rto_min {timeout_seconds}s"
        process.run("ip", *route.split())
        peer.mss, peer.window_scale = WIRE_MSS, 14
        peer.socket.setsockopt(socket.SOL_SOCKET, SO_SNDBUFFORCE, 2**29)
        peer.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NOTSENT_LOWAT, 2**30)
        peer.connect(1 << 20, warm_up=0)
        self.first = peer.ack
        peer.send(0, 0)  # the window of a SYN is not scaled
        # TCP takes these for sent, and nobody has to read them.
        process.run("tc", "qdisc", "replace", "dev", "peer", "root", "netem", "loss", "100%")

    def _queued(self, request: int) -> int:
        return int(struct.unpack("i", fcntl.ioctl(self.peer.socket, request, bytes(4)))[0])

    @property
    def unacknowledged(self) -> int:
        return self._queued(termios.TIOCOUTQ)

    def _segments(self, offset: int) -> int:
        info = self.peer.socket.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, offset + 4)
        return int(struct.unpack_from("I", info, offset)[0])

    @property
    def segments_in_flight(self) -> int:
        return self._segments(TCPI_UNACKED)

    @property
    def segments_sacked(self) -> int:
        return self._segments(TCPI_SACKED)

    @property
    def segments_lost(self) -> int:
        return self._segments(TCPI_LOST)

    def launch(self, size: int, flags: int = 0, write: int = len(BLOCK)) -> None:
        end, deadline = self.size + size, time.monotonic() + 100
        while self.size < end:
            self.size += self.peer.socket.send(BLOCK[: min(write, end - self.size)], flags)
        # Nagle holds back the last part of a segment.
        self.peer.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        while unsent := self._queued(SIOCOUTQNSD):
            if time.monotonic() > deadline:
                raise CheckFailedError(f"the kernel did not send the last {unsent} bytes")
            time.sleep(0.01)

    def launch_small_writes(self, size: int, write: int) -> None:
        """Each stays a packet of its own, as when a program writes no faster than TCP sends."""
        self.peer.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.launch(size - size % write, socket.MSG_EOR, write)

    def acknowledge_selectively(self, start: int, end: int) -> None:
        edges = ((self.first + edge) % 2**32 for edge in (start, end))
        sack = bytes([1, 1, 5, 10]) + struct.pack("!II", *edges)
        os.write(self.peer.tun, self.peer.packet(0, 0, options=sack))

    def acknowledge_all_but_the_first(self) -> None:
        """Selectively, a little more each time, as a receiver would."""
        for end in (*range(SACK_STEP, self.size, SACK_STEP), self.size):
            self.acknowledge_selectively(WIRE_MSS, end)

    def acknowledge(self, size: int | None = None) -> None:
        self.peer.ack = self.first + (self.size if size is None else size)
        self.peer.send(0, 0)
