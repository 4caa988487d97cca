# SPDX-License-Identifier: GPL-2.0-only
"""Outgoing connections whose SYN gets no answer, and so wait a second or more."""

from __future__ import annotations

import contextlib
from collections import Counter
from collections.abc import Iterator

from nostall.advice import Advice
from nostall.doctor.check import Answer, Check, Finding, Seen
from nostall.doctor.checks.tcp.listeners import DROPS
from nostall.flows.diag import Diag, Socket
from nostall.proc import owners

LEAST_REPEATS = 3
LEAST_SHARE = 0.05


def unanswered() -> list[tuple[Socket, int]]:
    with contextlib.closing(Diag()) as sockets:
        return list(sockets.unanswered())


def judge(seen: Seen) -> Iterator[Answer]:
    repeats, opened = seen.rise("TcpExtTCPSynRetrans"), seen.rise("TcpActiveOpens")
    # The counter also has repeated answers to others' SYNs, as under any port scan.
    if repeats < max(LEAST_REPEATS, LEAST_SHARE * opened):
        return
    # If a listener of our own drops them, its check tells.
    ours = seen.rise(DROPS) > 0
    waiting = [
        (socket, inode)
        for socket, inode in seen.after(unanswered)
        if not (ours and socket.local.address == socket.remote.address)
    ]
    if not waiting:
        return
    ((remote, count),) = Counter(socket.remote for socket, _ in waiting).most_common(1)
    inode = next(inode for socket, inode in waiting if socket.remote == remote)
    owner = seen.after(owners.of_socket, inode)
    evidence = (
        f"SYNs were sent again {repeats} times. {owner or 'A process'} gets no answer from "
        f"{remote}, where {count} of this host's connections wait."
    )
    text = (
        "No sysctl on this host will help. That end is down, its backlog or conntrack table is "
        "full, or a firewall or the path drops them. Run this there."
    )
    yield Finding("syn-loss", evidence, Advice(text, "sudo nostall doctor"))


CHECK = Check("outgoing SYNs", judge, in_each_namespace=True)
