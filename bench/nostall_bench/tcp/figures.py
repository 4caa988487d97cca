# SPDX-License-Identifier: GPL-2.0-only
"""From the raw runs of a TCP result to one set of figures for each row and column."""

import itertools
import statistics
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from nostall_bench.records import Record, Result
from nostall_bench.series import Metric, Series

LONGEST = Metric("longest call", "ms", more_is_better=False, repeatable=True, margin=0.2)
BYSTANDER = Metric("bystander's worst", "ms", more_is_better=False)
GOODPUT = Metric("goodput", "Mb/s", more_is_better=True)
COST = Metric("CPU for a byte", "ns", more_is_better=False, repeatable=True)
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

    @property
    def longest_ns(self) -> int:
        return max(self.above_ns or 0, self.within_ns or 0)


def arrivals(samples: Sequence[Record]) -> list[Record]:
    """A reader's samples, with the bytes that arrived in place of those that it read."""
    return [
        each | {"bytes": each["bytes"] + each["queued"] - before["queued"]}
        for before, each in itertools.pairwise([{"queued": 0}, *samples])
    ]


def rate_mbit(samples: Sequence[Record]) -> float | None:
    seconds: float = sum(each["seconds"] for each in samples)
    size: int = sum(each["bytes"] for each in samples)
    return size * 8 / seconds / 1e6 if seconds else None


def goodput_mbit(run: Record) -> float | None:
    """What arrived once the flow had ramped up. What the buffer already held does not count."""
    samples = run.get("samples", [])
    if run["cell"]["row"]["workload"] == "iperf3":
        return rate_mbit(samples[len(samples) // 2 :])
    return rate_mbit([s for s in arrivals(samples) if s["phase"] == "fast" and s["cycle"] > 1])


def byte_check(runs: Sequence[Record]) -> list[str]:
    """The reader's own count against the kernel's. A little can arrive between the two."""
    last = [run["samples"] for run in runs if "received" in (run.get("samples") or [{}])[-1]]
    gaps = [
        abs(sum(each["bytes"] for each in arrivals(samples)) / samples[-1]["received"] - 1)
        for samples in last
        if samples[-1]["received"]
    ]
    if not gaps:
        return []
    outcome = "agree" if max(gaps) < 0.01 else "DISAGREE"
    return [f"Check: the reader's bytes and the kernel's {outcome}, within {max(gaps):.2%}."]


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


def grouped(runs: Sequence[Record]) -> dict[str, dict[str, list[Record]]]:
    """By row and column, in the order of the repeats."""
    rows: dict[str, dict[str, list[Record]]] = {}
    for run in sorted(runs, key=lambda run: run["cell"]["repeat"]):
        cell = run["cell"]
        rows.setdefault(cell["row"]["name"], {}).setdefault(cell["column"], []).append(run)
    return rows


def by_row(runs: Sequence[Record]) -> dict[str, dict[str, Figures]]:
    return {
        row: {column: figures(repeats) for column, repeats in columns.items()}
        for row, columns in grouped(runs).items()
    }


def longest_ms(run: Record) -> float | None:
    nanoseconds = run.get("latency", {}).get("longest_ns")
    return nanoseconds / 1e6 if nanoseconds else None


def series(result: Result) -> list[Series]:
    def bystander_ms(run: Record) -> float | None:
        return run["bystander"]["worst_ns"] / 1e6 if "bystander" in run else None

    def cost(run: Record) -> float | None:
        return ns_per_byte(run) if run["cell"]["row"]["name"].startswith("cost") else None

    readers = {LONGEST: longest_ms, BYSTANDER: bystander_ms, GOODPUT: goodput_mbit, COST: cost}
    return [
        Series(row, column, metric, values)
        for row, columns in grouped(result["runs"]).items()
        for metric, read in readers.items()
        for column, runs in columns.items()
        if (values := [value for value in map(read, runs) if value is not None])
        # The longest call of a flow that never overflowed is an accident of the allocator.
        and (metric != LONGEST or any(figures(each).overflowed for each in columns.values()))
    ]
