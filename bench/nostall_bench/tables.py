# SPDX-License-Identifier: GPL-2.0-only
"""Pieces that every harness's report uses."""

import statistics
from collections.abc import Iterable, Mapping, Sequence

from rich import box
from rich.table import Table

from nostall.trace.common import duration
from nostall_bench import stats
from nostall_bench.comparison import Comparison, Metric, Series
from nostall_bench.result import Record, Result


def clock(result: Result) -> str:
    environment = result["environment"]
    if environment["clock"] == "instructions":
        return "instruction clock"
    return "emulated wall clock" if environment["accelerator"] == "tcg" else "wall clock"


def describe_machine(result: Result) -> str:
    environment = result["environment"]
    cpus = f"{environment['cpus']} CPU{'' if environment['cpus'] == 1 else 's'}"
    model = " (a model: 1 ns each)" if environment["clock"] == "instructions" else ""
    label = f"{environment['label']}: " if environment.get("label") else ""
    return f"{label}Linux {environment['kernel']}, {cpus}, {clock(result)}{model}"


def medians(series: Iterable[Series]) -> dict[tuple[str, Metric], float]:
    """By variant and metric, for a result with one row."""
    return {(each.variant, each.metric): statistics.median(each.values) for each in series}


def number(value: float) -> str:
    return f"{value:.0f}" if abs(value) >= 100 else f"{value:.3g}"


def interval(estimate: stats.Estimate) -> str:
    return " to ".join(map(number, estimate.interval)) if estimate.interval else "too few runs"


SERIES_HEADINGS = ("Figure", "Variant", "Median", "95% interval", "n")
COMPARISON_HEADINGS = ("Figure", "Old", "New", "Ratio", "95% interval", "n", "Verdict")


def _figure(series: Series) -> str:
    return f"{series.row}: {series.metric.name}, {series.metric.unit}"


def series_row(series: Series) -> tuple[str, ...]:
    found = stats.median_of(series.values)
    return _figure(series), series.variant, number(found.median), interval(found), str(found.n)


def comparison_row(compared: Comparison) -> tuple[str, ...]:
    old, new = (
        f"{side.variant} {number(statistics.median(side.values))}"
        for side in (compared.old, compared.new)
    )
    ratio = compared.ratio
    figures = number(ratio.median), interval(ratio), str(ratio.n)
    return _figure(compared.new), old, new, *figures, compared.verdict


def table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> Table:
    made = Table(box=box.SIMPLE_HEAD, pad_edge=False, padding=(0, 1, 0, 0))
    for place, heading in enumerate(headings):
        # Rich would cut a figure short in a narrow terminal; fold it instead.
        made.add_column(heading, justify="right" if place else "left", overflow="fold")
    for row in rows:
        made.add_row(*row)
    return made


def histograms(latencies: Mapping[str, Record]) -> Table:
    """Several histograms side by side, without the buckets that are empty in all."""
    counts = [
        {(bucket["min_ns"], bucket["max_ns"]): bucket["count"] for bucket in latency["histogram"]}
        for latency in latencies.values()
    ]
    return table(
        ("Time", *latencies),
        [
            (
                f"{duration(low)} to {duration(high + 1)}",
                *(str(column.get((low, high), "")) for column in counts),
            )
            for low, high in sorted(set().union(*counts))
        ],
    )
