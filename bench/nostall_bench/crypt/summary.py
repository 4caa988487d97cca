# SPDX-License-Identifier: GPL-2.0-only
"""The tables and verdicts of a dm-crypt result."""

import itertools
from collections import Counter
from collections.abc import Iterator

from rich.console import RenderableType

from nostall_bench import tables
from nostall_bench.crypt import figures
from nostall_bench.crypt.figures import Comparison, Figures, Grid
from nostall_bench.crypt.settings import BULK_KIB, OURS, Cell
from nostall_bench.result import Result

DISKS = {"ram": "RAM disk", "hardirq": "hard-interrupt disk", "device": "device"}
HEADINGS = ("Variant", "MB/s", "Gain", "Mean", "p50", "p99", "p99.9", "CPU")
SIGNIFICANCE = 0.01
PROFILE_ROWS = 20


def _name(cell: Cell) -> str:
    return (
        f"{DISKS[cell.disk]}, {cell.sector_bytes}-byte sectors, {cell.pattern} {cell.block_kib} "
        f"KiB, depth {cell.depth}, {cell.jobs} job{'' if cell.jobs == 1 else 's'}"
    )


def _microseconds(nanoseconds: float | None) -> str:
    if nanoseconds is None:
        return "-"
    return f"{nanoseconds / 1000:.{1 if nanoseconds < 1e6 else 0}f}"


def _cell_table(result: Result, cell: Cell, row: dict[str, Figures]) -> RenderableType:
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
            yield f"{variant} did not measure its own path on the {_name(cell)}."


def _verdict(result: Result, title: str, compared: list[Comparison]) -> Iterator[str]:
    if not compared:
        return
    worst = min(compared, key=lambda each: each.ratio)
    if len(compared) == 1:
        spread = f" (rounds: {min(worst.ratios):.2f} to {max(worst.ratios):.2f})"
        yield f"{title}: {worst.ratio:.2f}x{spread if len(worst.ratios) > 1 else ''}."
    else:
        best = max(each.ratio for each in compared)
        yield (
            f"{title}: {worst.ratio:.2f}x to {best:.2f}x in {len(compared)} cells. "
            f"The lowest is on the {_name(worst.cell)}."
        )
    if result["environment"]["clock"] == "instructions" or len(compared) == 1:
        return
    if 0.5 ** len(worst.ratios) > SIGNIFICANCE:
        yield "  Telling a loss from noise takes at least 7 rounds."
        return
    behind = [each for each in compared if each.chance <= SIGNIFICANCE]
    yield f"  {len(behind)} of those are behind by a sign test at {SIGNIFICANCE:.0%} each."
    yield from (f"  {each.ratio:.2f}x on the {_name(each.cell)}" for each in behind)


def _probes(result: Result) -> Iterator[RenderableType]:
    if traced := figures.records(result, "traced"):
        yield f"Requests by time in dm-crypt, in separate runs: {_name(figures.cell_of(traced[0]))}"
        yield tables.histograms({run["variant"]: run["latency"] for run in traced})
    for run in figures.records(result, "profiled"):
        samples = Counter[str](run["profile"])
        top = samples.most_common(PROFILE_ROWS)
        top.append(("(others)", samples.total() - sum(count for _, count in top)))
        yield f"Profile of {run['variant']}, in a separate run: {_name(figures.cell_of(run))}"
        shares = [(name, f"{count / samples.total():.1%}") for name, count in top]
        yield tables.table(("Function", "Samples"), shares)


def render(result: Result) -> list[RenderableType]:
    settings, cells = result["settings"], figures.grid(result)
    parts: list[RenderableType] = [
        f"dm-crypt with AES-256-XTS. {tables.describe_machine(result)}",
        f"Medians of {settings['rounds']} x {settings['milliseconds']} ms, taken in turn. Gain is "
        "over the default. Times are microseconds a request; CPU is the whole machine's. "
        "no-workqueue is upstream's two flags, and needs no patch.",
        "",
    ]
    for cell, row in cells.items():
        parts += [_name(cell), _cell_table(result, cell, row)]
    parts += _probes(result)
    parts += itertools.chain.from_iterable(_paths(cells, variant) for variant in OURS)
    parts.append(f"Before and after, as throughput on the {tables.clock(result)}:")
    rivals = (("default", False), ("no-workqueue", False), ("default", True))
    for ours, (rival, bulk) in itertools.product(OURS, rivals):
        title = f"{ours} against {rival}, {'from' if bulk else 'below'} {BULK_KIB} KiB"
        parts += _verdict(result, title, figures.compare(cells, ours, rival, bulk))
    return parts
