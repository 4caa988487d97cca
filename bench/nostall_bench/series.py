# SPDX-License-Identifier: GPL-2.0-only
"""The figures that every harness reduces its runs to."""

from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Metric:
    name: str
    unit: str
    more_is_better: bool
    # A pure CPU cost, which the instruction clock repeats. How a TCP flow fares is not one.
    repeatable: bool = False
    # For a figure that is coarser than the clock's own margin.
    margin: float = 0


@dataclass(frozen=True)
class Series:
    """One value for each run, in the order of the rounds."""

    row: str
    variant: str
    metric: Metric
    values: Sequence[float]

    @property
    def title(self) -> str:
        return f"{self.row}: {self.metric.name}"
