# SPDX-License-Identifier: GPL-2.0-only
"""Watching a host: two walks over all sockets find the busiest, and only those are followed."""

from __future__ import annotations

import contextlib
import heapq
import ipaddress
import random
import time
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from nostall.errors import NostallError
from nostall.flows import tunables
from nostall.flows.diag import Diag, Socket, Traffic
from nostall.flows.records import Connection, Memory, Observation, RateCap, Sample, Settings
from nostall.flows.tunables import HostKeys
from nostall.proc import cgroups, namespaces, owners
from nostall.proc.records import Namespace

SAMPLES = 40
# Of the duration, spent on finding the busiest.
CHOOSING_SHARE = 1 / 6
# Some of the busiest end, or pause, while they are followed.
SPARE_CONNECTIONS = 10


class Selection(NamedTuple):
    top: int = 10
    peer: ipaddress.IPv4Network | ipaddress.IPv6Network | None = None
    port: int | None = None

    def admits(self, socket: Socket) -> bool:
        if self.port is not None and self.port not in (socket.local_port, socket.remote_port):
            return False
        return self.peer is None or socket.remote.address in self.peer


class Watch(NamedTuple):
    connections: Sequence[Connection]
    sockets: int  # all that the selection admits, busy or not
    memory: Memory
    host: HostKeys
    unseen: Sequence[str]  # what could not be read, and why


class _Busy(NamedTuple):
    socket: Socket
    inode: int
    namespace: Namespace


def watch(seconds: float, selection: Selection, places: Sequence[Namespace]) -> Watch:
    host = tunables.host_keys()
    unseen: list[str] = []
    busiest, sockets = _busiest(seconds * CHOOSING_SHARE, selection, places, unseen)
    owner_of = owners.of_sockets(busy.inode for busy in busiest)
    with contextlib.ExitStack() as stack:
        opened: dict[Namespace, tuple[Diag, Settings]] = {}
        for namespace in dict.fromkeys(busy.namespace for busy in busiest):
            with _visiting(namespace, unseen) as inside:
                if inside:
                    diag = stack.enter_context(contextlib.closing(Diag()))
                    opened[namespace] = diag, tunables.settings(host)
        busiest = [busy for busy in busiest if busy.namespace in opened]
        usage = cgroups.read(owner.cgroup for owner in owner_of.values() if owner.cgroup)
        followed = [(opened[busy.namespace][0], busy.socket) for busy in busiest]
        series, memory = _follow(followed, seconds * (1 - CHOOSING_SHARE), host)
    later = cgroups.read(usage)
    caps = {namespace: _rate_caps(namespace, unseen) for namespace in opened}

    connections = []
    for (socket, inode, namespace), samples in zip(busiest, series):
        owner = owner_of.get(inode)
        cgroup = cgroups.full(owner.cgroup, usage, later) if owner and owner.cgroup else None
        seen = Observation(tuple(samples), opened[namespace][1], memory, cgroup, caps[namespace])
        if len(samples) > 1:
            ends = str(socket.local), str(socket.remote)
            connections.append(Connection(*ends, namespace, owner, seen))
    return Watch(connections, sockets, memory, host, list(dict.fromkeys(unseen)))


@contextlib.contextmanager
def _visiting(namespace: Namespace, unseen: list[str]) -> Iterator[bool]:
    """False if it cannot be entered: a container may end at any time."""
    with contextlib.ExitStack() as stack:
        try:
            stack.enter_context(namespaces.entered(namespace))
        except OSError as error:
            unseen.append(f"the namespace {namespace.name}: {error.strerror}")
            yield False
        else:
            yield True


def _walk(namespace: Namespace, unseen: list[str]) -> Iterator[Traffic]:
    with _visiting(namespace, unseen) as inside:
        if not inside:
            return
        diag = Diag()
    with contextlib.closing(diag):
        yield from diag.traffic()


def _busiest(
    seconds: float, selection: Selection, places: Sequence[Namespace], unseen: list[str]
) -> tuple[list[_Busy], int]:
    deadline = time.monotonic() + seconds
    # A socket's identity holds a cookie that is unique on the host.
    before = {
        identity: total
        for namespace in places
        for total, _, _, identity, _ in _walk(namespace, unseen)
    }
    time.sleep(max(deadline - time.monotonic(), 0))
    busy, sockets = [], 0
    admits_all = selection.peer is None and selection.port is None
    for number, namespace in enumerate(places):
        for total, queued, family, identity, inode in _walk(namespace, unseen):
            if admits_all or selection.admits(Socket(family, identity)):
                sockets += 1
                moved = total - before.get(identity, 0)
                # One that is stuck moves nothing, and has data waiting.
                if moved or queued:
                    busy.append((moved, queued, identity, family, inode, number))
    chosen = heapq.nlargest(selection.top + SPARE_CONNECTIONS, busy)
    return [
        _Busy(Socket(family, identity), inode, places[number])
        for _, _, identity, family, inode, number in chosen
    ], sockets


def _follow(
    followed: Sequence[tuple[Diag, Socket]], seconds: float, host: HostKeys
) -> tuple[list[list[Sample]], Memory]:
    series: list[list[Sample]] = [[] for _ in followed]
    memory, started = tunables.memory(host), time.monotonic()
    # At even steps, a flow that sends once a round trip could be seen in one phase only.
    steps = [0, *(step + random.uniform(-0.5, 0.5) for step in range(1, SAMPLES - 1)), SAMPLES - 1]
    for step in steps:
        time.sleep(max(started + seconds * step / (SAMPLES - 1) - time.monotonic(), 0))
        for (diag, socket), samples in zip(followed, series):
            if sample := diag.sample(socket):
                samples.append(sample)
        memory = tunables.memory(host, memory)
    return series, memory


def _rate_caps(namespace: Namespace, unseen: list[str]) -> tuple[RateCap, ...]:
    with _visiting(namespace, unseen) as inside:
        try:
            return tunables.rate_caps() if inside else ()
        except NostallError:
            unseen.append("fq's rate caps, which would pass for a full path: they need `tc`")
            return ()
