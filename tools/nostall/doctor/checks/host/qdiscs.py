# SPDX-License-Identifier: GPL-2.0-only
"""This host's own qdiscs: a shaper that holds connections down, or a queue that drops."""

from __future__ import annotations

import shlex
from collections.abc import Iterator

from nostall.advice import Advice
from nostall.doctor.check import Answer, Check, Finding, Seen
from nostall.doctor.checks.tcp.connections import describe, sufferers
from nostall.flows.rules.limits import Cause
from nostall.proc.links import links, qdiscs

# Dropping a few is how a full link slows its senders down.
LEAST_SHARE = 0.02
LEAST_DROPS = 10
_EXPLAINS = ("qdisc drops", "IpOutDiscards", "UdpSndbufErrors")


def judge(seen: Seen) -> Iterator[Answer]:
    shaped = [f for f in sufferers(seen, Cause.SHAPER) if f.connection.namespace == seen.namespace]
    if shaped:
        yield Finding("qdisc", describe(shaped), shaped[0].advice[0], explains=_EXPLAINS)
    told = {shaper.device for flow in shaped if (shaper := flow.connection.observation.shaper)}
    before, devices = seen.before(qdiscs), seen.after(links)
    for place, qdisc in seen.after(qdiscs).items():
        if not qdisc.is_root or place not in before or place.device not in devices:
            continue
        dropped, name = qdisc.drops - before[place].drops, devices[place.device].name
        offered = dropped + (qdisc.packets - before[place].packets) % 2**32
        if dropped >= max(LEAST_SHARE * offered, LEAST_DROPS) and name not in told:
            evidence = (
                f"The qdisc {qdisc.kind} on {name} dropped {dropped} of the {offered} packets that "
                "were to leave by it."
            )
            text = (
                "More is sent than its rate or its link carries, or bursts outgrow its limit. "
                "Raise whichever is not meant: this shows them."
            )
            listing = seen.machine.inside(
                f"tc -s qdisc show dev {shlex.quote(name)}", seen.namespace
            )
            yield Finding("qdisc", evidence, Advice(text, listing), explains=_EXPLAINS)


CHECK = Check("qdiscs", judge, counts=[qdiscs], in_each_namespace=True)
