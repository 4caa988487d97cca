# SPDX-License-Identifier: GPL-2.0-only
"""Listeners that turn connections away: a full accept queue, or a full queue of SYNs."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator

from nostall.advice import Advice
from nostall.doctor.check import Answer, Check, Finding, Seen
from nostall.flows.diag import Diag, Queue
from nostall.proc import files, owners

OVERFLOWS, DROPS = "TcpExtListenOverflows", "TcpExtListenDrops"


def listeners() -> list[Queue]:
    with contextlib.closing(Diag()) as sockets:
        return list(sockets.listeners())


def _worst(seen: Seen, counted: bool) -> Queue | None:
    """Of those that stayed full, or that dropped while the namespace counted drops."""
    before = {listener.socket: listener for listener in seen.before(listeners)}
    found = []
    for now in seen.after(listeners):
        earlier = before.get(now.socket, now._replace(waiting=0, dropped=0))
        if min(now.waiting, earlier.waiting) > now.room or (
            counted and now.dropped > earlier.dropped
        ):
            found.append((now.dropped - earlier.dropped, now))
    return max(found)[1] if found else None


def _name(listener: Queue, seen: Seen) -> str:
    owner = seen.after(owners.of_socket, listener.inode)
    return f"{listener.socket.local}" + f" of {owner}" * bool(owner)


def judge(seen: Seen) -> Iterator[Answer]:
    yield from seen.history(OVERFLOWS, "listen overflows")
    overflows = seen.rise(OVERFLOWS)
    counted = f" The kernel turned {overflows} attempts away." if overflows else ""
    if listener := _worst(seen, bool(overflows)):
        evidence = (
            f"The accept queue at {_name(listener, seen)} overflows its backlog of "
            f"{listener.room}.{counted}"
        )
        yield Finding("listen-overflow", evidence, _longer(listener, seen), explains=[DROPS])
    elif overflows:
        listing = seen.machine.inside("ss -ltnp", seen.namespace)
        advice = Advice("Its listener has closed since.", listing)
        evidence = f"An accept queue overflowed.{counted}"
        yield Finding("listen-overflow", evidence, advice, explains=[DROPS])
    # With cookies, a full queue of SYNs drops nothing. Without, so does a nearly full one.
    elif (drops := seen.rise(DROPS)) and seen.after(files.number, "net.ipv4.tcp_syncookies") == 0:
        listener = _worst(seen, True)
        where = _name(listener, seen) if listener else "a listener that has closed since"
        evidence = f"{drops} SYNs were dropped at {where}, with room in its accept queue."
        text = "SYN cookies are off, so a full queue of half-open connections drops new ones."
        advice = seen.machine.setting(text, {"net.ipv4.tcp_syncookies": 1}, seen.namespace)
        yield Finding("syn-queue", evidence, advice, explains=[DROPS])


def _longer(listener: Queue, seen: Seen) -> Advice:
    somaxconn = seen.after(files.number, "net.core.somaxconn")
    if listener.room == somaxconn:
        text = (
            "somaxconn caps the backlog. Raise it, and restart the program. That takes bursts, "
            "but does not make it accept any faster."
        )
        values = {"net.core.somaxconn": max(4 * listener.room, 4096)}
        return seen.machine.setting(text, values, seen.namespace)
    hidden = "somaxconn, which may cap it, is hidden here." if somaxconn is None else None
    return Advice(
        "The program must accept faster, or ask for a longer backlog. "
        f"{hidden or 'No sysctl will help.'} Recv-Q is what waits now.",
        seen.machine.inside(f"ss -ltnp 'sport = :{listener.socket.local_port}'", seen.namespace),
    )


CHECK = Check("listeners", judge, counts=[listeners], in_each_namespace=True)
