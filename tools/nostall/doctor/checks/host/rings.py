# SPDX-License-Identifier: GPL-2.0-only
"""A network card that drops packets because its receive ring is full."""

from __future__ import annotations

import shlex
from collections.abc import Iterator

from nostall.advice import Advice
from nostall.doctor.check import Answer, Check, Finding, Seen
from nostall.proc.links import links

LEAST_SHARE = 1e-4


def judge(seen: Seen) -> Iterator[Answer]:
    before, after = seen.before(links), seen.after(links)
    for index in sorted(before.keys() & after.keys()):
        link = after[index]
        dropped = link.ring_drops - before[index].ring_drops
        offered = link.received - before[index].received + dropped
        if dropped > max(LEAST_SHARE * offered, 0):
            evidence = (
                f"The card {link.name} dropped {dropped} of {offered} packets, of any program, "
                "because its receive ring was full."
            )
            text = (
                "If the ring is below its maximum, `ethtool -G DEVICE rx SIZE` enlarges it, and "
                "may take the link down for a moment. This shows both."
            )
            sizes = seen.machine.inside(f"ethtool -g {shlex.quote(link.name)}", seen.namespace)
            explains = ["ring drops", "receive errors"]
            yield Finding("ring", evidence, Advice(text, sizes), explains=explains)


CHECK = Check("the cards' rings", judge, counts=[links], in_each_namespace=True)
