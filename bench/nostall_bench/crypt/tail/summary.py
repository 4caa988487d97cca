# SPDX-License-Identifier: GPL-2.0-only
"""The figures, verdict and plots of the tail workload."""

from collections.abc import Callable, Iterator
from statistics import median

from nostall_bench.crypt.plots import COLOURS
from nostall_bench.crypt.tail.runs import Run
from nostall_bench.crypt.tail.settings import OURS
from nostall_bench.harness import Plot
from nostall_bench.records import Result
from nostall_bench.report import plots, tables
from nostall_bench.series import Metric, Series

WORST = Metric("worst read", "ms", more_is_better=False)
# A figure is None where the run cannot give it.
FIGURES: dict[Metric, Callable[[Run], float | None]] = {
    Metric("p50 read", "ms", more_is_better=False): lambda run: run["p50_ns"] / 1e6,
    Metric("p99 read", "ms", more_is_better=False): (
        # fio rounds a percentile to its bucket.
        lambda run: min(run["p99_ns"], run["worst_ns"]) / 1e6 if run["reads"] >= 100 else None
    ),
    WORST: lambda run: run["worst_ns"] / 1e6,
    Metric("reads made", "reads", more_is_better=True): lambda run: run["reads"],
    Metric("write and sync", "s", more_is_better=False): lambda run: run["write_ms"] / 1e3,
    Metric("longest submission", "ms", more_is_better=False): (
        lambda run: run["submit_ns"] / 1e6 or None
    ),
}


def _rows(result: Result[Run]) -> dict[str, dict[str, list[Run]]]:
    rows: dict[str, dict[str, list[Run]]] = {}
    for run in result["runs"]:
        row = rows.setdefault(f"{run['disk']} disk, {run['writer']} writes", {})
        row.setdefault(run["variant"], []).append(run)
    return rows


def series(result: Result[Run]) -> list[Series]:
    return [
        Series(name, variant, metric, values)
        for name, row in _rows(result).items()
        for metric, figure in FIGURES.items()
        for variant, runs in row.items()
        if len(values := [value for run in runs if (value := figure(run))]) == len(runs)
    ]


def _worst_ms(row: dict[str, list[Run]]) -> dict[str, list[float]]:
    return {variant: [run["worst_ns"] / 1e6 for run in runs] for variant, runs in row.items()}


def verdict(result: Result[Run]) -> list[str]:
    lines = []
    for name, row in _rows(result).items():
        waits = (f"{tables.number(median(ms))} ms with {v}" for v, ms in _worst_ms(row).items())
        lines.append(
            f"The worst read on the {name}, on the {tables.clock(result)}: {', '.join(waits)}."
        )
        lines += [
            f"{variant} did not measure its own path on the {name}."
            for variant in OURS
            if not all(any(run["counters"].values()) for run in row.get(variant, ()))
        ]
    return lines


def draw(result: Result[Run]) -> Iterator[Plot]:
    for name, row in _rows(result).items():
        caption = f"The worst read on the {tables.clock(result)}: {name}."
        yield plots.each_run(caption, WORST.unit, _worst_ms(row), COLOURS)
