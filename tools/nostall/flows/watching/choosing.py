# SPDX-License-Identifier: GPL-2.0-only
"""Walking over all sockets, to find those that are worth following."""

from __future__ import annotations

import heapq
import ipaddress
from collections.abc import Iterable
from typing import NamedTuple

from nostall.flows.diag import Socket, Traffic
from nostall.proc.records import Namespace

# Some of the busiest end, or pause, while they are followed.
SPARE_CONNECTIONS = 10
# Those that are stuck move little, and would never be among the busiest.
STUCK_CONNECTIONS = 5
_SMALL_SEGMENT = 1200
_COOKIE = slice(40, 48)  # unique on the host


class Selection(NamedTuple):
    top: int = 10
    peer: ipaddress.IPv4Network | ipaddress.IPv6Network | None = None
    port: int | None = None

    def admits(self, socket: Socket) -> bool:
        if self.port is not None and self.port not in (socket.local_port, socket.remote_port):
            return False
        return self.peer is None or socket.remote.address in self.peer


class Busy(NamedTuple):
    socket: Socket
    inode: int
    namespace: Namespace


class Census:
    """What each socket had moved at the first walk, and at the last."""

    def __init__(self, selection: Selection) -> None:
        self._selection = selection
        self._first: dict[bytes, int] = {}
        self._latest: dict[bytes, int] = {}  # of those that have moved since
        self.sockets = 0  # all that the selection admits, busy or not
        self.moved = 0

    def begin(self, walks: Iterable[tuple[Namespace, Iterable[Traffic]]]) -> None:
        self._first = {row[2][_COOKIE]: row[6] + row[7] for _, traffic in walks for row in traffic}

    def was_there_at_first(self, socket: Socket) -> bool:
        return socket.identity[_COOKIE] in self._first

    def busiest(self, walks: Iterable[tuple[Namespace, Iterable[Traffic]]]) -> list[Busy]:
        """Since the last walk."""
        selection, first, earlier = self._selection, self._first, self._latest
        self._latest = latest = {}
        admits_all = selection.peer is None and selection.port is None
        room = selection.top + SPARE_CONNECTIONS
        ranked: list[tuple[int, int, bytes, int, int, Namespace]] = []
        floor, stuck, sockets = (0, 1, b""), [], 0
        for namespace, traffic in walks:
            for family, timeouts, identity, unread, unacked, inode, out, into, unsent in traffic:
                if not admits_all and not selection.admits(Socket(family, identity)):
                    continue
                sockets += 1
                cookie, moved = identity[_COOKIE], 0
                if (total := out + into) != (at_first := first.get(cookie, 0)):
                    latest[cookie], moved = total, total - earlier.get(cookie, at_first)
                    self.moved += moved
                if (moved, unread + unacked, identity) > floor:
                    heapq.heappush(
                        ranked, (moved, unread + unacked, identity, family, inode, namespace)
                    )
                    if len(ranked) > room:
                        floor = heapq.heappop(ranked)[:3]
                if unacked and (timeouts > 1 or 0 < unsent < min(_SMALL_SEGMENT, unacked)):
                    stuck.append((moved, timeouts, identity, family, inode, namespace))
        self.sockets = sockets
        chosen = [*sorted(ranked, reverse=True), *heapq.nlargest(STUCK_CONNECTIONS, stuck)]
        return [Busy(Socket(family, key), inode, at) for _, _, key, family, inode, at in chosen]
