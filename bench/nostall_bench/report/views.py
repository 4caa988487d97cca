# SPDX-License-Identifier: GPL-2.0-only
"""All that can be said of a saved result, before it is printed or drawn."""

import itertools
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from rich.console import RenderableType

from nostall_bench import harness, result
from nostall_bench.records import AnyResult
from nostall_bench.report import comparison, tables
from nostall_bench.report.comparison import Comparison
from nostall_bench.series import Series
from nostall_bench.words import Term, Words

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
    words: Words
    cases: Mapping[str, str]
    terms: list[Term]

    def reworded(self, series: Iterable[Series]) -> list[Series]:
        return [self.words.of(each, self.cases) for each in series]

    def reworded_comparisons(self, compared: Iterable[Comparison]) -> list[Comparison]:
        return [
            replace(each, old=old, new=new)
            for each in compared
            for old, new in [self.reworded((each.old, each.new))]
        ]


def load(path: Path) -> View:
    return of(result.load(path), path)


def of(saved: AnyResult, path: Path) -> View:
    summary = harness.every()[saved["harness"]].summary
    series = summary.series(saved)
    if any(len(each.values) > MOST_RUNS for each in series):
        raise result.refusal(path, f"has over {MOST_RUNS} runs of one figure")
    skipped = summary.words.keyed(saved["skipped"])
    not_run = [f"Not run: {name}: {reason}" for name, reason in skipped.items()]
    return View(
        path,
        saved,
        summary.title,
        summary.verdict(saved) + not_run,
        series,
        comparison.within(saved, series, summary.pairs),
        summary.tables(saved),
        summary.words,
        summary.cases(saved),
        [*summary.words.needed_for(series), *summary.case_terms(saved), *tables.clock_terms(saved)],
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
