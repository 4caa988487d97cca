# SPDX-License-Identifier: GPL-2.0-only
"""A path through netem, and one limit planted on it. This writes sysctls: for the guest only."""

import contextlib
import os
import socket
from collections.abc import Iterator
from pathlib import Path

from nostall.proc import cgroups, namespaces, records
from nostall.process import run
from nostall.sysctl.host import live
from nostall_bench.flows.cases import Case
from nostall_bench.net import network
from nostall_bench.net.network import Namespace, Network

AMPLE = 32 << 20
SEGMENT = 1448
# A host beside the receiver, which never answers.
BYSTANDER = "198.51.100.9"
_SHAPERS = {
    "fq-maxrate": "qdisc add dev eth0 root fq maxrate {}bps",
    "tbf": "qdisc add dev eth0 root tbf rate {}bps burst 10k latency 50ms",
    "netem": "qdisc add dev eth0 root netem rate {}bps limit 50",
    "htb": "qdisc add dev eth0 root handle 1: htb default 1\n"
    "class add dev eth0 parent 1: classid 1:1 htb rate {}bps quantum 1514",
}


def place(end: Namespace) -> records.Namespace:
    return records.Namespace(end.name, f"/run/netns/{end.name}")


def write(end: Namespace, **values: object) -> None:
    with namespaces.entered(place(end)):
        for key, value in values.items():
            live.write(f"net/ipv4/{key}", str(value))


def _batch(end: Namespace, program: str, commands: str) -> None:
    with namespaces.entered(place(end)):
        run(program, "-batch", "-", stdin=commands + "\n")


@contextlib.contextmanager
def path() -> Iterator[Network]:
    run("modprobe", "tcp_bbr")
    allowed = live.path_of("net.ipv4.tcp_allowed_congestion_control")
    with network.long_path(1, 10) as net, live.temporarily(allowed, "reno cubic bbr"):
        for link, end, address in (
            ("to-sender", net.sender, network.SENDER_ADDRESS_V6),
            ("to-receiver", net.receiver, network.RECEIVER_ADDRESS_V6),
        ):
            gateway = address.removesuffix("2") + "1"
            net.router.ip(f"address add {gateway}/64 nodad dev {link}")
            end.ip(f"address add {address}/64 nodad dev eth0", f"route add default via {gateway}")
        net.router.ip(f"neighbour add {BYSTANDER} lladdr 02:00:00:00:00:09 dev to-receiver")
        net.router.run("sysctl", "net.ipv6.conf.all.forwarding=1")
        yield net


