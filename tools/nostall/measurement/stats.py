# SPDX-License-Identifier: GPL-2.0-only
"""Medians and ratios with confidence intervals that assume no distribution."""

from __future__ import annotations

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

CONFIDENCE = 0.95
TAIL = (1 - CONFIDENCE) / 2
# Of runs that took turns on a real clock, a smaller difference is not worth a verdict.
PAIRED_MARGIN = 0.02

Verdict = Literal["better", "worse", "same", "inconclusive"]


@dataclass(frozen=True)
class Estimate:
    """`interval` is None when there are too few runs for one."""

    median: float
    interval: tuple[float, float] | None
    n: int


def _estimate(values: Sequence[float], outside: int, n: int) -> Estimate:
    """The interval leaves `outside` values out at each end."""
    ordered = sorted(values)
    interval = (ordered[outside], ordered[-1 - outside]) if outside >= 0 else None
    return Estimate(statistics.median(ordered), interval, n)


def median_of(values: Sequence[float]) -> Estimate:
    """The sign test's interval, which takes six values."""
    n, outside, chance = len(values), -1, 0.0
    while (chance := chance + math.comb(n, outside + 1) / 2**n) <= TAIL:
        outside += 1
    return _estimate(values, outside, n)


def _ratio(old: float, new: float) -> float:
    return new / old if old else math.inf if new else 1.0


def paired_ratio(old: Sequence[float], new: Sequence[float]) -> Estimate:
    """For runs that took turns, so that each pair saw the same machine."""
    return median_of([_ratio(*pair) for pair in zip(old, new)])


def unpaired_ratio(old: Sequence[float], new: Sequence[float]) -> Estimate:
    """Hodges and Lehmann's estimate and the Mann-Whitney interval, which takes four of each."""
    ratios = [_ratio(before, after) for before in old for after in new]
    spread = math.sqrt(len(ratios) * (len(old) + len(new) + 1) / 12)
    edge = statistics.NormalDist(len(ratios) / 2, spread).inv_cdf(TAIL)
    return _estimate(ratios, math.floor(edge - 0.5), min(len(old), len(new)))


def ratio_range(old: Sequence[float], new: Sequence[float]) -> Estimate:
    """For a figure without noise, where one run of each is enough."""
    ratios = [_ratio(before, after) for before in old for after in new]
    return _estimate(ratios, 0, min(len(old), len(new)))


def verdict(ratio: Estimate, margin: float, more_is_better: bool, *, alike: float) -> Verdict:
    """A difference needs the whole interval beyond `margin`, and sameness all within `alike`."""
    if not ratio.interval:
        return "inconclusive"
    low, high = ratio.interval
    if low > 1 + margin or high < 1 - margin:
        return "better" if (low > 1) == more_is_better else "worse"
    return "same" if low >= 1 - alike and high <= 1 + alike else "inconclusive"
