# SPDX-License-Identifier: GPL-2.0-only
"""What holds a flow back, by the sender's own accounts."""

import re
import time

from nostall.measurement import environment
from nostall_bench.net.network import Namespace
from nostall_bench.tcp.runs import HeldBy, SavedRow

# Of what the link or the window allows. Headers alone take 4.4% of a link.
NEARLY_ALL = 0.9
FULL_CPU = 0.95


def _accounts(sender: Namespace) -> dict[str, float]:
    sockets = sender.run("ss", "--tcp", "--info")
    return {
        "window_bytes": max(map(int, re.findall(r"snd_wnd:(\d+)", sockets)), default=0),
        "send_buffer": sum(map(int, re.findall(r"sndbuf_limited:(\d+)ms", sockets))) / 1e3,
        "cpu": environment.busy_seconds(),
        "time": time.monotonic(),
    }


def observe(sender: Namespace, run_seconds: int) -> HeldBy:
    """Call as the flow starts. The window, and two shares of the time, in its second half."""
    time.sleep(run_seconds / 2)
    before = _accounts(sender)
    time.sleep(run_seconds / 3)
    after = _accounts(sender)
    seconds = after["time"] - before["time"]
    return {
        "send_buffer": (after["send_buffer"] - before["send_buffer"]) / seconds,
        "cpu": (after["cpu"] - before["cpu"]) / seconds,
        "window_bytes": max(before["window_bytes"], after["window_bytes"]),
    }


def name(seen: HeldBy, row: SavedRow, goodput_mbit: float) -> str:
    if goodput_mbit >= NEARLY_ALL * row["rate_mbit"]:
        return "the link"
    if goodput_mbit * row["rtt_ms"] * 1000 / 8 >= NEARLY_ALL * seen["window_bytes"] > 0:
        return "the receive window"
    # A flow's work runs on one CPU at a time.
    if seen["cpu"] >= FULL_CPU:
        return "the CPU"
    return "the send buffer" if seen["send_buffer"] >= 0.5 else "the congestion window"
