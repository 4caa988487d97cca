# SPDX-License-Identifier: GPL-2.0-only
"""The scripted peer, with the moves and the observations that the TCP tests share."""

import contextlib
import ctypes
import select
import socket
import struct
import time
from pathlib import Path

import pytest

from booted import KERNEL
from nostall.proc.counters import of_process
from nostall.sysctl.files import profiles
from nostall.sysctl.host import live
from nostall_bench.tcp.peer import Peer

BUFFER = 2 << 20
LIMIT = 1 << 20
SMALLEST_SLICE = 256 << 10
SMALLEST_BATCH = SMALLEST_SLICE // 4
LARGEST_SKB = 64 << 10
DROPS = ("TCPRcvQDrop", "TCPOFODrop", "OfoPruned", "TCPZeroWindowDrop")
CLONE_NEWNET = 0x40000000
CLOCK_MONOTONIC_COARSE = 6
TICK = time.clock_getres(CLOCK_MONOTONIC_COARSE)
TCP_ULP, SOL_TLS, TLS_TX, TLS_RX = 31, 282, 1, 2
# TLS 1.2 with AES-128-GCM, and a key of zeros.
TLS_SESSION = struct.pack("HH", 0x0303, 51) + bytes(36)
libc = ctypes.CDLL(None)

needs_shrink_window = pytest.mark.skipif(
    not live.path_of("net.ipv4.tcp_shrink_window").exists(),
    reason="this kernel has no tcp_shrink_window",
)


def set_sysctl(name, value, if_present=False):
    path = live.path_of(f"net.ipv4.{name}")
    if path.exists() or not if_present:
        path.write_text(str(value))


def set_limit(value):
    live.path_of(profiles.COLLAPSE_LIMIT_KEY).write_text(str(value))


def start_tls(sock, direction):
    sock.setsockopt(socket.IPPROTO_TCP, TCP_ULP, b"tls")
    sock.setsockopt(SOL_TLS, direction, TLS_SESSION)


def counters():
    """This thread's namespace's, without their TcpExt."""
    return {name.removeprefix("TcpExt"): count for name, count in of_process().items()}


def assert_sliced_and_evicted(counts):
    names = [f"TCPCollapseSlice{what}" for what in ("", "Freed", "Short", "Evicted")]
    print({name: counts[name] for name in [*names, "TCPRcvCollapsed", *DROPS]})
    assert all(counts[name] for name in names)


@contextlib.contextmanager
def own_namespace():
    """A new network namespace, for this thread and the programs that it starts."""
    with Path("/proc/thread-self/ns/net").open() as home:
        assert libc.unshare(CLONE_NEWNET) == 0
        try:
            yield
        finally:
            assert libc.setns(home.fileno(), CLONE_NEWNET) == 0


def drops():
    return {name: count for name, count in counters().items() if name in DROPS and count}


def pending():
    """How many bytes of this namespace the worker has yet to free."""
    now = counters()
    return now["TCPCollapsePurgeQueued"] - now["TCPCollapsePurgeDone"]


def await_purges():
    """Return the counters once the worker has nothing left of this namespace."""
    deadline = time.monotonic() + 60
    while pending():
        assert time.monotonic() < deadline, "the worker did not finish"
        time.sleep(0.01)
    return counters()


def purges():
    """How many of each kind there have been."""
    kinds = ("Receive", "Ofo", "Send", "Acked", "Denied")
    now = await_purges()
    return {kind: count for kind in kinds if (count := now[f"TCPCollapsePurge{kind}"])}


class Connection(Peer):
    def __init__(self):
        super().__init__()
        # A late ACK would change the window at a time that no test chose.
        set_sysctl("tcp_comp_sack_nr", 0)
        # Later kernels ignore this, and learn as much from the warm-up.
        set_sysctl("tcp_adv_win_scale", 4)
        self.small_length = 100
        self.segments = self.small_end = 0

    def renew_socket(self, protocol=0):
        self.socket.close()
        self.socket = socket.socket(type=socket.SOCK_STREAM | socket.SOCK_NONBLOCK, proto=protocol)

    def send(self, offset, length, flags=0):
        self.segments += 1
        assert self.segments < 50_000, "the test waits for something that does not happen"
        super().send(offset, length, flags)

    def await_replies(self):
        """A reply can wait in the qdisc while another CPU runs that."""
        while not (segments := self.replies()):
            assert select.select([self.tun], [], [], 10)[0], "the kernel sent nothing"
        return segments

    @property
    def window_unit(self):
        """How many bytes each count in the kernel's window field stands for."""
        return 1 << (self.socket.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, 8)[6] >> 4)

    def disconnect(self):
        assert libc.connect(self.socket.fileno(), bytes(16), 16) == 0  # AF_UNSPEC
        self.socket.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR)
        self.replies()

    def send_small(self, count, length=None, overlap=0, start=None):
        """Send segments that cost many times their payload. Return where the last one ends."""
        length = length or self.small_length
        end = self.accepted if start is None else start
        for _ in range(count):
            follows = start is None or end == self.small_end
            back = overlap or (follows and self.would_merge(end, length))
            self.send(end - back, length + back)
            self.small_end = end = end + length
        return end

    def send_short_runs(self, count, start):
        """The same out of order, with a gap of one byte before each dozen.

        So they stay loose until a slice comes. Return the gaps, and the end.
        """
        gaps = []
        for _ in range(count // 12):
            gaps.append(start)
            start = self.send_small(12, start=start + 1)
        return gaps, start

    def would_merge(self, start, length):
        """Before 6.3 a short skb has room for the next few segments. An overlap keeps them out."""
        return KERNEL < (6, 3) and length <= 300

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

    def spend_overdraft(self, start):
        """Go on with gaps until one is refused. Return where that one was."""
        while True:
            before = self.memory
            self.send(start, 1)
            if self.memory <= before:
                return start
            start += 4

    def overflow(self):
        """Send one segment past TCP's fast path, which does not look at the buffer's size."""
        time.sleep(2 * TICK)  # a second slice in one tick is put off
        self.window ^= 1
        return self.send_small(1)
