# SPDX-License-Identifier: GPL-2.0-only
"""Printing results. Everything shown comes from the saved files."""

import re
from collections.abc import Sequence

from rich.console import Console, RenderableType
from rich.table import Table

from nostall.errors import NostallError
from nostall.text import printable
from nostall_bench import harness
from nostall_bench.report import comparison, tables, views
from nostall_bench.report.comparison import Comparison
from nostall_bench.report.views import View
from nostall_bench.series import Series

MOST_ROWS = 30


def as_text(parts: Sequence[RenderableType], width: int | None = None) -> str:
    # A file's text is never markup.
    console = Console(width=width, color_system=None, markup=False, emoji=False, highlight=False)
    with console.capture() as captured:
        for part in parts:
            console.print(part, *[""] * isinstance(part, Table), sep="\n")
    return re.sub(r"\n{3,}", "\n\n", re.sub(r"(?m) +$", "", captured.get()))


def _comparisons(
    compared: Sequence[Comparison], instructions: bool, everything: bool
) -> list[RenderableType]:
    if not compared:
        return []
    grounds = comparison.grounds(compared, instructions)
    listed = [each for each in compared if everything or each.ratio.interval]
    if len(listed) > MOST_ROWS and not everything:
        listed = [each for each in listed if each.verdict == "worse"]
    if len(listed) < len(compared):
        grounds.append("`nostall report --all` lists every one.")
    return [
        "",
        " ".join([f"Comparisons: {comparison.tally(compared)}.", *grounds]),
        "",
        *tables.of_comparisons(listed),
    ]


def show(view: View, everything: bool = False) -> None:
    """The verdict comes last, where it stays on the screen."""
    parts: list[RenderableType] = [view.title, tables.describe_machine(view.result), ""]
    parts += [view.words.about, "", *(f"{words}: {meaning}" for words, meaning in view.terms)]
    parts += ["", *view.tables]
    listed = view.reworded(each for each in view.series if everything or len(each.values) > 1)
    if listed and (everything or len(listed) <= MOST_ROWS):
        parts += ["", *tables.of_series(listed)]
    compared = view.reworded_comparisons(view.comparisons)
    parts += _comparisons(compared, comparison.counts_instructions(view.result), everything)
    text = as_text([*parts, "", *view.verdict])
    print(f"\n{text}Raw samples: {printable(str(view.path))}")


def _lacking(side: str, series: Sequence[Series]) -> list[str]:
    variants: dict[str, list[str]] = {}
    for each in series:
        variants.setdefault(each.title, []).append(each.variant)
    lines = [f"  {figure} with {', '.join(names)}" for figure, names in variants.items()]
    return [f"Not compared, as the {side} result lacks them:", *lines] if lines else []


def compare(old: View, new: View) -> list[Comparison]:
    """Print how each figure that both have has changed, and name the others."""
    instructions = all(comparison.counts_instructions(each.result) for each in (old, new))
    compared = comparison.between(old.series, new.series, instructions)
    if old.result["harness"] != new.result["harness"] or not compared:
        raise NostallError(
            printable(f"{old.path} and {new.path}") + " have no figure in common: "
            "give two results of one `nostall bench` command"
        )
    before, after = old.result["settings"], new.result["settings"]
    amounts = harness.every()[new.result["harness"]].settings.amounts
    changed = [key for key in before if key not in amounts and before[key] != after.get(key)]
    parts: list[RenderableType] = [
        f"Old: {tables.describe_machine(old.result)}",
        f"New: {tables.describe_machine(new.result)}",
        "Each ratio is the new figure over the old.",
        *_comparisons(new.reworded_comparisons(compared), instructions, everything=True),
        *_lacking("old", new.reworded(comparison.unmatched(new.series, old.series))),
        *_lacking("new", old.reworded(comparison.unmatched(old.series, new.series))),
        *views.mismatches([old, new]),
        *(f"Warning: the setting {k} was {before[k]}, and is {after.get(k)}." for k in changed),
    ]
    if not instructions:
        parts.append("These runs did not take turns, so a drift of the machine can mislead.")
    print(as_text(parts), end="")
    return compared
