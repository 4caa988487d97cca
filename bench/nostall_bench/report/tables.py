# SPDX-License-Identifier: GPL-2.0-only
"""Pieces that every harness's report uses."""

import statistics
from collections.abc import Iterable, Mapping, Sequence

from rich import box
from rich.console import RenderableType
from rich.table import Table

from nostall.measurement import stats
from nostall.text import counted
from nostall.units import show_ns, show_number
from nostall_bench.records import AnyResult, Latency
from nostall_bench.report.comparison import Comparison
from nostall_bench.series import Metric, Series
from nostall_bench.words import Term

# A cell of up to this many characters is a figure, and stays on one line.
LONGEST_FIGURE = 20
SHORT_HEADING = 9


REAL_CPU = "real CPU's clock"


def clock(result: AnyResult) -> str:
    environment = result["environment"]
    if environment["clock"] == "instructions":
        return "instruction clock"
    if environment["clock"] == "real-cpu":
        return REAL_CPU
    return "emulated wall clock" if environment["accelerator"] == "tcg" else "wall clock"


def clock_terms(result: AnyResult) -> list[Term]:
    meanings = {
        "instruction clock": "QEMU counts each instruction as 1 ns. That repeats closely, but "
        "knows nothing of caches or of a second CPU, so a real machine's times will differ.",
        "emulated wall clock": "Real time, but on a CPU that QEMU emulates, which is far slower "
        "and noisier than a real one.",
        REAL_CPU: "The kernel ran as a program, User-Mode Linux, on the machine's own CPU and "
        "memory. It timed itself, from one chance to switch tasks to the next.",
    }
    return [Term(name, meaning) for name, meaning in meanings.items() if name == clock(result)]


def is_emulated(result: AnyResult) -> bool:
    return clock(result) not in ("wall clock", REAL_CPU)


def describe_machine(result: AnyResult) -> str:
    environment = result["environment"]
    cpus = counted(environment["cpus"], "CPU")
    guest = " in QEMU" if environment["accelerator"] else ""
    if clock(result) == REAL_CPU:
        guest = f" as a program, on {environment['cpu']}"
    label = f"{environment['label']}: " if environment.get("label") else ""
    return f"{label}Linux {environment['kernel']}{guest}, {cpus}, {clock(result)}"


def medians(series: Iterable[Series]) -> dict[tuple[str, Metric], float]:
    """By variant and metric, for a result with one row."""
    return {(each.variant, each.metric): statistics.median(each.values) for each in series}


def interval(estimate: stats.Estimate, unit: str) -> str:
    if not estimate.interval:
        return "too few runs"
    return " to ".join(dict.fromkeys(map(show_number, estimate.interval))) + unit


def of_series(series: Iterable[Series]) -> list[RenderableType]:
    rows = []
    for each in series:
        found, unit = stats.median_of(each.values), f" {each.metric.unit}"
        figures = show_number(found.median) + unit, interval(found, unit), str(found.n)
        rows.append((each.title, each.variant, *figures))
    return by_row(("With", "Median", "95% interval", "Runs"), rows)


def of_comparisons(compared: Iterable[Comparison]) -> list[RenderableType]:
    rows = []
    for each in compared:
        variants = " against ".join(dict.fromkeys((each.new.variant, each.old.variant)))
        ratio = f"{show_number(each.ratio.median)}x", interval(each.ratio, "x"), str(each.ratio.n)
        rows.append((each.new.title, variants, *ratio, each.verdict))
    return by_row(("Compared", "Ratio", "Interval", "Runs", "Verdict"), rows)


def by_row(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> list[RenderableType]:
    """A table for each value of the first cell, which would not fit beside the headed ones."""
    groups: dict[str, list[Sequence[str]]] = {}
    for name, *rest in rows:
        groups.setdefault(name, []).append(rest)
    return [part for name, lines in groups.items() for part in (name, table(headings, lines))]


def table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> Table:
    """The first column takes the room that the others leave, and their headings wrap."""
    lines = list(rows)
    made = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 1, 0, 0))
    # Rich would cut a figure short in a narrow terminal; fold it instead.
    made.add_column(headings[0], overflow="fold")
    for place, heading in enumerate(headings[1:], 1):
        words = heading.split() if len(heading) > SHORT_HEADING else [heading]
        texts = [*words, *(line[place] for line in lines if place < len(line))]
        width = min(max(map(len, texts), default=1), LONGEST_FIGURE)
        made.add_column(heading, justify="right", overflow="fold", max_width=width)
    for line in lines:
        made.add_row(*line)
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
                f"{show_ns(low)} to {show_ns(high + 1)}",
                *(str(column.get((low, high), "")) for column in counts),
            )
            for low, high in sorted(set().union(*counts))
        ],
    )
