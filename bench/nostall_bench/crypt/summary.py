# SPDX-License-Identifier: GPL-2.0-only
"""The tables and verdicts of a dm-crypt result."""

import itertools
from collections import Counter
from collections.abc import Iterator

from rich.console import RenderableType

from nostall.units import show_ns, show_number
from nostall_bench.crypt import figures
from nostall_bench.crypt.figures import Figures, Grid
from nostall_bench.crypt.runs import Run
from nostall_bench.crypt.settings import BULK_KIB, OURS, Cell, CryptSettings
from nostall_bench.crypt.words import PATHS, WORDS, cases, describe
from nostall_bench.records import Result
from nostall_bench.report import comparison, tables
from nostall_bench.report.comparison import Comparison

HEADINGS = ("With", "Throughput", "Gain", "Mean", "p50", "p99", "p99.9", "CPU")
PROFILE_ROWS = 20


def _cell_table(result: Result[Run], cell: Cell, row: dict[str, Figures]) -> RenderableType:
    def speed(rate: float) -> tuple[str, str]:
        gain = f"{rate / row['default'].bytes_per_second:.2f}x" if "default" in row else "-"
        return f"{show_number(rate / 1e6)} MB/s", gain

    lines = []
    for variant, each in WORDS.keyed(row).items():
        times = each.mean_ns, *map(each.percentile_ns, (50, 99, 99.9)), each.cpu_ns
        lines.append((variant, *speed(each.bytes_per_second), *map(show_ns, times)))
    if "plain" in row and (limit := figures.ceiling(result, cell, row["plain"].bytes_per_second)):
        lines.append(("(ceiling)", *speed(limit)))
    return tables.table(HEADINGS, lines)


def _paths(cells: Grid, variant: str) -> Iterator[str]:
    counters = {cell: row[variant].counters for cell, row in cells.items() if variant in row}
    name = WORDS.variant(variant)
    if counters:
        total = sum(counters.values(), Counter[str]())
        counts = ", ".join(f"{count} {PATHS.get(path, path)}" for path, count in total.items())
        yield f"{name} counted {counts or 'nothing'}."
    for cell, counted in counters.items():
        if figures.missed_its_path(cell, variant, counted):
            yield f"{name} did not measure its own path, in: {describe(cell)}."


def _probes(result: Result[Run]) -> Iterator[RenderableType]:
    if traced := figures.records(result, "traced"):
        case = describe(figures.cell_of(traced[0]))
        yield f"Requests, by their time in dm-crypt, in extra runs that bpftrace timed: {case}"
        yield tables.histograms(WORDS.keyed({run["variant"]: run["latency"] for run in traced}))
    for run in figures.records(result, "profiled"):
        samples = Counter[str](run["profile"])
        top = samples.most_common(PROFILE_ROWS)
        top.append(("(others)", samples.total() - sum(count for _, count in top)))
        variant, case = WORDS.variant(run["variant"]), describe(figures.cell_of(run))
        yield f"Where the CPU's time goes with {variant}, in a separate run: {case}"
        shares = [(name, f"{count / max(samples.total(), 1):.1%}") for name, count in top]
        yield tables.table(("Function", "Share"), shares)


def render(result: Result[Run]) -> list[RenderableType]:
    settings, cells = CryptSettings.of(result), figures.grid(result)
    runs = f"the median of {settings.rounds} runs" if settings.rounds > 1 else "from one run"
    parts: list[RenderableType] = [
        f"Each figure is {runs} of {settings.milliseconds} ms, taken in turn. Gain is the "
        "throughput over the default's. Times are for one request.",
        "",
    ]
    for cell, row in cells.items():
        parts += [describe(cell), _cell_table(result, cell, row)]
    parts += _probes(result)
    parts += itertools.chain.from_iterable(_paths(cells, variant) for variant in OURS)
    return parts + list(figures.latency_check(result))


def _outcome(compared: list[Comparison], rival: str, result: Result[Run]) -> str:
    ratios = sorted(compared, key=lambda each: each.ratio.median)
    low, high = ratios[0], ratios[-1]
    span = " to ".join(dict.fromkeys(f"{each.ratio.median:.2f}" for each in (low, high)))
    gain = f"{span} times as fast as with {WORDS.variant(rival)}"
    if len(compared) == 1:
        return f"{gain} ({low.verdict}; {tables.clock(result)})"
    tally = f"{len(compared)} cases: {comparison.tally(compared)}"
    return f"{gain} ({tally}; {tables.clock(result)})"


def verdict(result: Result[Run]) -> list[str]:
    kib = {cell.name: cell.block_kib for cell in figures.grid(result)}
    rivals = (("no-workqueue", False), ("default", False), ("default", True))
    series, lines, every = figures.series(result), [], []
    for ours, (rival, large) in itertools.product(OURS, rivals):
        compared = comparison.within(result, series, [(rival, ours)])
        if compared := [each for each in compared if (kib[each.new.row] >= BULK_KIB) == large]:
            *smaller, largest = map(str, sorted({kib[each.new.row] for each in compared}))
            sizes = f"{', '.join(smaller)} and {largest}" if smaller else largest
            outcome = _outcome(compared, rival, result)
            lines.append(f"With {WORDS.variant(ours)}, requests of {sizes} KiB are {outcome}.")
            every += compared
    if len({each.new.row for each in every}) > 1:
        least = min(every, key=lambda each: each.ratio.median)
        lines.append(f"The lowest of these ratios is in: {cases(result)[least.new.row]}.")
    return lines
