# SPDX-License-Identifier: GPL-2.0-only
"""Each CPU's input backlog, through which packets from veth, the loopback and RPS pass."""

from __future__ import annotations

from collections.abc import Iterator

from nostall.advice import Advice
from nostall.doctor.check import Answer, Check, Finding, History, Seen
from nostall.doctor.checks.tcp.connections import describe, sufferers
from nostall.flows.rules.limits import Cause
from nostall.proc import files
from nostall.proc.counters import backlog_drops

KEY = "net.core.netdev_max_backlog"
LONGEST = 1 << 16


def judge(seen: Seen) -> Iterator[Answer]:
    total = seen.after(backlog_drops)
    if (dropped := total - seen.before(backlog_drops)) <= 0:
        yield from [History("input backlog drops", total)] * bool(total)
        return
    evidence = f"This host dropped {dropped} packets for which its input backlog had no room."
    if flows := sufferers(seen, Cause.HOST_DROPS):
        evidence += f" {describe(flows)}"
    if (length := seen.after(files.number, KEY)) is None:
        advice = Advice(
            f"Raise {KEY}, which is hidden here: run this on the host.", "nostall doctor"
        )
    elif 2 * length > LONGEST:
        text = "The backlog is long already, so a CPU cannot keep up. Spread the work with RPS."
        advice = Advice(text, "cat /proc/net/softnet_stat")
    else:
        text = "Lengthen it. That takes bursts, but makes no CPU any faster."
        advice = seen.machine.setting_on_host(text, {KEY: min(max(4 * length, 4000), LONGEST)})
    yield Finding("backlog", evidence, advice, explains=["receive drops", "send drops"])


CHECK = Check("the input backlog", judge, counts=[backlog_drops])
