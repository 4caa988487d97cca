# SPDX-License-Identifier: GPL-2.0-only
"""Troubles of a whole host: the sysctls that let each bite, and traffic that meets it."""

import contextlib
import functools
import socket
import time
from collections.abc import Callable
from typing import NamedTuple

import pytest

from nostall.cli.doctor import doctor
from nostall.flows import tunables
from nostall.flows.watching import sampling
from nostall.proc import counters, links
from nostall.process import run
from nostall_bench.net.daemon import RESET_ON_CLOSE
from operator_shell import ask

PORT = 5201
SO_RCVBUFFORCE, UDP_SEGMENT = 33, 103


def examined(*options, meanwhile=lambda: None):
    """`meanwhile` acts while the doctor watches, however slow the guest is."""
    watch = sampling.watch
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sampling, "watch", lambda *given: (meanwhile(), watch(*given))[1])
        seen, status = ask(doctor, *(options or ("--duration", 0.5)))
    assert status == bool(seen["findings"])
    return seen


def findings(seen):
    """An emulated CPU may itself be short."""
    return {each["code"]: each for each in seen["findings"] if each["code"] != "pressure"}


def only(code, seen):
    assert list(findings(seen)) == [code], seen["findings"]
    finding = findings(seen)[code]
    print(finding["evidence"])
    return finding["evidence"], finding["advice"]["command"]


def listen(stack, backlog, port=PORT):
    return stack.enter_context(socket.create_server(("127.0.0.1", port), backlog=backlog))


def knock(stack, times, bind=False, ports=(PORT,)):
    """Returns how many found no source port."""
    failed = 0
    for number in range(times):
        client = stack.enter_context(socket.socket())
        client.setblocking(False)
        client.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, RESET_ON_CLOSE)
        try:
            if bind:
                client.bind(("127.0.0.1", 0))
            client.connect(("127.0.0.1", ports[number % len(ports)]))
        except BlockingIOError:
            continue
        except OSError:
            failed += 1
    return failed


def _rise(read, action):
    before = read()
    action()
    time.sleep(0.05)
    return read() - before


def _counter(name):
    return lambda: counters.with_ipv6()[name]


def burst_of_connections(stack):
    listen(stack, 1000)
    return _rise(_counter("TcpExtListenOverflows"), lambda: knock(stack, 20))


def half_open_connections(stack):
    # The kernel keeps each among the SYNs until data comes.
    listen(stack, 16).setsockopt(socket.IPPROTO_TCP, socket.TCP_DEFER_ACCEPT, 30)
    return _rise(_counter("TcpExtListenDrops"), lambda: knock(stack, 24))


def many_to_one(stack):
    listen(stack, 200)
    listen(stack, 1, 50000)
    return knock(stack, 60)


def many_in_turn(stack):
    server, failed = listen(stack, 10), 0
    for number in range(60):
        time.sleep(1.1 * (number % 30 == 0))  # tcp_tw_reuse waits a second
        try:
            socket.create_connection(server.getsockname()).close()
            server.accept()[0].close()
        except OSError:
            failed += 1
    return failed


def many_bound(stack):
    ports = range(PORT, PORT + 12)
    for port in ports:
        listen(stack, 200, port)
    return knock(stack, 60, bind=True, ports=ports)


def datagrams(stack, count=400, option=None):
    receiver = stack.enter_context(socket.socket(socket.AF_INET6, socket.SOCK_DGRAM))
    if option:
        receiver.setsockopt(socket.SOL_SOCKET, option, 16 << 20)
    receiver.bind(("::1", PORT))
    sender = stack.enter_context(socket.socket(socket.AF_INET6, socket.SOCK_DGRAM))
    send = functools.partial(sender.sendto, bytes(1200), ("::1", PORT))
    return _rise(_counter("UdpInErrors"), lambda: [send() for _ in range(count)])


