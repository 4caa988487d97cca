# SPDX-License-Identifier: GPL-2.0-only
"""The figures, verdict and plots of the tail workload."""

import itertools
from collections.abc import Callable, Iterator
from statistics import median

from rich.console import RenderableType

from nostall.units import show_number
from nostall_bench.crypt.plots import COLOURS
from nostall_bench.crypt.tail.settings import OURS, SLOW_MIB_PER_SECOND, Run
from nostall_bench.crypt.words import VARIANTS
from nostall_bench.harness import Plot
from nostall_bench.records import Result
from nostall_bench.report import plots, tables
from nostall_bench.series import Metric, Series
from nostall_bench.words import Term, Words

WORST = Metric("worst read", "ms", more_is_better=False)
# A figure is None where the run cannot give it.
FIGURES: dict[Metric, Callable[[Run], float | None]] = {
    Metric("p50 read", "ms", more_is_better=False): lambda run: run["p50_ns"] / 1e6,
    Metric("p99 read", "ms", more_is_better=False): (
        # fio rounds a percentile to its bucket.
        lambda run: min(run["p99_ns"], run["worst_ns"]) / 1e6 if run["reads"] >= 100 else None
    ),
    WORST: lambda run: run["worst_ns"] / 1e6,
    Metric("longest gap", "ms", more_is_better=False): lambda run: run.get("longest_gap_ms"),
    Metric("reads made", "reads", more_is_better=True): lambda run: run["reads"],
    Metric("write and sync", "s", more_is_better=False): lambda run: run["write_ms"] / 1e3,
    Metric("longest submission", "ms", more_is_better=False): (
        lambda run: run["submit_ns"] / 1e6 or None
    ),
}
WORDS = Words(
    "One program writes a large file to an encrypted disk, and another makes small reads. This "
    "times how long those reads wait.",
    VARIANTS,
    figures={
        "p50 read": Term("median read"),
        "p99 read": Term("p99 read", "The time within which 99% of the reads ended."),
        "longest gap": Term(
            "longest gap",
            "From the end of one read to the end of the next, in whole milliseconds. It counts "
            "the reader's pause of 1 ms, and its wait for the CPU, which a read's own time omits.",
        ),
        "longest submission": Term(
            "writer's worst wait", "The longest that handing over one direct write took."
        ),
    },
    others=(
        Term("fast, slow", f"Both disks are in memory. One takes {SLOW_MIB_PER_SECOND} MiB/s."),
        Term("buffered, direct", "Written through the page cache, or past it."),
    ),
)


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


def render(result: Result[Run]) -> list[RenderableType]:
    every = [WORDS.of(each, {}) for each in series(result)]
    variants = list(dict.fromkeys(each.variant for each in every))
    found: dict[tuple[str, str], dict[str, str]] = {}
    for each in every:
        figure = f"{show_number(median(each.values)).removesuffix('.0')} {each.metric.unit}"
        found.setdefault((each.row, each.metric.name), {})[each.variant] = figure
    lines = [(*key, *(line.get(name, "-") for name in variants)) for key, line in found.items()]
    return tables.by_row(("Figure", *variants), lines)


def verdict(result: Result[Run]) -> list[str]:
    rows, lines = _rows(result), []
    worst = {
        name: {variant: median(ms) for variant, ms in _worst_ms(row).items()}
        for name, row in rows.items()
    }
    for ours, rival in itertools.product(OURS, ("no-workqueue", "default")):
        both = {name: row for name, row in worst.items() if ours in row and rival in row}
        if ratios := sorted((row[ours] / row[rival], name) for name, row in both.items()):
            span = dict.fromkeys(show_number(ratios[end][0]) for end in (0, -1))
            lines.append(
                f"With {WORDS.variant(ours)}, the worst read takes {' to '.join(span)} times as "
                f"long as with {WORDS.variant(rival)} (most on the {ratios[-1][1]}; "
                f"{tables.clock(result)})."
            )
    return lines + [
        f"{WORDS.variant(variant)} did not measure its own path on the {name}."
        for name, row in rows.items()
        for variant in OURS
        if not all(any(run["counters"].values()) for run in row.get(variant, ()))
    ]


def draw(result: Result[Run]) -> Iterator[Plot]:
    for name, row in _rows(result).items():
        caption = f"The worst read on the {tables.clock(result)}: {name}."
        yield plots.each_run(caption, WORST.unit, WORDS.keyed(_worst_ms(row)), COLOURS)
