# SPDX-License-Identifier: GPL-2.0-only
"""What a report calls things. Flags, result files and the CSV keep their own short names."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple, TypeVar

from nostall_bench.series import Series

Value = TypeVar("Value")


class Term(NamedTuple):
    words: str
    meaning: str = ""


@dataclass(frozen=True)
class Words:
    """A name that is not listed is shown as it is."""

    # What is being measured, for a reader who has seen nothing else.
    about: str = ""
    # These two are by name, as a `Series` and its `Metric` have it.
    variants: Mapping[str, Term] = field(default_factory=dict)
    figures: Mapping[str, Term] = field(default_factory=dict)
    others: tuple[Term, ...] = ()

    def variant(self, name: str) -> str:
        return self.variants.get(name, Term(name)).words

    def keyed(self, by_variant: Mapping[str, Value]) -> dict[str, Value]:
        return {self.variant(name): value for name, value in by_variant.items()}

    def of(self, series: Series, cases: Mapping[str, str]) -> Series:
        figure = self.figures.get(series.metric.name, Term(series.metric.name))
        return Series(
            cases.get(series.row, series.row),
            self.variant(series.variant),
            replace(series.metric, name=figure.words),
            series.values,
        )

    def needed_for(self, series: Iterable[Series]) -> list[Term]:
        variants, figures = set(), set()
        for each in series:
            variants.add(each.variant)
            figures.add(each.metric.name)
        terms = (
            *(term for name, term in self.variants.items() if name in variants),
            *(term for name, term in self.figures.items() if name in figures),
            *self.others,
        )
        return [term for term in terms if term.meaning]
