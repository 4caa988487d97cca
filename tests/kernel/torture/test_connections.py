# SPDX-License-Identifier: GPL-2.0-only
"""Hundreds of real connections on a bad network, in namespaces that come and go."""

import contextlib
import fcntl
import random
import socket
import termios
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import tcp_memory
from nostall.process import run
from nostall_bench.net.daemon import RESET_ON_CLOSE
from nostall_bench.tcp.peer import SO_MEMINFO, SO_RCVBUFFORCE, STREAM
from scripted_peer import assert_sliced_and_evicted, counters, own_namespace, set_limit, set_sysctl

NAMESPACES_AT_ONCE, CONNECTIONS_IN_EACH = 2, 100
# Longer than the longest retransmission timeout.
STUCK_SECONDS = 150


class Flow:
    def __init__(self, listener, seed):
        self.choose = choose = random.Random(seed)
        self.longest_write = choose.choice([50, 300, 1500, 30_000])
        self.size = choose.randint(1, min(100 * self.longest_write, 200_000))
        self.data = memoryview(STREAM)[choose.randrange(1 << 20) :][: self.size]
        self.sent = self.received = self.paused_until = 0
        self.done = self.squeezed = False
        self.squeezes = choose.random() < 0.3
        self.sender = socket.create_connection(listener.getsockname()[:2])
        self.sender.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.reader = listener.accept()[0]
        for end in (self.sender, self.reader):
            end.setblocking(False)

    def step(self, allocations):
        if self.squeezed:
            self.set_buffer(100_000)
        if self.sent < self.size:
            with contextlib.suppress(BlockingIOError):
                for _ in range(self.choose.randint(1, 12)):
                    length = self.choose.randint(1, self.longest_write)
                    self.sent += self.sender.send(self.data[self.sent :][:length])
            if self.sent == self.size:
                with allocations.paused():  # tcp_send_fin() gives up for good when they fail
                    self.sender.shutdown(socket.SHUT_WR)
        if self.choose.random() < 0.1:
            self.set_buffer(self.choose.choice([3000, 8000, 20_000, 100_000]))
        # A buffer that shrinks at a random moment seldom evicts: the overdraft covers it.
        self.squeezed = self.squeezes and self.waits_for_a_hole()
        if self.squeezed:
            self.set_buffer(1)
        if self.choose.random() < 0.1:
            self.paused_until = time.monotonic() + self.choose.uniform(0, 3)
        if time.monotonic() > self.paused_until:
            self.read()

    def set_buffer(self, size):
        self.reader.setsockopt(socket.SOL_SOCKET, SO_RCVBUFFORCE, size)

    def waits_for_a_hole(self):
        holds_memory = any(self.reader.getsockopt(socket.SOL_SOCKET, SO_MEMINFO, 4))
        return holds_memory and not any(fcntl.ioctl(self.reader, termios.FIONREAD, bytes(4)))

    def read(self):
        with contextlib.suppress(BlockingIOError):
            data = self.reader.recv(self.choose.choice([100, 5000, 1 << 18]))
            right = data == self.data[self.received :][: len(data)]
            assert right, f"wrong bytes after offset {self.received}"
            self.received += len(data)
            if not data:
                assert self.received == self.size, "the stream ended early"
                self.done = True

    def describe(self):
        port = self.sender.getsockname()[1]
        ends = run("ss", "-tnmioH", f"sport = {port} or dport = {port}")
        return f"stuck at {self.received} of {self.size} bytes:\n{ends}"

    def close(self):
        for end in (self.sender, self.reader):
            end.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, RESET_ON_CLOSE)
            end.close()


def spoil_the_network(choose):
    run(
        *("tc", "qdisc", "add", "dev", "lo", "root", "netem", "limit", 100_000),
        *("delay", f"{choose.randint(1, 30)}ms", "loss", f"{choose.uniform(0.1, 3):.2f}%"),
        *("duplicate", f"{choose.randint(1, 5)}%", "reorder", f"{choose.randint(1, 30)}%"),
    )


def carry(flows, choose, allocations):
    last_progress, received = time.monotonic(), 0
    while unfinished := [flow for flow in flows if not flow.done]:
        set_limit(choose.choice([1, 1, 8000, 30_000, 0]))
        set_sysctl("tcp_shrink_window", choose.randint(0, 1))
        allocations.fail(choose.choice([0, 0, 1, 5]))
        for flow in unfinished:
            flow.step(allocations)
        time.sleep(0.05)
        if (now := sum(flow.received + flow.done for flow in flows)) > received:
            last_progress, received = time.monotonic(), now
        assert time.monotonic() - last_progress < STUCK_SECONDS, unfinished[0].describe()


def one_namespace(choose, allocations):
    family, address = choose.choice([(socket.AF_INET, "127.0.0.1"), (socket.AF_INET6, "::1")])
    segments = choose.choice([1, 8])
    with contextlib.ExitStack() as stack:
        with allocations.paused():  # any kernel's connect() and routes fail when they do
            stack.enter_context(own_namespace())
            run("ip", "link", "set", "lo", "up", "mtu", 1500, "gso_max_segs", segments)
            listener = stack.enter_context(socket.create_server((address, 0), family=family))
            flows = [
                stack.enter_context(contextlib.closing(Flow(listener, choose.random())))
                for _ in range(CONNECTIONS_IN_EACH)
            ]
            spoil_the_network(choose)
        carry(flows, choose, allocations)
        return Counter(counters(), connections=len(flows), bytes=sum(flow.size for flow in flows))


def test_every_byte_arrives_and_every_connection_ends(rounds, allocations):
    def worker(name):
        return sum((one_namespace(each, allocations) for each in rounds(0.21, name)), Counter())

    start = tcp_memory.in_use()
    with ThreadPoolExecutor(NAMESPACES_AT_ONCE) as pool:
        totals = sum(pool.map(worker, range(NAMESPACES_AT_ONCE)), Counter())
    for choose in rounds(0.5, "overtime"):  # an eviction is still a matter of timing
        if totals["TCPCollapseSliceEvicted"]:
            break
        totals += one_namespace(choose, allocations)
    allocations.fail(0)
    print(f"{totals['connections']} connections carried {totals['bytes']} bytes")
    assert_sliced_and_evicted(totals)
    tcp_memory.returns_to(start)
