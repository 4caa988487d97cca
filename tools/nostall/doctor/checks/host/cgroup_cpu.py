# SPDX-License-Identifier: GPL-2.0-only
"""A cgroup that its CPU quota stops, again and again."""

from __future__ import annotations

from collections.abc import Iterator

from nostall.advice import Advice
from nostall.doctor.check import Answer, Check, Finding, Seen
from nostall.proc import cgroups, owners

LASTING = (
    "To keep it, change it where it is set: a unit's CPUQuota=, Docker's --cpus or a pod's limit."
)


def quotas() -> dict[str, cgroups.Cpu]:
    return cgroups.cpu(cgroups.everyone())


def judge(seen: Seen) -> Iterator[Answer]:
    throttled = cgroups.throttled(seen.before(quotas), seen.after(quotas))
    for cgroup in sorted(throttled, key=lambda each: (-throttled[each], each)):
        quota, period, *_ = seen.after(quotas)[cgroup]
        member = seen.after(owners.in_cgroup, cgroup)
        evidence = (
            f"The cgroup {cgroup}{f', with {member},' * bool(member)} used up its quota of "
            f"{quota / period:.2g} CPUs and was stopped in {throttled[cgroup]:.0%} of its periods."
        )
        doubling = seen.machine.writing(f"{2 * quota} {period}", cgroups.file(cgroup, "cpu.max"))
        advice = Advice(f"Unless the quota is meant, double it. {LASTING}", doubling)
        yield Finding("cgroup-cpu", evidence, advice)


CHECK = Check("cgroups", judge, gauges=[quotas])
