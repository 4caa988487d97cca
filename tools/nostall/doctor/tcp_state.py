# SPDX-License-Identifier: GPL-2.0-only
"""Reading a namespace's TCP stack as a whole: its counters, listeners, ports and conntrack."""

from __future__ import annotations

import contextlib
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from nostall.flows import diag, tunables
from nostall.flows.diag import Diag, Listener
from nostall.flows.tunables import number, numbers
from nostall.proc import counters, namespaces
from nostall.proc.records import Namespace
from nostall.sysctl.files import profiles

CONNTRACK_DROPS = "ConntrackDrops"


class Counts(NamedTuple):
    totals: Mapping[str, int]  # since boot, under nstat's names
    listeners: Sequence[Listener]


class Destination(NamedTuple):
    """The address and port that takes most of our ephemeral ports."""

    remote: str
    ports: int


class TcpState(NamedTuple):
    namespace: Namespace
    before: Counts
    after: Counts
    somaxconn: int
    port_range: Sequence[int]
    destination: Destination | None
    conntrack_count: int | None
    conntrack_max: int | None
    largest_receive_buffer: int
    collapse_limit: int | None  # None on a kernel without the patch

    def since_boot(self, name: str) -> int:
        return self.after.totals.get(name, 0)

    def rise(self, name: str) -> int:
        return self.since_boot(name) - self.before.totals.get(name, 0)


def counts(namespace: Namespace) -> Counts:
    with namespaces.entered(namespace), contextlib.closing(Diag()) as sockets:
        totals = {**counters.of_process(), CONNTRACK_DROPS: _conntrack_drops()}
        return Counts(totals, tuple(sockets.listeners()))


def read(namespace: Namespace, before: Counts) -> TcpState:
    after = counts(namespace)
    with namespaces.entered(namespace), contextlib.closing(Diag()) as sockets:
        port_range = numbers("net.ipv4.ip_local_port_range")
        return TcpState(
            namespace,
            before,
            after,
            somaxconn=numbers("net.core.somaxconn")[0],
            port_range=port_range,
            destination=_busiest_destination(sockets, port_range),
            conntrack_count=number("net.netfilter.nf_conntrack_count"),
            conntrack_max=number("net.netfilter.nf_conntrack_max"),
            largest_receive_buffer=numbers("net.ipv4.tcp_rmem")[2],
            collapse_limit=number(profiles.COLLAPSE_LIMIT_KEY),
        )


def _busiest_destination(sockets: Diag, port_range: Sequence[int]) -> Destination | None:
    ephemeral = range(port_range[0], port_range[1] + 1)
    held = list(sockets.in_states(diag.HOLDING_A_PORT & ~diag.TIME_WAIT))
    # 1 lets connect() take a port back from TIME-WAIT, and 2 only on the loopback.
    if (reuse := number("net.ipv4.tcp_tw_reuse")) != 1:
        waiting = sockets.in_states(diag.TIME_WAIT)
        held += (socket for socket in waiting if not (reuse and socket.is_on_loopback))
    used = Counter(socket.destination for socket in held if socket.local_port in ephemeral)
    for destination, ports in used.most_common(1):
        example = next(socket for socket in held if socket.destination == destination)
        return Destination(str(example.remote), ports)
    return None


def _conntrack_drops() -> int:
    """Packets dropped, and entries evicted, for want of room. The file has a row for each CPU."""
    try:
        table = (tunables.NET / "stat/nf_conntrack").read_text()
    except FileNotFoundError:
        return 0
    names, *rows = map(str.split, table.splitlines())
    return sum(int(row[names.index(name)], 16) for row in rows for name in ("drop", "early_drop"))
