# SPDX-License-Identifier: GPL-2.0-only
"""A TCP sender on a tun device, which sends exactly the segments that it is told to.

A write to tun runs the kernel's receive path before it returns, so nothing here needs to wait.
Use it in a network namespace of its own.
"""

import contextlib
import fcntl
import functools
import os
import random
import select
import socket
import struct
from dataclasses import dataclass
from pathlib import Path

from nostall import process
from nostall.errors import CheckFailedError
from nostall_bench.net.daemon import RESET_ON_CLOSE

TUN = Path("/dev/net/tun")
KERNEL, PEER, PEER_PORT = "192.0.2.1", "192.0.2.2", 4000
FIN, SYN, RST, ACK, URG = 0x01, 0x02, 0x04, 0x10, 0x20
TUNSETIFF, IFF_TUN, IFF_NO_PI, IFF_VNET_HDR = 0x400454CA, 0x1, 0x1000, 0x4000
SO_RCVBUFFORCE, SO_MEMINFO = 33, 55
TCPI_BYTES_RECEIVED = 128
TCP_HEADER = struct.Struct("!HHIIBBH2xH")
MSS = 15800  # fills four pages so well that collapsing cannot improve on it
WIRE_MSS = 1448
# These bytes arrive in full segments and are read, which opens the window wide.
WARM_UP = 100 * MSS
STREAM = random.Random(1).randbytes(16 << 20)


def vnet_header(link_header: int) -> bytes:
    """The checksum is left open, which the kernel takes on trust, and payload goes in pages."""
    return struct.pack("=BBHHHH", 1, 0, link_header + 40, 0, link_header + 20, 16)


VNET_HEADER = vnet_header(0)


@dataclass(frozen=True)
class Segment:
    """One that the kernel sent."""

    port: int
    sequence: int
    ack: int
    flags: int
    window: int
    options: bytes
    payload: bytes


@functools.cache
def _ip_header(length: int) -> bytes:
    front = struct.pack("!BBHIBB", 0x45, 0, 20 + length, 0, 64, socket.IPPROTO_TCP)
    addresses = socket.inet_aton(PEER) + socket.inet_aton(KERNEL)
    checksum = -int.from_bytes(front + addresses) % 0xFFFF
    return front + checksum.to_bytes(2) + addresses


class Peer:
    """The kernel's socket, and the peer that feeds it `stream`."""

    device_flags = IFF_TUN | IFF_NO_PI | IFF_VNET_HDR
    link_options = ""
    # What comes before the IP header.
    framing = VNET_HEADER

    def __init__(self) -> None:
        self.stream = STREAM
        self.window = 0xFFFF
        self.mss, self.window_scale = MSS, 7
        if not TUN.exists():
            process.run("modprobe", "tun")
        self.tun = os.open(TUN, os.O_RDWR | os.O_NONBLOCK)
        request = struct.pack("16sH", b"peer", self.device_flags)
        fcntl.ioctl(self.tun, TUNSETIFF, request)
        links = f"link set lo up\nlink set peer {self.link_options} up mtu {MSS + 40}\n"
        process.run("ip", "-batch", "-", stdin=f"address add {KERNEL}/24 dev peer\n{links}")
        self.socket = socket.socket()
        self.socket.setblocking(False)

    def close(self) -> None:
        with contextlib.suppress(OSError):  # closed already
            self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, RESET_ON_CLOSE)
        self.socket.close()
        os.close(self.tun)

    def connect(self, buffer: int, first_sequence: int = 1000, warm_up: int = WARM_UP) -> None:
        self.set_buffer(buffer)
        self.socket.connect_ex((PEER, PEER_PORT))
        syn = self._await_syn()
        self.port, self.ack, self.first_sequence = syn.port, syn.sequence + 1, first_sequence
        self.read_so_far = 0
        sack_and_scale = bytes([4, 2, 1, 1, 1, 3, 3, self.window_scale])
        options = struct.pack("!BBH", 2, 4, self.mss) + sack_and_scale
        os.write(self.tun, self.packet(-1, 0, SYN, options))
        self.socket.connect_ex((PEER, PEER_PORT))  # completes the non-blocking connect
        self.finish(warm_up)

    def _await_syn(self) -> Segment:
        while select.select([self.tun], [], [], 30)[0]:
            for segment in self.replies():
                if segment.flags & SYN:
                    return segment
        raise TimeoutError("the kernel sent no SYN")

    def replies(self) -> list[Segment]:
        """What the kernel has sent since the last call, as far as tun had room for it."""
        segments = []
        with contextlib.suppress(BlockingIOError):
            while packet := os.read(self.tun, 1 << 16)[len(self.framing) :]:
                if packet[0] == 0x45 and packet[9] == socket.IPPROTO_TCP:
                    port, _, sequence, ack, size, flags, window, _ = TCP_HEADER.unpack(
                        packet[20:40]
                    )
                    data = 20 + (size >> 2)
                    segments.append(
                        Segment(port, sequence, ack, flags, window, packet[40:data], packet[data:])
                    )
        return segments

    def packet(self, offset: int, length: int, flags: int = 0, options: bytes = b"") -> bytes:
        """With URG, the segment's last byte is the urgent one."""
        header = TCP_HEADER.pack(
            PEER_PORT,
            self.port,
            (self.first_sequence + offset) % 2**32,
            self.ack % 2**32,
            (20 + len(options)) << 2,
            ACK | flags,
            self.window,
            length if flags & URG else 0,
        )
        rest = header + options + self.stream[offset : offset + length]
        return self.framing + _ip_header(len(rest)) + rest

    def send(self, offset: int, length: int, flags: int = 0) -> None:
        os.write(self.tun, self.packet(offset, length, flags))

    def set_buffer(self, size: int) -> None:
        self.socket.setsockopt(socket.SOL_SOCKET, SO_RCVBUFFORCE, size // 2)

    @property
    def memory(self) -> int:
        return int(struct.unpack("I", self.socket.getsockopt(socket.SOL_SOCKET, SO_MEMINFO, 4))[0])

    @property
    def accepted(self) -> int:
        """How much of the stream the kernel has taken, in order."""
        info = self.socket.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, 136)
        return int(struct.unpack_from("Q", info, TCPI_BYTES_RECEIVED)[0])

    def check(self, data: bytes) -> None:
        if data != self.stream[self.read_so_far : self.read_so_far + len(data)]:
            raise CheckFailedError(f"the reader got wrong bytes after offset {self.read_so_far}")

    def receive(self, size: int) -> bytes:
        return self.socket.recv(size)

    def read(self, size: int) -> int:
        """Read up to `size` bytes and check them. Return how many there were."""
        try:
            data = self.receive(size)
        except BlockingIOError:
            return 0
        self.check(data)
        self.read_so_far += len(data)
        return len(data)

    def finish(self, end: int) -> None:
        """Retransmit and read, as any peer and reader would, until `end` bytes have been read."""
        idle = 0
        while self.read_so_far < end:
            if (start := self.accepted) < end:
                self.send(start, min(MSS, end - start))
            idle = 0 if self.read(1 << 20) else idle + 1
            if idle == 50:
                raise CheckFailedError(f"the connection is stuck at {self.read_so_far} of {end}")
