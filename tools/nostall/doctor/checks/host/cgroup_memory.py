# SPDX-License-Identifier: GPL-2.0-only
"""A cgroup whose memory limit holds its sockets back."""

from __future__ import annotations

from collections.abc import Iterator

from nostall.advice import Advice
from nostall.doctor.check import Answer, Check, Finding, Seen
from nostall.flows.rules.limits import MOSTLY_SOCKETS
from nostall.proc import cgroups, owners
from nostall.units import show_bytes

LASTING = (
    "To keep it, change it where it is set: a unit's MemoryHigh= or MemoryMax=, Docker's --memory "
    "or a pod's limit."
)


def usage() -> dict[str, cgroups.Memory]:
    return cgroups.memory(cgroups.everyone())


def judge(seen: Seen) -> Iterator[Answer]:
    before, after = seen.before(usage), seen.after(usage)
    for cgroup, share in cgroups.full(before, after).items():
        # One that its page cache fills hits its limit all day, and may come to no harm.
        throttled = after[cgroup].socket_throttles > before[cgroup].socket_throttles
        if share < MOSTLY_SOCKETS and not throttled:
            continue
        if not (limits := seen.after(cgroups.memory_limits, cgroup)):
            continue
        name = min(limits, key=limits.__getitem__)
        member = seen.after(owners.in_cgroup, cgroup)
        evidence = (
            f"The cgroup {cgroup}{f', with {member},' * bool(member)} ran into its {name} of "
            f"{show_bytes(limits[name])}, with {share:.0%} of its memory in sockets."
        )
        file, raised = cgroups.file(cgroup, name), 2 * limits[name]
        if raised > seen.machine.ram // 2:
            advice = Advice("The RAM allows no more. Find the sockets that hold it.", "ss -tuanmp")
        else:
            text = f"Socket buffers count against the limit: double it. {LASTING}"
            advice = Advice(text, seen.machine.writing(raised, file))
        yield Finding("cgroup-memory", evidence, advice)


CHECK = Check("cgroups", judge, counts=[usage])
