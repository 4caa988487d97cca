# SPDX-License-Identifier: GPL-2.0-only
"""All that can be said of a saved result, before it is printed or drawn."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from rich.console import RenderableType

from nostall_bench import harness, result
from nostall_bench.records import AnyResult
from nostall_bench.report import comparison
from nostall_bench.report.comparison import Comparison
from nostall_bench.series import Series

# Figures from results that differ in these say little about the change that was tested.
MACHINE_FACTS = ("host", "cpu", "cpus", "memory_bytes", "kernel", "flavour", "clock", "accelerator")


# Ten times what any command runs. Comparing two results takes each run against each.
MOST_RUNS = 1000


@dataclass(frozen=True)
class View:
    path: Path
    result: AnyResult
    title: str
    verdict: list[str]
    series: list[Series]
    comparisons: list[Comparison]
    tables: list[RenderableType]


def load(path: Path) -> View:
    return of(result.load(path), path)


def of(saved: AnyResult, path: Path) -> View:
    summary = harness.every()[saved["harness"]].summary
    series = summary.series(saved)
    if any(len(each.values) > MOST_RUNS for each in series):
        raise result.refusal(path, f"has over {MOST_RUNS} runs of one figure")
    not_run = [f"Not run: {name}: {reason}" for name, reason in saved["skipped"].items()]
    return View(
        path,
        saved,
        summary.title,
        summary.verdict(saved) + not_run,
        series,
        comparison.within(saved, series, summary.pairs),
        summary.tables(saved),
    )


def _roughly(view: View, fact: str) -> object:
    """What a kernel reserves of the memory varies a little between boots."""
    machine = view.result["environment"]
    return round(machine["memory_bytes"] / 2**28) if fact == "memory_bytes" else machine.get(fact)


def mismatches(views: Sequence[View]) -> list[str]:
    """Among results of one harness, whose figures a reader would compare."""
    warnings = []
    for title, fact in itertools.product(dict.fromkeys(v.title for v in views), MACHINE_FACTS):
        alike = [view for view in views if view.title == title]
        if len({_roughly(view, fact) for view in alike}) > 1:
            values = dict.fromkeys(str(view.result["environment"].get(fact)) for view in alike)
            warnings.append(f"Warning: the results differ in {fact}: {' and '.join(values)}.")
    return list(dict.fromkeys(warnings))
