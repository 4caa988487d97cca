# SPDX-License-Identifier: GPL-2.0-only
"""The tables and verdicts of a dm-crypt result."""

import itertools
from collections import Counter
from collections.abc import Iterator

from rich.console import RenderableType

from nostall_bench.crypt import figures
from nostall_bench.crypt.figures import Figures, Grid
from nostall_bench.crypt.runs import Run
from nostall_bench.crypt.settings import BULK_KIB, OURS, Cell, CryptSettings
from nostall_bench.records import Result
from nostall_bench.report import comparison, tables
from nostall_bench.report.comparison import Comparison

HEADINGS = ("Variant", "MB/s", "Gain", "Mean", "p50", "p99", "p99.9", "CPU")
PROFILE_ROWS = 20


def _microseconds(nanoseconds: float | None) -> str:
    if nanoseconds is None:
        return "-"
    return f"{nanoseconds / 1000:.{1 if nanoseconds < 1e6 else 0}f}"


def _cell_table(result: Result[Run], cell: Cell, row: dict[str, Figures]) -> RenderableType:
    def speed(rate: float) -> tuple[str, str]:
        gain = f"{rate / row['default'].bytes_per_second:.2f}x" if "default" in row else "-"
        return f"{rate / 1e6:.1f}", gain

    lines = []
    for variant, each in row.items():
        times = each.mean_ns, *map(each.percentile_ns, (50, 99, 99.9)), each.cpu_ns
        lines.append((variant, *speed(each.bytes_per_second), *map(_microseconds, times)))
    if "plain" in row and (limit := figures.ceiling(result, cell, row["plain"].bytes_per_second)):
        lines.append(("(ceiling)", *speed(limit)))
    return tables.table(HEADINGS, lines)


def _paths(cells: Grid, variant: str) -> Iterator[str]:
    counters = {cell: row[variant].counters for cell, row in cells.items() if variant in row}
    if counters:
        total = sum(counters.values(), Counter[str]())
        yield f"{variant} counted " + (" ".join(f"{k}={n}" for k, n in total.items()) or "nothing")
    for cell, counted in counters.items():
        if figures.missed_its_path(cell, variant, counted):
            yield f"{variant} did not measure its own path on the {cell.name}."


def _probes(result: Result[Run]) -> Iterator[RenderableType]:
    if traced := figures.records(result, "traced"):
        yield f"Requests by time in dm-crypt, in separate runs: {figures.cell_of(traced[0]).name}"
        yield tables.histograms({run["variant"]: run["latency"] for run in traced})
    for run in figures.records(result, "profiled"):
        samples = Counter[str](run["profile"])
        top = samples.most_common(PROFILE_ROWS)
        top.append(("(others)", samples.total() - sum(count for _, count in top)))
        yield f"Profile of {run['variant']}, in a separate run: {figures.cell_of(run).name}"
        shares = [(name, f"{count / max(samples.total(), 1):.1%}") for name, count in top]
        yield tables.table(("Function", "Samples"), shares)


def render(result: Result[Run]) -> list[RenderableType]:
    settings, cells = CryptSettings.of(result), figures.grid(result)
    parts: list[RenderableType] = [
        f"Medians of {settings.rounds} x {settings.milliseconds} ms, taken in turn. Gain is "
        "over the default. Times are microseconds a request; CPU is the whole machine's. "
        "no-workqueue is upstream's two flags, and needs no patch.",
        "",
    ]
    for cell, row in cells.items():
        parts += [cell.name, _cell_table(result, cell, row)]
    parts += _probes(result)
    parts += itertools.chain.from_iterable(_paths(cells, variant) for variant in OURS)
    return parts + list(figures.latency_check(result))


def _outcome(compared: list[Comparison]) -> str:
    ratios = sorted(compared, key=lambda each: each.ratio.median)
    low, high = ratios[0], ratios[-1]
    if len(compared) == 1:
        return f"{low.ratio.median:.2f}x ({low.verdict})"
    return (
        f"{low.ratio.median:.2f}x to {high.ratio.median:.2f}x in {len(compared)} cells "
        f"({comparison.tally(compared)}), lowest on the {low.new.row}"
    )


def verdict(result: Result[Run]) -> list[str]:
    bulk = {cell.name for cell in figures.grid(result) if cell.block_kib >= BULK_KIB}
    rivals = (("no-workqueue", False), ("default", False), ("default", True))
    series, lines = figures.series(result), []
    for ours, (rival, large) in itertools.product(OURS, rivals):
        compared = comparison.within(result, series, [(rival, ours)])
        if compared := [each for each in compared if (each.new.row in bulk) == large]:
            lines.append(
                f"{ours} against {rival}, {'from' if large else 'below'} {BULK_KIB} KiB, on the "
                f"{tables.clock(result)}: {_outcome(compared)}."
            )
    return lines
