# SPDX-License-Identifier: GPL-2.0-only
"""From the raw runs of a TCP result to one set of figures for each row and column."""

import statistics
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from nostall_bench.net.reader import Sample
from nostall_bench.net.transfer import rate_mbit
from nostall_bench.records import Result
from nostall_bench.series import Metric, Series
from nostall_bench.tcp.runs import Observed, Run, Traffic, reader_samples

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
    goodputs: Sequence[float]
    ns_per_byte: float | None
    # Files of nostall 0.1.0 have neither.
    bystander_wake_ns: int | None
    bystander_lost: int | None

    @property
    def goodput_mbit(self) -> float | None:
        return _median(self.goodputs)

    @property
    def longest_ns(self) -> int:
        return max(self.above_ns or 0, self.within_ns or 0)


def arrivals(samples: Sequence[Sample]) -> list[Sample]:
    """A reader's samples, with the bytes that arrived in place of those that it read."""
    queued = [0, *(each["queued"] for each in samples)]
    return [
        {**each, "bytes": each["bytes"] + each["queued"] - before}
        for before, each in zip(queued, samples, strict=False)
    ]


def goodput_mbit(run: Run) -> float | None:
    """What arrived once the flow had ramped up. What the buffer already held does not count."""
    if run["cell"]["row"]["workload"] == "iperf3":
        return rate_mbit(run["samples"][len(run["samples"]) // 2 :])
    arrived = arrivals(reader_samples(run))
    return rate_mbit([each for each in arrived if each["phase"] == "fast" and each["cycle"] > 1])


def byte_check(runs: Sequence[Traffic]) -> list[str]:
    """The reader's own count against the kernel's. A little can arrive between the two."""
    gaps = [
        abs(sum(each["bytes"] for each in arrivals(samples)) / samples[-1]["received"] - 1)
        for samples in map(reader_samples, runs)
        if samples and samples[-1]["received"]
    ]
    if not gaps:
        return []
    outcome = "agree" if max(gaps) < 0.01 else "DISAGREE"
    return [f"Check: the reader's bytes and the kernel's {outcome}, within {max(gaps):.2%}."]


def ns_per_byte(run: Run) -> float | None:
    """A segment of the gaps workload carries one byte, and so does a short connection."""
    if script := run.get("script"):
        return script["flood_ns"] / script["segments"]
    received = sum(sample["bytes"] for sample in run.get("samples", ()))
    return run["busy_seconds"] * 1e9 / received if received else None


def longest_ms(run: Observed) -> float | None:
    nanoseconds = run["latency"]["longest_ns"] if "latency" in run else None
    return nanoseconds / 1e6 if nanoseconds else None


def _longest(times: Iterable[int | None]) -> int | None:
    return max(filter(None, times), default=None)


def _median(values: Iterable[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return statistics.median(known) if known else None


def figures(runs: Sequence[Run]) -> Figures:
    latencies = [run["latency"] for run in runs if "latency" in run]
    bystanders = [run["bystander"] for run in runs if "bystander" in run]

    def counts(*names: str) -> list[int]:
        return [sum(run["counters"].get(f"TcpExt{name}", 0) for name in names) for run in runs]

    return Figures(
        runs=len(runs),
        above_ns=_longest(each.get("longest_above_ns") for each in latencies),
        within_ns=_longest(each.get("longest_within_ns") for each in latencies),
        bystander_ns=_longest(each["worst_ns"] for each in bystanders),
        bystander_wake_ns=_longest(each.get("worst_wake_ns") for each in bystanders),
        bystander_lost=_longest(each.get("lost") for each in bystanders),
        last_segment_ns=_longest(
            run["script"]["last_segment_ns"] for run in runs if "script" in run
        ),
        overflowed=any(counts("TCPRcvCollapsed", "TCPCollapseSlice", "RcvPruned", "OfoPruned")),
        collapsed=statistics.median_high(counts("TCPRcvCollapsed")),
        slices=statistics.median_high(counts("TCPCollapseSlice")),
        drops=statistics.median_high(counts(*DROP_COUNTERS)),
        goodputs=[each for each in map(goodput_mbit, runs) if each is not None],
        ns_per_byte=_median(map(ns_per_byte, runs)),
    )


def grouped(runs: Sequence[Run]) -> dict[str, dict[str, list[Run]]]:
    """By row and column, in the order of the repeats."""
    rows: dict[str, dict[str, list[Run]]] = {}
    for run in sorted(runs, key=lambda run: run["cell"]["repeat"]):
        cell = run["cell"]
        rows.setdefault(cell["row"]["name"], {}).setdefault(cell["column"], []).append(run)
    return rows


def by_row(runs: Sequence[Run]) -> dict[str, dict[str, Figures]]:
    return {
        row: {column: figures(repeats) for column, repeats in columns.items()}
        for row, columns in grouped(runs).items()
    }


def series(result: Result[Run]) -> list[Series]:
    def bystander_ms(run: Run) -> float | None:
        return run["bystander"]["worst_ns"] / 1e6 if "bystander" in run else None

    def cost(run: Run) -> float | None:
        return ns_per_byte(run) if run["cell"]["row"]["name"].startswith("cost") else None

    readers: dict[Metric, Callable[[Run], float | None]] = {
        LONGEST: longest_ms,
        BYSTANDER: bystander_ms,
        GOODPUT: goodput_mbit,
        COST: cost,
    }
    return [
        Series(row, column, metric, values)
        for row, columns in grouped(result["runs"]).items()
        for metric, read in readers.items()
        for column, runs in columns.items()
        if (values := [value for value in map(read, runs) if value is not None])
        # The longest call of a flow that never overflowed is an accident of the allocator.
        and (metric != LONGEST or any(figures(each).overflowed for each in columns.values()))
    ]
