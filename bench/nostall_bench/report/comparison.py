# SPDX-License-Identifier: GPL-2.0-only
"""Whether two figures really differ."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from nostall.measurement import stats
from nostall_bench.records import AnyResult
from nostall_bench.series import Series

# A difference counts only if its whole interval lies beyond the margin. Runs in separate files
# did not take turns, so the machine's drift is part of their difference.
INSTRUCTION_MARGIN, SEPARATE_WALL_MARGIN = 0.01, 0.05
VERDICTS = ("better", "worse", "no difference", "inconclusive")


@dataclass(frozen=True)
class Comparison:
    old: Series
    new: Series
    ratio: stats.Estimate
    margin: float

    @property
    def verdict(self) -> str:
        more_is_better = self.new.metric.more_is_better
        found = stats.verdict(self.ratio, self.margin, more_is_better, alike=self.margin)
        return "no difference" if found == "same" else found


def counts_instructions(result: AnyResult) -> bool:
    return result["environment"]["clock"] == "instructions"


def compare(old: Series, new: Series, *, instructions: bool, took_turns: bool) -> Comparison:
    if instructions and new.metric.repeatable:
        ratio = stats.ratio_range(old.values, new.values)
    elif took_turns:
        ratio = stats.paired_ratio(old.values, new.values)
    else:
        ratio = stats.unpaired_ratio(old.values, new.values)
    wall_margin = stats.PAIRED_MARGIN if took_turns else SEPARATE_WALL_MARGIN
    margin = INSTRUCTION_MARGIN if instructions else wall_margin
    return Comparison(old, new, ratio, max(margin, new.metric.margin))


def within(
    result: AnyResult, series: Sequence[Series], pairs: Iterable[tuple[str, str]]
) -> list[Comparison]:
    """Each pair of variants, as (baseline, candidate), wherever a row has both."""
    found = {(each.row, each.metric, each.variant): each for each in series}
    return [
        compare(old, new, instructions=counts_instructions(result), took_turns=True)
        for baseline, candidate in pairs
        for new in series
        if new.variant == candidate and (old := found.get((new.row, new.metric, baseline)))
    ]


def between(old: Sequence[Series], new: Sequence[Series], instructions: bool) -> list[Comparison]:
    found = {(each.row, each.metric, each.variant): each for each in old}
    return [
        compare(before, after, instructions=instructions, took_turns=False)
        for after in new
        if (before := found.get((after.row, after.metric, after.variant)))
    ]


def unmatched(these: Sequence[Series], those: Sequence[Series]) -> list[Series]:
    """Those of `these` that `between` has nothing to hold against."""
    found = {(each.row, each.metric, each.variant) for each in those}
    return [each for each in these if (each.row, each.metric, each.variant) not in found]


def tally(compared: Sequence[Comparison]) -> str:
    counts = Counter(each.verdict for each in compared)
    return ", ".join(f"{counts[verdict]} {verdict}" for verdict in VERDICTS if counts[verdict])


def margins(compared: Sequence[Comparison]) -> str:
    least = min(each.margin for each in compared)
    wider = {each.new.metric.name: each.margin for each in compared if each.margin > least}
    others = "".join(f", or {margin:.0%} for the {name}" for name, margin in wider.items())
    return f"Within {least:.0%}{others}{',' if others else ''} is no difference."


def grounds(compared: Sequence[Comparison], instructions: bool) -> list[str]:
    """What the verdicts rest on, and why some have none."""
    counted = [each for each in compared if instructions and each.new.metric.repeatable]
    sampled = [each for each in compared if not (instructions and each.new.metric.repeatable)]
    lines = [margins(compared)]
    if names := dict.fromkeys(each.new.metric.name for each in counted):
        lines.append(
            f"One run is enough to judge the {' and the '.join(names)}: that is CPU work, which "
            "the instruction clock counts alike on any host. Its interval spans all the runs."
        )
    if any(each.ratio.interval for each in sampled):
        lines.append(
            f"{'Any other' if counted else 'A'} verdict needs the ratio's whole 95% confidence "
            "interval on one side of that margin. That ratio is the median of those between runs."
        )
    if few := sum(not each.ratio.interval for each in sampled):
        lines.append(f"{few} had too few runs to tell: repeat them at least 6 times.")
    return lines
