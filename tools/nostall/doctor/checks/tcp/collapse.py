# SPDX-License-Identifier: GPL-2.0-only
"""Receive queues that overflow, and are collapsed with no limit on the stall."""

from __future__ import annotations

from collections.abc import Iterator

from nostall.advice import Advice
from nostall.doctor.check import Answer, Check, Finding, Seen
from nostall.proc import files
from nostall.sysctl.files import profiles
from nostall.units import show_bytes

COLLAPSED = "TcpExtTCPRcvCollapsed"


def limit(seen: Seen) -> int | None:
    """None on a kernel without the patch."""
    return seen.after(files.number, profiles.COLLAPSE_LIMIT_KEY)


def largest_buffer(seen: Seen) -> int:
    return seen.after(files.numbers, "net.ipv4.tcp_rmem")[2]


def judge(seen: Seen) -> Iterator[Answer]:
    yield from seen.history(COLLAPSED, "collapsed packets")
    if not (collapsed := seen.rise(COLLAPSED)) or limit(seen):
        return
    evidence = (
        f"Receive queues overflowed, and {collapsed} packets were collapsed. A buffer may reach "
        f"{show_bytes(largest_buffer(seen))}."
    )
    machine = seen.machine
    if limit(seen) is None:
        command = machine.as_root(f"{machine.program} trace collapse")
        advice = Advice("See how long the stalls are, and whose.", command)
    else:
        values = {profiles.COLLAPSE_LIMIT_KEY: profiles.COLLAPSE_LIMIT_BYTES}
        advice = machine.setting("This kernel has the patch: turn it on.", values, seen.namespace)
    yield Finding("collapse", evidence, advice, explains=["TcpExtTCPRcvQDrop", "TcpExtTCPOFODrop"])


CHECK = Check("receive queues", judge, in_each_namespace=True)
