# SPDX-License-Identifier: GPL-2.0-only
"""What changed over a connection's samples. Totals since it began say nothing about now."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

from nostall.flows.records import Sample


class Span(NamedTuple):
    samples: Sequence[Sample]

    @property
    def last(self) -> Sample:
        return self.samples[-1]

    @property
    def seconds(self) -> float:
        return max(self.rise(lambda s: s.at_us), 1) / 1e6

    def rise(self, total: Callable[[Sample], int]) -> int:
        return total(self.last) - total(self.samples[0])

    def count(self, total: Callable[[Sample], int]) -> int:
        """The rise of a 32-bit counter."""
        return self.rise(total) % 2**32

    def rate(self, total: Callable[[Sample], int]) -> float:
        return self.rise(total) / self.seconds

    def share(self, holds: Callable[[Sample], bool]) -> float:
        return sum(map(holds, self.samples)) / len(self.samples)

    def median(self, value: Callable[[Sample], float]) -> float:
        return sorted(map(value, self.samples))[len(self.samples) // 2]

    def is_still(self, value: Callable[[Sample], int]) -> bool:
        return len(set(map(value, self.samples))) == 1

    def growth(self, value: Callable[[Sample], float]) -> float:
        """From the first third to the last, as a factor."""
        third = max(len(self.samples) // 3, 1)
        early, late = Span(self.samples[:third]), Span(self.samples[-third:])
        return late.median(value) / max(early.median(value), 1)
