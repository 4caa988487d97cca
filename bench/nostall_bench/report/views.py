# SPDX-License-Identifier: GPL-2.0-only
"""All that can be said of a saved result, before it is printed or drawn."""

import contextlib
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from rich.console import RenderableType
from rich.errors import NotRenderableError

from nostall.errors import NostallError
from nostall_bench import harness, result
from nostall_bench.records import Result
from nostall_bench.report import comparison
from nostall_bench.report.comparison import Comparison
from nostall_bench.series import Series

# Figures from results that differ in these say little about the change that was tested.
MACHINE_FACTS = ("host", "cpu", "cpus", "memory_bytes", "kernel", "flavour", "clock", "accelerator")


@dataclass(frozen=True)
class View:
    path: Path
    result: Result
    title: str
    verdict: list[str]
    series: list[Series]
    comparisons: list[Comparison]
    tables: list[RenderableType]


@contextlib.contextmanager
def blaming(*paths: Path) -> Iterator[None]:
    """Whatever goes wrong with a file's figures means that it is not as we wrote it."""
    try:
        yield
    except (
        ArithmeticError,
        AttributeError,
        LookupError,
        NotRenderableError,
        TypeError,
        ValueError,
    ) as error:
        raise NostallError(
            f"{' or '.join(map(str, paths))} is damaged or from another harness ({error!r}): "
            "give a file as `nostall bench` wrote it"
        ) from None


def load(path: Path) -> View:
    saved = result.load(path)
    with blaming(path):
        kind = harness.every()[saved["harness"]].summary
        series = kind.series(saved)
        not_run = [f"Not run: {name}: {reason}" for name, reason in saved["skipped"].items()]
        return View(
            path,
            saved,
            kind.title,
            kind.verdict(saved) + not_run,
            series,
            comparison.within(saved, series, kind.pairs),
            kind.tables(saved),
        )


def mismatches(views: Sequence[View]) -> list[str]:
    """Among results of one harness, whose figures a reader would compare."""
    warnings = []
    for title, fact in itertools.product(dict.fromkeys(v.title for v in views), MACHINE_FACTS):
        values = [view.result["environment"].get(fact) for view in views if view.title == title]
        # What a kernel reserves varies a little between boots.
        rough = {round(v / 2**28) if fact == "memory_bytes" and v else v for v in values}
        if len(rough) > 1:
            shown = " and ".join(dict.fromkeys(map(str, values)))
            warnings.append(f"Warning: the results differ in {fact}: {shown}.")
    return list(dict.fromkeys(warnings))
