# SPDX-License-Identifier: GPL-2.0-only
"""Taking the number that decides from a run."""

from __future__ import annotations

import collections
import math
import re

from nostall.text import quoted
from nostall.trial.load import Finished, RunError, last_words

LARGEST = 1e18
_UNIT = re.compile(r" ?([^\W\d_]*)")


class FigureReader:
    """With no pattern, the figure is the run's time."""

    def __init__(self, pattern: re.Pattern[str] | None) -> None:
        self._pattern = pattern
        self._first: tuple[str, str] | None = None

    def of(self, run: Finished) -> float:
        if not self._pattern:
            return run.seconds
        # A program's summary comes after its progress lines.
        if not (last := collections.deque(self._pattern.finditer(run.output), maxlen=1)):
            raise RunError(
                f"printed nothing that matches --figure: correct that.{last_words(run.output)}"
            )
        found, group = last[0], min(self._pattern.groups, 1)
        text = found[group] or ""
        try:
            value = float(text)
        except ValueError:
            value = math.nan
        if not 0 <= value <= LARGEST:
            raise RunError(
                f"printed {quoted(text)} for --figure, which is not a number of 0 or more: put "
                "the first parentheses around the number alone"
            )
        self._check_unit(text, _UNIT.match(run.output, found.end(group)))
        return value

    def _check_unit(self, number: str, after: re.Match[str] | None) -> None:
        """fio, wrk and dd scale what they print, so that 1.2 can be more than 980."""
        assert after
        unit, shown = after[1].removesuffix("s"), quoted(number + after[0].rstrip())
        first_unit, first_shown = self._first = self._first or (unit, shown)
        if unit != first_unit:
            raise RunError(
                f"printed {shown} for --figure, and at first {first_shown}, in another unit: "
                "have it print plain numbers, as in its JSON or terse output"
            )
