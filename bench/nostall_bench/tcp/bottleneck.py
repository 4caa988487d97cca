# SPDX-License-Identifier: GPL-2.0-only
"""What holds a flow back, by the sender's own accounts."""

import re
import time

from nostall_bench import environment
from nostall_bench.result import Record
from nostall_bench.tcp.network import Namespace

WAITS = {"rwnd_limited": "the receive window", "sndbuf_limited": "the send buffer"}
# Headers take 4.4% of a link, and the rest allows for the start and end of the sample.
FULL_LINK = 0.9
FULL_CPU = 0.95


def _accounts(sender: Namespace) -> dict[str, float]:
    sockets = sender.run("ss", "--tcp", "--info")
    waits = {name: sum(map(int, re.findall(rf"{name}:(\d+)ms", sockets))) / 1e3 for name in WAITS}
    return waits | {"cpu": environment.busy_seconds(), "time": time.monotonic()}


def observe(sender: Namespace, run_seconds: int) -> Record:
    """Call as the flow starts. Shares of the time, over the most of its second half."""
    time.sleep(run_seconds / 2)
    before = _accounts(sender)
    time.sleep(run_seconds / 3)
    spent = {name: total - before[name] for name, total in _accounts(sender).items()}
    seconds = spent.pop("time")
    return {name: round(part / seconds, 3) for name, part in spent.items()}


def name(shares: Record, link_share: float) -> str:
    if link_share >= FULL_LINK:
        return "the link"
    # A flow's work runs on one CPU at a time.
    if shares["cpu"] >= FULL_CPU:
        return "the CPU"
    longest = max(WAITS, key=shares.__getitem__)
    return WAITS[longest] if shares[longest] >= 0.5 else "the congestion window"
