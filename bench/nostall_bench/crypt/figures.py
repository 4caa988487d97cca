# SPDX-License-Identifier: GPL-2.0-only
"""From the raw records of a dm-crypt result to its figures."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import harmonic_mean, median
from typing import Literal, overload

from nostall_bench.crypt.runs import CipherSpeed, FioRun, Profiled, Run, Timed, Traced
from nostall_bench.crypt.settings import BULK_KIB, READ_ONLY_PATTERNS, SPREAD_KIB, Cell
from nostall_bench.records import Result
from nostall_bench.series import Metric, Series

THROUGHPUT = Metric("throughput", "MB/s", more_is_better=True, repeatable=True)
PERCENTILES: dict[float, Literal["p50_ns", "p99_ns", "p99.9_ns"]] = {
    50: "p50_ns",
    99: "p99_ns",
    99.9: "p99.9_ns",
}


@dataclass(frozen=True)
class Figures:
    """One variant in one cell, with a run for each round. Figures are medians over those."""

    runs: list[Timed]

    @property
    def rates(self) -> list[float]:
        return [run["bytes"] / run["milliseconds"] * 1000 for run in self.runs]

    @property
    def bytes_per_second(self) -> float:
        return median(self.rates)

    @property
    def mean_ns(self) -> float:
        return float(median(run["mean_ns"] for run in self.runs))

    def percentile_ns(self, rank: float) -> float | None:
        """None if a run was too short to have a request beyond that rank."""
        if min(run["requests"] for run in self.runs) < round(100 / (100 - rank)):
            return None
        return float(median(run[PERCENTILES[rank]] for run in self.runs))

    @property
    def cpu_ns(self) -> float | None:
        known = [
            run["busy_cpus"] * run["milliseconds"] * 1e6 / run["requests"]
            for run in self.runs
            if run["busy_cpus"] is not None
        ]
        return median(known) if len(known) == len(self.runs) else None

    @property
    def counters(self) -> Counter[str]:
        return sum((Counter(run["counters"]) for run in self.runs), Counter())


Grid = dict[Cell, dict[str, Figures]]


@overload
def records(result: Result[Run], kind: Literal["timed"]) -> Sequence[Timed]: ...
@overload
def records(result: Result[Run], kind: Literal["traced"]) -> Sequence[Traced]: ...
@overload
def records(result: Result[Run], kind: Literal["profiled"]) -> Sequence[Profiled]: ...
@overload
def records(result: Result[Run], kind: Literal["cipher"]) -> Sequence[CipherSpeed]: ...
def records(result: Result[Run], kind: str) -> Sequence[Run]:
    return [record for record in result["runs"] if record["kind"] == kind]


def cell_of(record: FioRun) -> Cell:
    where = record["disk"], record["sector_bytes"]
    return Cell(*where, record["pattern"], record["block_kib"], record["depth"], record["jobs"])


def grid(result: Result[Run]) -> Grid:
    cells: Grid = {}
    for run in records(result, "timed"):
        cells.setdefault(cell_of(run), {}).setdefault(run["variant"], Figures([])).runs.append(run)
    return cells


def ceiling(result: Result[Run], cell: Cell, plain: float) -> float | None:
    """Bytes a second if dm-crypt cost nothing but its cipher, from the bare disk's."""
    if not (speeds := records(result, "cipher")):
        return None
    ways = [speeds[0]["decrypt"]] if "read" in cell.pattern else []
    ways += [] if cell.pattern in READ_ONLY_PATTERNS else [speeds[0]["encrypt"]]
    in_flight = cell.jobs * cell.depth * math.ceil(cell.block_kib / BULK_KIB)
    cipher: float = harmonic_mean(ways) * min(result["environment"]["cpus"], in_flight)
    # A real disk works while the CPUs encrypt other requests. One in memory needs those CPUs.
    if cell.disk == "device" and in_flight > 1:
        return min(plain, cipher)
    return plain * cipher / (plain + cipher)


def series(result: Result[Run]) -> list[Series]:
    return [
        Series(cell.name, variant, THROUGHPUT, [rate / 1e6 for rate in each.rates])
        for cell, row in grid(result).items()
        for variant, each in row.items()
    ]


def latency_check(result: Result[Run]) -> list[str]:
    """In the traced runs. fio also times the system call and the probes, so it must see more."""
    runs = [run for run in records(result, "traced") if "total_ns" in run["latency"]]
    counts = [sum(bucket["count"] for bucket in run["latency"]["histogram"]) for run in runs]
    shares = [
        run["latency"]["total_ns"] / max(count, 1) / run["mean_ns"]
        for run, count in zip(runs, counts, strict=True)
    ]
    if not shares:
        return []
    # Device-mapper splits a larger request, and other volumes can add to the count.
    complete = all(count >= run["requests"] for run, count in zip(runs, counts, strict=True))
    outcome = "agree" if complete and max(shares) <= 1.01 else "DISAGREE"
    return [
        f"Check: fio and bpftrace {outcome}. bpftrace saw {sum(counts)} requests for fio's "
        f"{sum(run['requests'] for run in runs)}, and {min(shares):.0%} to {max(shares):.0%} of "
        "fio's mean time, which also has the system call and the probes."
    ]


def missed_its_path(cell: Cell, variant: str, counters: Counter[str]) -> bool:
    """True unless most requests took the path that the cell is there to measure."""
    small = counters["inline"] + counters["softirq"]
    wanted = counters["workqueue"] if cell.block_kib >= BULK_KIB else small
    if SPREAD_KIB <= cell.block_kib < BULK_KIB and cell.depth > 1:
        wanted += counters["workqueue"]
    if variant == "inline-xtsproxy" and counters["aesni"] <= counters["generic"]:
        return True
    # Under load, the workqueue leaves any share of the bulk writes to their submitters.
    if cell.block_kib >= BULK_KIB and cell.pattern not in READ_ONLY_PATTERNS:
        return not wanted
    return 2 * wanted <= small + counters["workqueue"] + counters["no_simd"]
