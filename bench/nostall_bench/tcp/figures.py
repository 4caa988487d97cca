# SPDX-License-Identifier: GPL-2.0-only
"""From the raw runs of a TCP result to one set of figures for each row and column."""

import itertools
import statistics
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from nostall_bench.result import Record

DROP_COUNTERS = ("TCPRcvQDrop", "TCPOFODrop", "OfoPruned", "TCPZeroWindowDrop")


@dataclass(frozen=True)
class Figures:
    """Of repeated runs: the longest of each time, and the median of the rest."""

    runs: int
    above_ns: int | None
    within_ns: int | None
    bystander_ns: int | None
    last_segment_ns: int | None
    overflowed: bool
    collapsed: int
    slices: int
    drops: int
    goodput_mbit: float | None
    ns_per_byte: float | None


def goodput_mbit(run: Record) -> float | None:
    """What arrived once the flow had ramped up. What the buffer already held does not count."""
    samples = run.get("samples", [])
    if run["cell"]["row"]["workload"] == "iperf3":
        steady = [(each["bytes"], each["seconds"]) for each in samples[len(samples) // 2 :]]
    else:
        steady = [
            (each["bytes"] + each["queued"] - before["queued"], each["seconds"])
            for before, each in itertools.pairwise(samples)
            if each["phase"] == "fast" and each["cycle"] > 1
        ]
    seconds: float = sum(seconds for _, seconds in steady)
    received: int = sum(size for size, _ in steady)
    return received * 8 / seconds / 1e6 if seconds else None


def ns_per_byte(run: Record) -> float | None:
    """A segment of the gaps workload carries one byte."""
    if script := run.get("script"):
        return float(script["flood_ns"] / script["segments"])
    received = sum(sample["bytes"] for sample in run["samples"])
    return run["busy_seconds"] * 1e9 / received if received else None


def _median(values: Iterable[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return statistics.median(known) if known else None


def figures(runs: Sequence[Record]) -> Figures:
    def longest(part: str, field: str) -> int | None:
        return max(filter(None, (run.get(part, {}).get(field) for run in runs)), default=None)

    def counts(*names: str) -> list[int]:
        return [sum(run["counters"].get(f"TcpExt{name}", 0) for name in names) for run in runs]

    return Figures(
        runs=len(runs),
        above_ns=longest("latency", "longest_above_ns"),
        within_ns=longest("latency", "longest_within_ns"),
        bystander_ns=longest("bystander", "worst_ns"),
        last_segment_ns=longest("script", "last_segment_ns"),
        overflowed=any(counts("TCPRcvCollapsed", "TCPCollapseSlice", "RcvPruned", "OfoPruned")),
        collapsed=statistics.median_high(counts("TCPRcvCollapsed")),
        slices=statistics.median_high(counts("TCPCollapseSlice")),
        drops=statistics.median_high(counts(*DROP_COUNTERS)),
        goodput_mbit=_median(map(goodput_mbit, runs)),
        ns_per_byte=_median(map(ns_per_byte, runs)),
    )


def by_row(runs: Sequence[Record]) -> dict[str, dict[str, Figures]]:
    grouped: dict[str, dict[str, list[Record]]] = {}
    for run in runs:
        cell = run["cell"]
        grouped.setdefault(cell["row"]["name"], {}).setdefault(cell["column"], []).append(run)
    return {
        row: {column: figures(repeats) for column, repeats in columns.items()}
        for row, columns in grouped.items()
    }
