# SPDX-License-Identifier: GPL-2.0-only
"""Real connections through netem, each with one limit planted."""

import contextlib
import multiprocessing
import os
import socket
import struct
import time
from pathlib import Path
from typing import NamedTuple

from nostall.proc import namespaces
from nostall.proc.records import Namespace
from nostall.process import run
from nostall.sysctl.host import live
from nostall_bench.net import network

PORT = 5201
AMPLE = 32 << 20
SEGMENT = 1448
SO_MAX_PACING_RATE = 47
CGROUPS = Path("/sys/fs/cgroup")


class Kind(NamedTuple):
    """The right verdicts, and the least bytes that the path must hold for it to bite."""

    sender: str | None  # None: any that blames no sysctl
    receiver: str | None
    least_in_flight: int = 0
    fills_path: bool = False


KINDS = {
    "tcp_rmem": Kind("peer-window", "receive-buffer", 120_000),
    "no-autotuning": Kind("peer-window", "receive-buffer", 350_000),
    "tcp_wmem": Kind("send-buffer", "peer", 120_000),
    "SO_RCVBUF": Kind("peer-window", "socket-option", 120_000),
    "SO_SNDBUF": Kind("socket-option", "peer", 120_000),
    "rmem_max": Kind("peer-window", "socket-option", 1_200_000),
    "wmem_max": Kind("socket-option", "peer", 1_200_000),
    "no-scaling": Kind("window-scaling", "window-scaling", 200_000),
    "slow-reader": Kind("peer-window", "slow-reader"),
    "slow-writer": Kind("slow-writer", "peer"),
    # Both ends share one tcp_mem. Past its first field send buffers stop growing, and past its
    # second the receiver shuts its window further than that.
    "tcp_mem-low": Kind("memory-pressure", "peer", 350_000),
    "tcp_mem": Kind("peer-window", "memory-pressure", 120_000),
    "cgroup": Kind("memory-pressure", "peer", 10_000_000),
    "loss": Kind("loss", "peer", 100_000),
    "SO_MAX_PACING_RATE": Kind("pacing", "peer"),
    "fq-maxrate": Kind("pacing", "peer"),
    "path": Kind("path", "peer", fills_path=True),
    "path-with-lowat": Kind("path", "peer", fills_path=True),
    # Traps: a buffer is at its maximum, and a larger one would only lengthen the path's queue.
    "path-at-tcp_rmem": Kind("path", "peer", 30_000, fills_path=True),
    "path-at-tcp_wmem": Kind("path", "peer", 30_000, fills_path=True),
    "bursts": Kind(None, None),
    "starting": Kind(None, None, 350_000),
}


class Case(NamedTuple):
    kind: str
    rtt_ms: int = 100
    rate_mbit: int = 100
    congestion: str = "cubic"
    share: float = 0.2  # of the path, that the limit should leave
    jitter: float = 0  # of the delay
    ipv6: bool = False

    @property
    def rate(self):
        return self.rate_mbit * 125_000

    @property
    def in_flight(self):
        return self.rate * self.rtt_ms // 1000

    @property
    def small_buffer(self):
        return min(max(round(self.in_flight * self.share), 32768), 6 << 20) & ~1023

    @property
    def slow_rate(self):
        return min(round(self.rate * self.share), 8_000_000)

    @property
    def settling_seconds(self):
        return 0 if self.kind == "starting" else 1 + 16 * self.rtt_ms / 1000


def place(end):
    return Namespace(end.name, f"/run/netns/{end.name}")


def write(end, **values):
    with namespaces.entered(place(end)):
        for key, value in values.items():
            live.write(f"net/ipv4/{key}", str(value))


@contextlib.contextmanager
def path():
    # Left on, CUBIC's other way out of slow start has long paths take minutes to reach a limit.
    detection = Path("/sys/module/tcp_cubic/parameters/hystart_detect")
    with network.long_path(1, 10) as net, live.temporarily(detection, "2"):
        for link, end, address in (
            ("to-sender", net.sender, network.SENDER_ADDRESS_V6),
            ("to-receiver", net.receiver, network.RECEIVER_ADDRESS_V6),
        ):
            gateway = address.removesuffix("2") + "1"
            net.router.ip(f"address add {gateway}/64 nodad dev {link}")
            end.ip(f"address add {address}/64 nodad dev eth0", f"route add default via {gateway}")
        net.router.run("sysctl", "net.ipv6.conf.all.forwarding=1")
        yield net


