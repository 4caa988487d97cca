# SPDX-License-Identifier: GPL-2.0-only
"""The intervals, against printed tables and against made-up machines whose truth is known."""

import random
from collections import Counter

import pytest

from nostall.measurement import stats
from nostall_bench.report import comparison
from nostall_bench.series import Metric, Series

SPEED = Metric("speed", "MB/s", more_is_better=True, repeatable=True)


@pytest.mark.parametrize(
    ("n", "ranks"), [(1, None), (5, None), (6, (1, 6)), (9, (2, 8)), (20, (6, 15)), (100, (40, 61))]
)
def test_the_medians_interval_is_the_sign_tests(n, ranks):
    assert stats.median_of(range(n, 0, -1)) == stats.Estimate((n + 1) / 2, ranks, n)


@pytest.mark.parametrize(
    ("n", "critical"), [(3, None), (4, 0), (5, 2), (7, 8), (10, 23), (20, 127)]
)
def test_the_ratios_interval_is_mann_and_whitneys(n, critical):
    choose = random.Random(n)
    old, new = ([choose.uniform(1, 2) for _ in range(n)] for _ in range(2))
    ratios = sorted(b / a for a in old for b in new)
    expected = None if critical is None else (ratios[critical], ratios[-1 - critical])
    assert stats.unpaired_ratio(old, new).interval == expected


def verdict(old, new, metric=SPEED, instructions=False, took_turns=True):
    sides = (Series("row", "variant", metric, values) for values in (old, new))
    return comparison.compare(*sides, instructions=instructions, took_turns=took_turns).verdict


@pytest.mark.parametrize("took_turns", [True, False])
@pytest.mark.parametrize(("factor", "noise"), [(1, 0.3), (0.8, 0.03)])
def test_noise_is_seldom_a_difference_and_a_clear_loss_is_found(took_turns, factor, noise):
    choose = random.Random(0)

    def runs(speed):
        return [speed * choose.lognormvariate(0, noise) for _ in range(9)]

    found = Counter(verdict(runs(1), runs(factor), took_turns=took_turns) for _ in range(200))
    assert found["inconclusive" if factor == 1 else "worse"] >= 190


@pytest.mark.parametrize(
    ("new", "metric", "expected"),
    [
        (99.1, SPEED, "no difference"),
        (90, SPEED, "worse"),
        (90, Metric("time", "s", more_is_better=False, repeatable=True), "better"),
        (90, Metric("time", "s", False, repeatable=True, margin=0.2), "no difference"),
        (10, Metric("goodput", "Mb/s", more_is_better=True), "inconclusive"),
    ],
)
def test_one_run_is_enough_only_for_a_cost_on_the_instruction_clock(new, metric, expected):
    assert verdict([100], [new], metric, instructions=True) == expected
    assert verdict([100], [new], metric) == "inconclusive"


def test_a_flow_that_stopped_can_be_compared():
    assert verdict([0] * 6, [5] * 6) == "better"
    assert verdict([0] * 6, [0] * 6) == "no difference"
