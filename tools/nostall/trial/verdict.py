# SPDX-License-Identifier: GPL-2.0-only
"""What a trial's runs show, and the words for it."""

from __future__ import annotations

import math
import statistics
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from nostall.measurement import stats
from nostall.trial.records import EFFECTS, VARIANTS, Figure, Run
from nostall.units import show_number

# An interval that lies this close to 1 is worth telling as "no difference larger than".
ALIKE = 0.05


class Answer(NamedTuple):
    verdict: stats.Verdict
    ratio: stats.Estimate
    # Medians.
    without: float
    with_change: float


def sides(runs: Sequence[Run], value: Callable[[Run], float]) -> list[list[float]]:
    """Without the change and with it, each in the order of the pairs."""
    return [[value(run) for run in runs if run["variant"] == name] for name in VARIANTS]


def judge(old: Sequence[float], new: Sequence[float], higher_is_better: bool) -> Answer:
    ratio = stats.paired_ratio(old, new)
    verdict = stats.verdict(ratio, stats.PAIRED_MARGIN, higher_is_better, alike=ALIKE)
    return Answer(verdict, ratio, statistics.median(old), statistics.median(new))


def answer(runs: Sequence[Run], figure: Figure) -> Answer:
    old, new = sides(runs, lambda run: run["figure"])
    return judge(old, new, figure.higher_is_better)


def _shift(ratio: float) -> str:
    if ratio >= 2:
        return f"{show_number(ratio)} times as high" if math.isfinite(ratio) else "up from 0"
    return f"{abs(ratio - 1):.0%} {'higher' if ratio > 1 else 'lower'}"


def sentences(found: Answer, figure: Figure) -> list[str]:
    if not found.ratio.interval:
        return ["Too few pairs to tell."]
    low, high = found.ratio.interval
    subject = f"with the change, the {figure.name}"
    if found.verdict == "same":
        largest = max(math.ceil(round(1000 * max(high - 1, 1 - low), 6)), 1) / 10
        first = f"No difference larger than {largest:g}% in the {figure.name}."
    elif found.verdict == "inconclusive":
        first = (
            f"Too noisy to tell: {subject} may be anything from {_shift(low)} to {_shift(high)}. "
            "More rounds, a longer command or a quieter host would narrow that."
        )
    else:
        first = f"{found.verdict.capitalize()}: {subject} was {_shift(found.ratio.median)}."
    return [
        first,
        f"The ratio, with over without, is {show_number(found.ratio.median)}: between "
        f"{show_number(low)} and {show_number(high)} with 95% confidence, from "
        f"{found.ratio.n} pairs.",
    ]


HEADINGS = ("", "Without", "With", "")


def rows(runs: Sequence[Run], figure: Figure) -> Iterator[tuple[str, str, str, str]]:
    """The figure's medians, then what else moved. Those are means, so that rare drops show."""

    def shown(value: float, unit: str) -> str:
        return f"{show_number(value) if value else 0} {unit}".rstrip()

    found = answer(runs, figure)
    yield figure.name, shown(found.without, figure.unit), shown(found.with_change, figure.unit), ""
    for name, (words, unit, scale) in EFFECTS.items():
        if all(name in run["effects"] for run in runs):
            old, new = sides(runs, lambda run: run["effects"][name])  # noqa: B023 (used at once)
            moved = {"better": "more", "worse": "less"}.get(judge(old, new, True).verdict, "")
            before, after = (shown(statistics.fmean(side) * scale, unit) for side in (old, new))
            yield words, before, after, moved
