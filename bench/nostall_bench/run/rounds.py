# SPDX-License-Identifier: GPL-2.0-only
"""Variants that take turns, so that a drift of the machine favours none."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import Annotated, ClassVar, TypedDict, TypeVar

import click

from nostall.progress import say
from nostall_bench.harness import Settings
from nostall_bench.options import Flag
from nostall_bench.records import Batches, Result
from nostall_bench.series import Metric, Series


class RoundRun(TypedDict):
    variant: str


Variant = TypeVar("Variant")
Run = TypeVar("Run", bound=RoundRun)


def in_turn(variants: Sequence[Variant], round_number: int) -> Sequence[Variant]:
    """Every other round goes backwards, so that none always runs first."""
    return variants[::-1] if round_number % 2 else variants


@dataclass(frozen=True)
class RoundSettings(Settings):
    """For a harness with one workload, and a few variants to run it under."""

    variants: ClassVar[Sequence[str]]
    amounts: ClassVar[Collection[str]] = ("rounds",)

    # The fewest that give a confidence interval.
    rounds: Annotated[
        int, Flag(click.IntRange(1, 100), "Runs of each variant. An interval takes 6.")
    ] = 6

    def planned_runs(self, cpus: int, skipped: Collection[str]) -> int:
        return self.rounds * len(set(self.variants) - set(skipped))

    def run_rounds(self, run: Callable[[str], Run], skipped: dict[str, str]) -> Batches[Run]:
        """`run` is given a variant, and returns its run."""
        yield [], skipped
        for number in range(self.rounds):
            for variant in in_turn(self.variants, number):
                if variant not in skipped:
                    say(f"{self.harness}: {variant}")
                    yield [run(variant)], {}


def by_variant(result: Result[Run]) -> dict[str, list[Run]]:
    grouped: dict[str, list[Run]] = {}
    for run in result["runs"]:
        grouped.setdefault(run["variant"], []).append(run)
    return grouped


def series_of(
    result: Result[Run], row: str, figures: dict[Metric, Callable[[Run], float]]
) -> list[Series]:
    return [
        Series(row, variant, metric, [figure(run) for run in runs])
        for metric, figure in figures.items()
        for variant, runs in by_variant(result).items()
    ]
