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
BLOCK = bytes(1 << 20)
SACK_STEP = 45 * WIRE_MSS


class Flight:
    def __init__(self, peer: Peer) -> None:
        """No slow start, and no timeout."""
        self.peer, self.size = peer, 0
        route = f"route replace {PEER} dev peer initcwnd {2**20} rto_min 100s"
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

    def launch(self, size: int, flags: int = 0) -> None:
        end, deadline = self.size + size, time.monotonic() + 60
        while self.size < end:
            self.size += self.peer.socket.send(BLOCK[: end - self.size], flags)
        # Nagle holds back the last part of a segment.
        self.peer.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        while unsent := self._queued(SIOCOUTQNSD):
            if time.monotonic() > deadline:
                raise CheckFailedError(f"the kernel did not send the last {unsent} bytes")
            time.sleep(0.01)

    def acknowledge_all_but_the_first(self) -> None:
        """Selectively, a little more each time, as a receiver would."""
        for end in (*range(SACK_STEP, self.size, SACK_STEP), self.size):
            edges = ((self.first + edge) % 2**32 for edge in (WIRE_MSS, end))
            sack = bytes([1, 1, 5, 10]) + struct.pack("!II", *edges)
            os.write(self.peer.tun, self.peer.packet(0, 0, options=sack))

    def acknowledge(self, size: int | None = None) -> None:
        self.peer.ack = self.first + (self.size if size is None else size)
        self.peer.send(0, 0)