def _segments(case: Case) -> int:
    """Packets of a millisecond each keep the emulated CPU's work low, and netem's queue in step."""
    return 1 if case.kind == "loss" else min(max(case.rate // 1000 // SEGMENT, 1), 44)


def shape(net: Network, case: Case, verb: str, stretch: float = 1) -> None:
    packets = network.NETEM_PACKETS
    if case.kind in ("path", "path-with-lowat"):
        packets = max(round(1.5 * case.in_flight / _segments(case) / SEGMENT), 30)
    loss = {
        "loss": round(10 * case.share, 1) if case.congestion == "cubic" else 30,
        "short-with-loss": 5,
    }.get(case.kind, 0)
    delay = round(case.rtt_ms * 500 * stretch)
    # With a rate, netem's jitter keeps packets in order.
    netem = f"root netem delay {delay}us {round(delay * case.jitter)}us rate {case.rate_mbit}mbit"
    # In batches, as from a network card.
    slot = min(case.rtt_ms * 40, 4000)
    forward = 10_000 if case.kind == "backlog" else slot
    commands = [
        f"qdisc {verb} dev to-sender {netem} slot {slot}us limit 1000000",
        f"qdisc {verb} dev to-receiver {netem} slot {forward}us limit {packets} loss {loss}%",
    ]
    if verb == "add":
        commands[:0] = (f"qdisc del dev to-{end} root" for end in ("sender", "receiver"))
    _batch(net.router, "tc", "\n".join(commands))


def _tune(net: Network, case: Case) -> None:
    receive = send = AMPLE
    # Jitter lengthens the round trip, since no packet overtakes a slower one.
    in_flight = case.in_flight * (1 + case.jitter)
    if case.kind == "tcp_rmem":
        receive = case.small_buffer
    elif case.kind == "tcp_wmem":
        send = case.small_buffer
    elif case.kind == "path-at-tcp_rmem":
        receive = round((2.6 + 4 * case.share) * in_flight)
    elif case.kind == "path-at-tcp_wmem":
        send = round((1.6 + 4 * case.share) * in_flight)
    write(
        net.receiver,
        tcp_rmem=f"4096 {min(131072, receive)} {receive}",
        tcp_moderate_rcvbuf=int(case.kind != "no-autotuning"),
        tcp_window_scaling=int(case.kind != "no-scaling"),
    )
    write(
        net.sender,
        tcp_wmem=f"4096 16384 {send}",
        tcp_no_metrics_save=1,
        tcp_congestion_control=case.congestion,
        tcp_notsent_lowat=131072 if case.kind == "path-with-lowat" else 2**32 - 1,
        tcp_mtu_probing=0,
        tcp_slow_start_after_idle=1,
    )


@contextlib.contextmanager
def memory_hoarded(field: int) -> Iterator[None]:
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
def limited_cgroup(file: str, limit: object) -> Iterator[Path]:
    if not cgroups.file("/", "cgroup.controllers").exists():
        run("mount", "-t", "cgroup2", "none", cgroups.MOUNT)
    cgroups.file("/", "cgroup.subtree_control").write_text(f"+{file.partition('.')[0]}")
    (folder := cgroups.file("/", f"docker-{os.urandom(32).hex()}.scope")).mkdir()
    try:
        (folder / file).write_text(str(limit))
        yield folder
    finally:
        folder.rmdir()


@contextlib.contextmanager
def _black_hole(net: Network) -> Iterator[None]:
    """The receiver asks for full segments, and its link drops them without a word."""
    routes = "route change default via 198.51.100.1 {}\nroute change ::/0 via 2001:db8:2::1 {}"
    _batch(net.receiver, "ip", "link set eth0 mtu 1300\n" + routes.format(*["advmss 1440"] * 2))
    try:
        yield
    finally:
        _batch(net.receiver, "ip", "link set eth0 mtu 1500\n" + routes.format("", ""))


@contextlib.contextmanager
def planted(net: Network, case: Case) -> Iterator[Path | None]:
    """Everything but the programs. Yields the sender's cgroup, if it has one."""
    shape(net, case, "add")
    _batch(net.sender, "ip", f"link set eth0 gso_max_segs {_segments(case)}")
    _tune(net, case)
    with contextlib.ExitStack() as stack:

        def for_now(key: str, value: int) -> None:
            stack.enter_context(live.temporarily(live.path_of(f"net.core.{key}"), str(value)))

        cgroup = None
        if case.kind in _SHAPERS:
            _batch(net.sender, "tc", _SHAPERS[case.kind].format(case.slow_rate))
            stack.callback(_batch, net.sender, "tc", "qdisc del dev eth0 root")
            # A remedy may have removed it.
            stack.callback(_batch, net.sender, "tc", "qdisc replace dev eth0 root pfifo")
        elif case.kind.startswith("tcp_mem"):
            stack.enter_context(memory_hoarded(0 if case.kind == "tcp_mem-low" else 1))
        elif case.kind in ("SO_RCVBUF", "SO_SNDBUF"):
            for_now("rmem_max", AMPLE // 4)
            for_now("wmem_max", AMPLE // 4)
        elif case.kind in ("rmem_max", "wmem_max"):
            for_now(case.kind, 212992)
        elif case.kind == "backlog":
            for_now("netdev_max_backlog", 3)
        elif case.kind == "black-hole":
            stack.enter_context(_black_hole(net))
        elif case.kind == "cgroup":
            # At memory.max, its own send buffer would have it killed, and leave no flow to look at.
            cgroup = stack.enter_context(limited_cgroup("memory.high", case.small_buffer))
        elif case.kind == "cpu-quota":
            cgroup = stack.enter_context(limited_cgroup("cpu.max", "3000 100000"))
        yield cgroup