def _shape(net, case):
    # Packets of a millisecond each keep the emulated CPU's work low, and netem's queue in step.
    segments = 1 if case.kind == "loss" else min(max(case.rate // 1000 // SEGMENT, 1), 44)
    packets = network.NETEM_PACKETS
    if case.kind in ("path", "path-with-lowat"):
        packets = max(round(1.5 * case.in_flight / segments / SEGMENT), 30)
    loss = 0 if case.kind != "loss" else 3 if case.congestion == "cubic" else 30
    delay = case.rtt_ms * 500
    netem = f"root netem delay {delay}us {round(delay * case.jitter)}us rate {case.rate_mbit}mbit"
    netem += f" slot {case.rtt_ms * 10}us"  # in batches, as from a network card
    changes = (
        f"qdisc del dev to-sender root\nqdisc add dev to-sender {netem} limit 1000000\n"
        "qdisc del dev to-receiver root\n"
        f"qdisc add dev to-receiver {netem} limit {packets} loss {loss}%\n"
    )
    with namespaces.entered(place(net.router)):
        run("tc", "-batch", "-", stdin=changes)
    with namespaces.entered(place(net.sender)):
        run("ip", "link", "set", "eth0", "gso_max_segs", segments)


def _tune(net, case):
    receive = send = AMPLE
    if case.kind == "tcp_rmem":
        receive = case.small_buffer
    elif case.kind == "tcp_wmem":
        send = case.small_buffer
    elif case.kind == "path-at-tcp_rmem":
        receive = round((2.6 + 4 * case.share) * case.in_flight)
    elif case.kind == "path-at-tcp_wmem":
        send = round((1.6 + 4 * case.share) * case.in_flight)
    write(
        net.receiver,
        tcp_rmem=f"4096 {min(131072, receive)} {receive}",
        tcp_moderate_rcvbuf=int(case.kind != "no-autotuning"),
        tcp_window_scaling=int(case.kind != "no-scaling"),
    )
    write(net.sender, tcp_wmem=f"4096 16384 {send}", tcp_no_metrics_save=1)
    for end in (net.sender, net.receiver):  # a remedy may have set these
        write(end, tcp_notsent_lowat=2**32 - 1, tcp_adv_win_scale=1)
    if case.kind == "path-with-lowat":
        write(net.sender, tcp_notsent_lowat=131072)


@contextlib.contextmanager
def memory_hoarded(field):
    """Unread data on other sockets, and tcp_mem such that it is past that field."""
    run("ip", "link", "set", "lo", "up")
    with contextlib.ExitStack() as stack, socket.create_server(("127.0.0.1", 0)) as server:
        for _ in range(8):
            client = stack.enter_context(socket.create_connection(server.getsockname()))
            stack.enter_context(server.accept()[0])
            client.send(bytes(4 << 20), socket.MSG_DONTWAIT)
        limits = "512 8192 12288" if field == 0 else "256 512 12288"
        stack.enter_context(live.temporarily(live.path_of("net.ipv4.tcp_mem"), limits))
        yield


@contextlib.contextmanager
def _limited_cgroup(limit):
    if not (CGROUPS / "cgroup.controllers").exists():
        run("mount", "-t", "cgroup2", "none", CGROUPS)
    (CGROUPS / "cgroup.subtree_control").write_text("+memory")
    (folder := CGROUPS / f"docker-{os.urandom(32).hex()}.scope").mkdir()
    # At memory.max, its own send buffer would have it killed, and leave no flow to look at.
    (folder / "memory.high").write_text(str(limit))
    yield folder
    folder.rmdir()


@contextlib.contextmanager
def planted(net, case):
    """Everything but the programs. Yields the sender's cgroup, if it has one."""
    _shape(net, case)
    _tune(net, case)
    with contextlib.ExitStack() as stack:
        if case.kind == "fq-maxrate":
            net.sender.run(*f"tc qdisc add dev eth0 root fq maxrate {case.slow_rate}bps".split())
            stack.callback(net.sender.run, "tc", "qdisc", "del", "dev", "eth0", "root")
        elif case.kind.startswith("tcp_mem"):
            stack.enter_context(memory_hoarded(0 if case.kind == "tcp_mem-low" else 1))
        elif case.kind.startswith("SO_") and case.kind.endswith("BUF"):
            for key in ("net.core.rmem_max", "net.core.wmem_max"):
                stack.enter_context(live.temporarily(live.path_of(key), str(AMPLE // 4)))
        elif case.kind in ("rmem_max", "wmem_max"):
            stack.enter_context(live.temporarily(live.path_of(f"net.core.{case.kind}"), "212992"))
        limited = case.kind == "cgroup"
        yield stack.enter_context(_limited_cgroup(case.small_buffer)) if limited else None


def _at_rate(move, rate):
    """`move` takes a size, and returns how much it moved. Time spent blocked is not made up."""
    step, due = max(rate // 100, 1), time.monotonic()
    while True:
        due = max(due + move(step) / rate, time.monotonic() - 0.05)
        time.sleep(max(due - time.monotonic(), 0))


def _receive(case, listener):
    connection, space = listener.accept()[0], bytearray(1 << 20)

    def discard(size):
        return connection.recv_into(space, size, socket.MSG_TRUNC)

    with contextlib.suppress(ConnectionResetError):
        if case.kind == "slow-reader":
            _at_rate(discard, case.slow_rate)
        while discard(len(space)):
            pass


def _send(case, end, address, cgroup, connected):
    data = memoryview(bytes(1 << 18))
    with namespaces.entered(place(end)):
        if cgroup:
            (cgroup / "cgroup.procs").write_text(str(os.getpid()))
        connection = socket.socket(socket.AF_INET6 if case.ipv6 else socket.AF_INET)
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_CONGESTION, case.congestion.encode())
    for kind, option, value in (
        ("SO_SNDBUF", socket.SO_SNDBUF, case.small_buffer // 2),
        ("wmem_max", socket.SO_SNDBUF, AMPLE),
        ("SO_MAX_PACING_RATE", SO_MAX_PACING_RATE, case.slow_rate),
    ):
        if case.kind == kind:
            connection.setsockopt(socket.SOL_SOCKET, option, value)
    # When this process is killed, what it has queued must not flow on into the next case.
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    connection.connect(address)
    connected.set()
    if case.kind == "slow-writer":
        _at_rate(lambda size: connection.send(data[:size]), case.slow_rate)
    while True:
        connection.sendall(data)
        if case.kind == "bursts":
            time.sleep(case.share)


@contextlib.contextmanager
def program(function, *arguments):
    child = multiprocessing.get_context("fork").Process(target=function, args=arguments)
    child.start()
    try:
        yield child
    finally:
        child.kill()
        child.join()


@contextlib.contextmanager
def transfer(net, case, cgroup=None):
    """A new connection, once it has had time to reach its limit. Yields the two processes."""
    address = (network.RECEIVER_ADDRESS_V6 if case.ipv6 else network.RECEIVER_ADDRESS, PORT)
    with namespaces.entered(place(net.receiver)):
        family = socket.AF_INET6 if case.ipv6 else socket.AF_INET
        listener = socket.create_server(address, family=family)
    connected = multiprocessing.get_context("fork").Event()
    with listener:
        if asked := {"SO_RCVBUF": case.small_buffer // 2, "rmem_max": AMPLE}.get(case.kind):
            listener.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, asked)
        with (
            program(_receive, case, listener) as receiver,
            program(_send, case, net.sender, address, cgroup, connected) as sender,
        ):
            assert connected.wait(60)  # a new link's first SYN can wait for neighbour discovery
            time.sleep(case.settling_seconds)
            yield sender, receiver
