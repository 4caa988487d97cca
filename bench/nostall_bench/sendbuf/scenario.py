# SPDX-License-Identifier: GPL-2.0-only
"""What tcp_notsent_lowat saves: the sender's memory on a long path."""

import itertools
import os
import re
import statistics
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

from nostall import process
from nostall_bench.net import tuning
from nostall_bench.net.network import long_path
from nostall_bench.report import tables
from nostall_bench.report.comparison import Metric, Series
from nostall_bench.result import Batches, Record, Result
from nostall_bench.run import rounds
from nostall_bench.tcp import workloads
from nostall_bench.tcp.rows import MIB, Row
from nostall_bench.tcp.settings import FOOTPRINT

KEY = "net.ipv4.tcp_notsent_lowat"
MEMORY = Metric("sender's memory", "MiB", more_is_better=False)
GOODPUT = Metric("goodput", "Mb/s", more_is_better=True)


@dataclass(frozen=True)
class SendbufSettings(rounds.RoundSettings):
    harness: ClassVar[str] = "sendbuf"
    variants: ClassVar[tuple[str, str]] = ("unlimited", "notsent-lowat")
    footprint: ClassVar[str] = FOOTPRINT

    rtt_ms: float = 466
    seconds: int = 16
    # The receiver's buffer sets what is in flight, and so the rate, alike for both variants.
    buffer_mib: int = 16

    @property
    def load_seconds(self) -> int:
        return self.planned_runs(1, ()) * self.seconds


def _tcp_memory() -> int:
    """Of the whole machine. The reader keeps up, so nearly all of it is the sender's."""
    pages = re.findall(r"(?m)^TCP: .* mem (-?\d+)", Path("/proc/net/sockstat").read_text())
    return int(pages[0]) * os.sysconf("SC_PAGE_SIZE")


def _run_variant(settings: SendbufSettings, variant: str) -> Record:
    row = Row("sendbuf", 0, rtt_ms=settings.rtt_ms, fast_seconds=settings.seconds, cycles=1)
    sender = tuning.profile("long-fat-path") | {"net.ipv4.tcp_congestion_control": "cubic"}
    if variant == "unlimited":
        sender[KEY] = tuning.BEFORE[KEY]
    with tuning.for_long_paths(), long_path(row.rtt_ms, row.rate_mbit) as network:
        tuning.tune(network.sender, sender)
        buffer = settings.buffer_mib * MIB
        tuning.tune(network.receiver, {"net.ipv4.tcp_rmem": f"8192 262144 {buffer}"})
        idle = _tcp_memory()
        with workloads.reading(network, row) as seconds:
            samples = [
                sample | {"memory_bytes": _tcp_memory() - idle}
                for sample in itertools.islice(seconds, settings.seconds)
            ]
    return {"sysctls": sender, "samples": samples}


def run(settings: SendbufSettings) -> Batches:
    process.require("ethtool", "ip", "sysctl", "tc")
    return settings.run_rounds(lambda variant: _run_variant(settings, variant), {})


def _steady(run: Record) -> list[Record]:
    samples: list[Record] = run["samples"]
    return samples[len(samples) // 2 :]


def series(result: Result) -> list[Series]:
    def memory(run: Record) -> float:
        return float(statistics.median(each["memory_bytes"] for each in _steady(run)) / MIB)

    def goodput(run: Record) -> float:
        seconds = sum(each["seconds"] for each in _steady(run))
        return float(sum(each["bytes"] for each in _steady(run)) * 8 / seconds / 1e6)

    row = f"{result['settings']['rtt_ms']:g} ms"
    return rounds.series_of(result, row, {MEMORY: memory, GOODPUT: goodput})


def verdict(result: Result) -> list[str]:
    found = tables.medians(series(result))
    if not all((variant, MEMORY) in found for variant in SendbufSettings.variants):
        return []
    before, after = (
        f"{found[variant, MEMORY]:.1f} MiB at {found[variant, GOODPUT]:.0f} Mb/s"
        for variant in SendbufSettings.variants
    )
    return [
        f"On the {tables.clock(result)}, the sender holds {after} with {KEY}, and {before} "
        "without. That needs no patch."
    ]
