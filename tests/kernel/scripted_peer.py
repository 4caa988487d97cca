# SPDX-License-Identifier: GPL-2.0-only
"""A TCP sender on a tun device, which sends exactly the segments that a test asks for.

A write to tun runs the kernel's receive path before it returns, so nothing here needs to wait.
"""

import contextlib
import ctypes
import fcntl
import os
import random
import select
import socket
import struct

from nostall.process import run

KERNEL, PEER, PEER_PORT = "192.0.2.1", "192.0.2.2", 4000
FIN, SYN, ACK = 0x01, 0x02, 0x10
TUNSETIFF, IFF_TUN, IFF_NO_PI = 0x400454CA, 0x1, 0x1000
SO_RCVBUFFORCE, SO_MEMINFO = 33, 55
TCPI_BYTES_RECEIVED = 128
MSS = 15800  # fills four pages so well that collapsing cannot improve on it
BUFFER = 2 << 20
# Bytes 0 to WARM_UP arrive in full segments and are read, which opens the window wide.
WARM_UP = 100 * MSS
STREAM = random.Random(1).randbytes(16 << 20)


def checksum(data):
    return struct.pack("!H", -int.from_bytes(data + bytes(len(data) % 2)) % 0xFFFF)


class Connection:
    """The kernel's socket, and the peer that feeds it STREAM."""

    def __init__(self):
        self.tun = os.open("/dev/net/tun", os.O_RDWR | os.O_NONBLOCK)
        fcntl.ioctl(self.tun, TUNSETIFF, struct.pack("16sH", b"peer", IFF_TUN | IFF_NO_PI))
        run(
            *("ip", "-batch", "-"),
            stdin=f"address add {KERNEL}/24 dev peer\nlink set peer up mtu {MSS + 40}\n",
        )
        self.socket = socket.socket()
        self.socket.setblocking(False)

    def close(self):
        self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        self.socket.close()
        os.close(self.tun)

    def connect(self, first_sequence=1000):
        self.set_buffer(BUFFER)
        self.socket.connect_ex((PEER, PEER_PORT))
        self.port, kernel_sequence = self._await_syn()
        self.ack, self.first_sequence = kernel_sequence + 1, first_sequence
        self.read_so_far = 0
        options = struct.pack("!BBH", 2, 4, MSS) + bytes([4, 2, 1, 1, 1, 3, 3, 7])  # SACK, scale
        self._write(-1, SYN | ACK, b"", options)
        self.socket.connect_ex((PEER, PEER_PORT))  # completes the non-blocking connect
        self.finish(WARM_UP)

    def disconnect(self):
        assert ctypes.CDLL(None).connect(self.socket.fileno(), bytes(16), 16) == 0  # AF_UNSPEC
        self.socket.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR)
        with contextlib.suppress(BlockingIOError):
            while True:
                os.read(self.tun, 2048)

    def _await_syn(self):
        while select.select([self.tun], [], [], 30)[0]:
            packet = os.read(self.tun, 2048)
            if packet[0] == 0x45 and packet[9] == socket.IPPROTO_TCP and packet[33] & SYN:
                return struct.unpack_from("!H2xI", packet, 20)
        raise TimeoutError("the kernel sent no SYN")

    def _write(self, offset, flags, payload, options=b""):
        addresses = socket.inet_aton(PEER) + socket.inet_aton(KERNEL)
        sequence = (self.first_sequence + offset) % 2**32
        words = 5 + len(options) // 4
        head = struct.pack(
            "!HHIIBBH", PEER_PORT, self.port, sequence, self.ack % 2**32, words << 4, flags, 0xFFFF
        )
        tail = bytes(2) + options + payload
        length = len(head) + 2 + len(tail)
        pseudo_header = addresses + struct.pack("!HH", socket.IPPROTO_TCP, length)
        ip = struct.pack("!BBHIBB", 0x45, 0, 20 + length, 0, 64, socket.IPPROTO_TCP)
        ip += checksum(ip + addresses) + addresses
        os.write(self.tun, ip + head + checksum(pseudo_header + head + tail) + tail)

    def set_buffer(self, size):
        self.socket.setsockopt(socket.SOL_SOCKET, SO_RCVBUFFORCE, size // 2)

    @property
    def memory(self):
        return struct.unpack("I", self.socket.getsockopt(socket.SOL_SOCKET, SO_MEMINFO, 4))[0]

    @property
    def accepted(self):
        """How much of the stream the kernel has taken, in order."""
        info = self.socket.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, 136)
        return struct.unpack_from("Q", info, TCPI_BYTES_RECEIVED)[0]

    def send(self, offset, length, flags=0):
        self._write(offset, ACK | flags, STREAM[offset : offset + length])

    def send_small(self, count, length=100, overlap=0):
        """Send segments that cost many times their payload. Return where the last one ends."""
        end = self.accepted
        for _ in range(count):
            self.send(end - overlap, length + overlap)
            end += length
        return end

    def fill(self, size=BUFFER):
        """Send small segments until the socket holds just over `size`."""
        while self.memory <= size:
            end = self.send_small(1)
            assert self.accepted == end

    def overflow(self):
        """Send one segment past TCP's fast path, which does not look at the buffer's size."""
        # As long as the others: a new length would make the kernel measure the overhead afresh.
        return self.send_small(1, length=99, overlap=1)

    def read(self, size, how="recv"):
        """Read up to `size` bytes and check them. Return how many there were."""
        try:
            if how == "splice":
                data = self._splice(size)
            else:
                data = self.socket.recv(size, socket.MSG_PEEK if how == "peek" else 0)
        except BlockingIOError:
            return 0
        intact = data == STREAM[self.read_so_far : self.read_so_far + len(data)]
        assert intact, f"wrong bytes after offset {self.read_so_far}"
        if how != "peek":
            self.read_so_far += len(data)
        return len(data)

    def _splice(self, size):
        out, into = os.pipe()
        try:
            count = os.splice(self.socket.fileno(), into, size)
            return os.read(out, count) if count else b""
        finally:
            os.close(out)
            os.close(into)

    def finish(self, end):
        """Retransmit and read, as any peer and reader would, until `end` bytes have been read."""
        idle = 0
        while self.read_so_far < end:
            if (start := self.accepted) < end:
                self.send(start, min(MSS, end - start))
            idle = 0 if self.read(1 << 20) else idle + 1
            assert idle < 50, f"stuck at offset {self.read_so_far} of {end}"
