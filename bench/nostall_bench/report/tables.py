# SPDX-License-Identifier: GPL-2.0-only
"""Pieces that every harness's report uses."""

import statistics
from collections.abc import Iterable, Mapping, Sequence

from rich import box
from rich.console import RenderableType
from rich.table import Table

from nostall.trace.common import duration
from nostall_bench.records import AnyResult, Latency
from nostall_bench.report import stats
from nostall_bench.report.comparison import Comparison
from nostall_bench.series import Metric, Series


def clock(result: AnyResult) -> str:
    environment = result["environment"]
    if environment["clock"] == "instructions":
        return "instruction clock"
    return "emulated wall clock" if environment["accelerator"] == "tcg" else "wall clock"


def describe_machine(result: AnyResult) -> str:
    environment = result["environment"]
    cpus = f"{environment['cpus']} CPU{'' if environment['cpus'] == 1 else 's'}"
    model = " (a model: 1 ns each)" if environment["clock"] == "instructions" else ""
    label = f"{environment['label']}: " if environment.get("label") else ""
    return f"{label}Linux {environment['kernel']}, {cpus}, {clock(result)}{model}"


def medians(series: Iterable[Series]) -> dict[tuple[str, Metric], float]:
    """By variant and metric, for a result with one row."""
    return {(each.variant, each.metric): statistics.median(each.values) for each in series}


def number(value: float) -> str:
    return f"{value:.0f}" if abs(value) >= 100 else f"{value:#.3g}".removesuffix(".")


def interval(estimate: stats.Estimate) -> str:
    if not estimate.interval:
        return "too few runs"
    return " to ".join(dict.fromkeys(map(number, estimate.interval)))


SERIES_HEADINGS = ("Row", "Figure", "Variant", "Median", "95% interval", "n")
COMPARISON_HEADINGS = ("Row", "Figure", "Variants", "Ratio", "Interval", "n", "Verdict")


def series_row(series: Series) -> tuple[str, ...]:
    found, metric = stats.median_of(series.values), series.metric
    figures = f"{number(found.median)} {metric.unit}", interval(found), str(found.n)
    return series.row, metric.name, series.variant, *figures


def comparison_row(compared: Comparison) -> tuple[str, ...]:
    old, new, ratio = compared.old, compared.new, compared.ratio
    variants = "/".join(dict.fromkeys((new.variant, old.variant)))
    figures = number(ratio.median), interval(ratio), str(ratio.n)
    return new.row, new.metric.name, variants, *figures, compared.verdict


def by_row(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> list[RenderableType]:
    """A table for each value of the first column, which would not fit beside the others."""
    groups: dict[str, list[Sequence[str]]] = {}
    for name, *rest in rows:
        groups.setdefault(name, []).append(rest)
    return [part for name, lines in groups.items() for part in (name, table(headings[1:], lines))]


def table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> Table:
    made = Table(box=box.SIMPLE_HEAD, pad_edge=False, padding=(0, 1, 0, 0))
    for place, heading in enumerate(headings):
        # Rich would cut a figure short in a narrow terminal; fold it instead.
        made.add_column(heading, justify="right" if place else "left", overflow="fold")
    for row in rows:
        made.add_row(*row)
    return made


def histograms(latencies: Mapping[str, Latency]) -> Table:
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
