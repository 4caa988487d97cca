# SPDX-License-Identifier: GPL-2.0-only
"""One flow on a long path, with and without tcp_notsent_lowat."""

import os
import re
from pathlib import Path

from nostall import process
from nostall_bench.net import transfer, tuning
from nostall_bench.net.network import long_path
from nostall_bench.records import Batches
from nostall_bench.sendbuf.settings import KEY, Run, Sample, SendbufSettings

RATE_MBIT = 1000


def _tcp_memory() -> int:
    """Of the whole machine. The reader keeps up, so nearly all of it is the sender's."""
    pages = re.findall(r"(?m)^TCP: .* mem (-?\d+)", Path("/proc/net/sockstat").read_text())
    return int(pages[0]) * os.sysconf("SC_PAGE_SIZE")


def _run_variant(settings: SendbufSettings, variant: str) -> Run:
    sender = tuning.profile("long-fat-path") | {"net.ipv4.tcp_congestion_control": "cubic"}
    if variant == "unlimited":
        sender[KEY] = tuning.BEFORE[KEY]
    with tuning.for_long_paths(), long_path(settings.rtt_ms, RATE_MBIT) as network:
        tuning.tune(network.sender, sender)
        buffer = settings.buffer_mib << 20
        tuning.tune(network.receiver, {"net.ipv4.tcp_rmem": f"8192 262144 {buffer}"})
        idle = _tcp_memory()
        with transfer.flat_out(network, settings.seconds) as seconds:
            samples = [Sample(**sample, memory_bytes=_tcp_memory() - idle) for sample in seconds]
    return {"variant": variant, "sysctls": sender, "samples": samples}


def run(settings: SendbufSettings) -> Batches[Run]:
    process.require("ethtool", "ip", "sysctl", "tc")
    return settings.run_rounds(lambda variant: _run_variant(settings, variant), {})
