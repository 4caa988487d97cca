# SPDX-License-Identifier: GPL-2.0-only
"""What changed over a connection's samples. Totals since it began say nothing about now."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from nostall.flows.records import Sample

# The round trip as a multiple of its minimum. Jitter or a new route raises it too, so it can only
# rule a queue out.
NOT_QUEUED = 1.2
# The most `unevenness` of data that comes through a full bottleneck.
EVEN = 0.14
_LEAST_PAIRS = 10
_MOST_PARTNERS = 8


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

    def _short_spells(
        self, total: Callable[[Sample], int], rtt_us: float
    ) -> list[tuple[int, float]]:
        """For samples a part of a round trip apart: the rise, and what the mean rate would give."""
        mean, spells = self.count(total) / self.seconds / 1e6, []
        for number, first in enumerate(self.samples if mean else ()):
            for second in self.samples[number + 1 : number + _MOST_PARTNERS]:
                if 0.15 * rtt_us < (apart := second.at_us - first.at_us) <= 0.5 * rtt_us:
                    spells.append(((total(second) - total(first)) % 2**32, mean * apart))
        return spells if len(spells) >= _LEAST_PAIRS else []

    def unevenness(self, segments: Callable[[Sample], int], rtt_us: float) -> float | None:
        """How far the rate in a part of a round trip usually is from the mean, as a share of that.

        A full bottleneck gives out packets at an even pace. A window gives a burst, and then waits.
        None if too few samples are that close together.
        """
        deviations = [abs(rise / usual - 1) for rise, usual in self._short_spells(segments, rtt_us)]
        return sum(deviations) / len(deviations) if deviations else None

    def peak(self, segments: Callable[[Sample], int], rtt_us: float) -> float:
        """The rate that a tenth of those spells reach, as a multiple of the mean. 0 for too few."""
        # A spell may catch one more by chance.
        rates = sorted((rise - 1) / usual for rise, usual in self._short_spells(segments, rtt_us))
        return rates[len(rates) * 9 // 10] if rates else 0

    def parts(self, count: int) -> list[Span]:
        """Each ends with the sample with which the next begins."""
        edges = [(len(self.samples) - 1) * number // count for number in range(count + 1)]
        return [Span(self.samples[start : end + 1]) for start, end in zip(edges, edges[1:])]

    def steps(self) -> Iterator[tuple[Sample, Sample]]:
        return zip(self.samples, self.samples[1:])
