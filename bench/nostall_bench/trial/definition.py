# SPDX-License-Identifier: GPL-2.0-only
"""A trial's result in a report. `nostall try` does the measuring, and has the words."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import ClassVar, TypedDict

from rich.console import RenderableType

from nostall.text import printable
from nostall.trial import verdict
from nostall.trial.records import VARIANTS, Figure, Run
from nostall.trial.result import HARNESS
from nostall_bench import schema
from nostall_bench.harness import Harness, Plot, Settings, Summary
from nostall_bench.records import Result
from nostall_bench.report import plots, tables
from nostall_bench.series import Metric, Series
from nostall_bench.words import Term, Words

WORDS = Words(
    "The operator's own command ran with a change and without it, in pairs of random order.",
    {name: Term(f"{name} the change") for name in VARIANTS},
)
COLOURS = {"without": plots.GREY, "with": plots.BLUE}


@dataclass(frozen=True)
class TrialSettings(Settings):
    harness: ClassVar[str] = HARNESS
    amounts: ClassVar[Collection[str]] = ("rounds",)

    change: Sequence[str]
    program: str
    figure: str
    higher_is_better: bool
    rounds: schema.Count


class _OwnFields(TypedDict):
    """The verdict and the ratio are for other programs. A report works them out again."""

    notes: list[str]
    ratio: float | None
    interval: list[float | None]


def check(result: Result[Run]) -> None:
    schema.read(_OwnFields, result)


def _paired(result: Result[Run]) -> list[Run]:
    runs = {(run["pair"], run["variant"]): run for run in result["runs"]}
    whole = sorted({pair for pair, _ in runs if all((pair, name) in runs for name in VARIANTS)})
    return [runs[pair, name] for pair in whole for name in VARIANTS]


def _figure(result: Result[Run]) -> Figure:
    settings = TrialSettings.of(result)
    return Figure(settings.figure, settings.higher_is_better)


def sentences(result: Result[Run]) -> list[str]:
    figure, runs = _figure(result), _paired(result)
    return [
        *(verdict.sentences(verdict.answer(runs, figure), figure) if runs else ()),
        *(printable(f"The change: {line}") for line in TrialSettings.of(result).change),
        *map(printable, schema.read(_OwnFields, result)["notes"]),
    ]


def series(result: Result[Run]) -> list[Series]:
    figure, program = _figure(result), TrialSettings.of(result).program
    metric = Metric(figure.name, figure.unit, figure.higher_is_better)
    sides = zip(VARIANTS, verdict.sides(_paired(result), lambda run: run["figure"]), strict=True)
    return [Series(program, name, metric, values) for name, values in sides if values]


def what_moved(result: Result[Run]) -> list[RenderableType]:
    runs = _paired(result)
    return [tables.table(verdict.HEADINGS, verdict.rows(runs, _figure(result)))] if runs else []


def draw(result: Result[Run]) -> Iterator[Plot]:
    if not (sides := series(result)):
        return
    figure = _figure(result)
    drawn, axes = plots.new_axes("Pair", "Seconds" if figure.unit else "The figure")
    for each in sides:
        pairs, label = range(1, len(each.values) + 1), WORDS.variant(each.variant)
        axes.plot(pairs, each.values, "o-", color=COLOURS[each.variant], label=label)
    axes.set_ylim(bottom=0)
    axes.locator_params(axis="x", integer=True)
    yield plots.finished(f"The {figure.name} of each run, in the order of the pairs.", drawn, axes)


SUMMARY = Summary(
    "A change on your own load", sentences, series, tables=what_moved, plots=draw, words=WORDS
)
HARNESSES = (Harness(TrialSettings, Run, None, SUMMARY, check=check),)