def _link(stack):
    """Returns a socket. Nothing answers on the link."""
    commands = (
        "link add near type veth peer name far\nlink set near up gso_max_segs 1\nlink set far up\n"
        "address add 203.0.113.1/24 dev near\n"
        "neighbour add 203.0.113.2 lladdr 02:00:00:00:00:02 dev near\n"
    )
    run("ip", "-batch", "-", stdin=commands)
    stack.callback(run, "ip", "link", "delete", "near")
    sender = stack.enter_context(socket.socket(type=socket.SOCK_DGRAM))
    sender.setblocking(False)
    return sender


def many_neighbours(stack):
    sender = _link(stack)

    def call_on_all():
        for number in range(10, 90):
            with contextlib.suppress(OSError):
                sender.sendto(b"x", (f"203.0.113.{number}", 9))

    return _rise(lambda: links.neighbour_tables()["arp_cache"].refusals, call_on_all)


def burst_of_packets(stack):
    sender = _link(stack)
    sender.setsockopt(socket.IPPROTO_UDP, UDP_SEGMENT, 1000)
    return _rise(counters.backlog_drops, lambda: sender.sendto(bytes(40_000), ("203.0.113.2", 9)))


def unread_data(stack):
    server = listen(stack, 100)
    for _ in range(12):
        client = stack.enter_context(socket.create_connection(server.getsockname()))
        stack.enter_context(server.accept()[0])
        client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NOTSENT_LOWAT, 4 << 20)
        client.send(bytes(4 << 20), socket.MSG_DONTWAIT)
    return int(tunables.protocol_memory("TCP")[1])


class Trouble(NamedTuple):
    code: str
    settings: dict[str, str]
    # Given an ExitStack, it returns how many connections or packets came to harm.
    provoke: Callable
    names: str  # in the evidence


_NEIGHBOURS = {f"net.ipv4.neigh.default.gc_thresh{n}": "32" for n in (1, 2, 3)}
_FEW_PORTS = {"net.ipv4.ip_local_port_range": "40000 40049"}
TROUBLES = {
    "somaxconn": Trouble(
        "listen-overflow", {"net.core.somaxconn": "8"}, burst_of_connections, f":{PORT} of py"
    ),
    "syncookies": Trouble(
        "syn-queue", {"net.ipv4.tcp_syncookies": "0"}, half_open_connections, f":{PORT} of py"
    ),
    "time-wait": Trouble(
        "ports",
        {"net.ipv4.ip_local_port_range": "41000 41049", "net.ipv4.tcp_tw_reuse": "0"},
        many_in_turn,
        "hold 50 of the 50",
    ),
    "connect": Trouble("ports", _FEW_PORTS, many_to_one, f":{PORT} hold 50 of the 50"),
    "bind": Trouble("ports", _FEW_PORTS, many_bound, "bind()"),
    "rmem_default": Trouble(
        "udp-overflow", {"net.core.rmem_default": "212992"}, datagrams, f"[::1]:{PORT} of py"
    ),
    "rmem_max": Trouble(
        "udp-overflow",
        {"net.core.rmem_max": "131072"},
        functools.partial(datagrams, option=socket.SO_RCVBUF),
        "256 KiB",
    ),
    "udp_mem": Trouble(
        "udp-memory",
        {"net.ipv4.udp_mem": "128 256 512"},
        functools.partial(datagrams, count=1200, option=SO_RCVBUFFORCE),
        "udp_mem's 512 KiB",
    ),
    "tcp_mem": Trouble(
        "memory-pressure", {"net.ipv4.tcp_mem": "3072 4096 300000"}, unread_data, "under memory"
    ),
    "neighbours": Trouble("neighbours", _NEIGHBOURS, many_neighbours, "gc_thresh3's 32"),
    "backlog": Trouble(
        "backlog", {"net.core.netdev_max_backlog": "8"}, burst_of_packets, "backlog"
    ),
}


def met(trouble):
    """The doctor's answer, and the harm."""
    harm = []
    with contextlib.ExitStack() as stack:
        seen = examined(meanwhile=lambda: harm.append(trouble.provoke(stack)))
    return seen, harm[0]
