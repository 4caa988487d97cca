# SPDX-License-Identifier: GPL-2.0-only
"""The warm-up, and then the pairs."""

from __future__ import annotations

import random
import time
from collections.abc import Callable, Iterator

from nostall.progress import say
from nostall.trial.records import VARIANTS, Run, Variant

# An interval takes 6. With 30, a gain of 10% shows through noise of 5%.
FEWEST_PAIRS, DEFAULT_PAIRS = 6, 30
BUDGET_SECONDS = 600
# Unless a timeout is given, the first run may take the budget, and the others this many times it.
HUNG_FACTOR, LEAST_TIMEOUT_SECONDS = 10, 60

# From the pair's number, the variant and a timeout. The warm-up is pair 0.
Runner = Callable[[int, Variant, float], Run]


def affordable_pairs(pair_seconds: float) -> int:
    return max(FEWEST_PAIRS, min(DEFAULT_PAIRS, int(BUDGET_SECONDS / max(pair_seconds, 1e-3))))


def orders(pairs: int, chance: random.Random) -> list[tuple[Variant, ...]]:
    """Each variant goes first equally often, so that going second favours neither."""
    both = [VARIANTS[:], VARIANTS[::-1]]
    chance.shuffle(both)
    return chance.sample([both[number % 2] for number in range(pairs)], pairs)


def measure(
    run: Runner, pairs: int | None, timeout: float | None, chance: random.Random
) -> Iterator[Run]:
    """No figure decides how many pairs there are: stopping on a good one finds false gains."""
    say("Warming up.")
    started = time.monotonic()
    first = run(0, "without", timeout or BUDGET_SECONDS)
    timeout = timeout or max(LEAST_TIMEOUT_SECONDS, HUNG_FACTOR * first["seconds"])
    run(0, "with", timeout)
    pair_seconds = time.monotonic() - started
    pairs = pairs or affordable_pairs(pair_seconds)
    say(f"Running {pairs} pairs, for about {pairs * pair_seconds:.0f} s. Ctrl-C gives up.")
    for number, order in enumerate(orders(pairs, chance), 1):
        runs = [run(number, variant, timeout) for variant in order]
        figures = ", ".join(f"{each['figure']:.5g} {each['variant']}" for each in runs)
        say(f"  {number}/{pairs}: {figures}")
        yield from runs
