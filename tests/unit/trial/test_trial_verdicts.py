# SPDX-License-Identifier: GPL-2.0-only
"""The pairs and the verdict, on made-up machines whose truth is known."""

import json
import random
from collections import Counter

import pytest

from nostall.trial import caveats, result, rounds, verdict
from nostall.trial.records import Figure

RATE = Figure("figure", higher_is_better=True)
RMEM = "net.ipv4.tcp_rmem"


def made_run(pair, variant, figure, **counters):
    fields = {"pair": pair, "variant": variant, "figure": figure, "seconds": 1}
    return fields | {"effects": {}, "counters": counters}


def machine(chance, gain, noise):
    """It drifts by up to 30% and wanders, one run in 20 is an outlier, and a second run is warm."""
    level, slope, last_pair = 100, chance.uniform(-0.005, 0.005), None

    def run(pair, variant, _timeout):
        nonlocal level, last_pair
        level *= 1 + slope + chance.gauss(0, 0.005)
        figure = level * chance.lognormvariate(0, noise) * (gain if variant == "with" else 1)
        figure /= chance.uniform(1.3, 4) if chance.random() < 0.05 else 1
        figure *= 1.02 if pair == last_pair else 1
        last_pair = pair
        return made_run(pair, variant, figure)

    return run


def verdicts(gain, noise, pairs=None):
    chance = random.Random(0)
    trials = (
        rounds.measure(machine(chance, gain, noise), pairs, None, chance) for _ in range(1000)
    )
    found = Counter(verdict.answer(list(runs), RATE).verdict for runs in trials)
    print(f"gain {gain}, noise {noise}, {pairs or 'default'} pairs: {dict(found)}")
    return found


@pytest.fixture(autouse=True)
def quiet(monkeypatch):
    monkeypatch.setattr(rounds, "say", lambda _: None)


@pytest.mark.parametrize(("noise", "pairs"), [(0.05, None), (0.5, None), (0.5, 6), (0.5, 17)])
def test_a_change_with_no_effect_is_seldom_called_better_or_worse(noise, pairs):
    found = verdicts(1, noise, pairs)
    assert found["better"] + found["worse"] <= 50


def test_a_gain_of_a_tenth_is_found_under_noise_of_a_twentieth():
    found = verdicts(1.1, 0.05)
    assert found["better"] >= 900
    assert found["worse"] == 0


@pytest.mark.parametrize(("seconds", "pairs"), [(0, 30), (20, 30), (60, 10), (3600, 6)])
def test_the_warm_up_fixes_the_number_of_pairs(seconds, pairs):
    assert rounds.affordable_pairs(seconds) == pairs


def test_the_order_is_random_and_each_side_goes_first_equally_often():
    drawn = [tuple(rounds.orders(30, random.Random(seed))) for seed in range(20)]
    assert len(set(drawn)) == 20
    for orders in drawn:
        assert Counter(orders) == {("with", "without"): 15, ("without", "with"): 15}


def test_the_warm_up_is_left_out_and_sets_the_timeout():
    calls = []

    def run(pair, variant, timeout):
        calls.append((pair, timeout))
        return made_run(pair, variant, 1) | {"seconds": 9}

    runs = list(rounds.measure(run, 6, None, random.Random(0)))
    assert [each["pair"] for each in runs] == sorted([*range(1, 7)] * 2)
    assert calls[:3] == [(0, 600), (0, 90), (1, 90)]


def trial_of(old, new, figure):
    runs = [
        made_run(pair, variant, value)
        for pair, both in enumerate(zip(old, new), 1)
        for variant, value in zip(("without", "with"), both)
    ]
    return result.Trial("", {}, [], "load", figure, runs, [], "keep")


@pytest.mark.parametrize(
    ("new", "figure", "name", "words"),
    [
        ([50] * 6, Figure(), "better", "Better: with the change, the time was 50% lower."),
        ([50] * 6, RATE, "worse", "Worse: with the change, the figure was 50% lower."),
        ([310] * 6, Figure(), "worse", "Worse: with the change, the time was 3.10 times as high."),
        ([97, 100, 100, 100, 101, 102], Figure(), "same", "No difference larger than 3% in"),
        ([101] * 6, RATE, "same", "No difference larger than 1% in"),
        ([80, 90, 100, 110, 120, 130], RATE, "inconclusive", "from 20% lower to 30% higher."),
    ],
)
def test_each_answer_has_plain_words(new, figure, name, words):
    trial = trial_of([100] * 6, new, figure)
    assert result.document(trial, kept=False)["verdict"] == name
    *_, answer, ratio = result.lines(trial)
    assert words in answer
    assert ratio.endswith("with 95% confidence, from 6 pairs.")


def test_a_figure_that_rose_from_zero_is_still_json():
    trial = trial_of([0] * 6, [3] * 6, Figure("figure"))
    saved = json.loads(json.dumps(result.document(trial, kept=False), allow_nan=False))
    assert (saved["verdict"], saved["ratio"], saved["interval"]) == ("worse", None, [None, None])
    assert "was up from 0." in "".join(result.lines(trial))


@pytest.mark.parametrize(
    ("key", "old", "new", "counters", "lack"),
    [
        ("net.core.somaxconn", "1", "2", {"TcpInSegs": 10**6}, "no listener's queue filled"),
        ("net.core.somaxconn", "1", "2", {"TcpExtListenDrops": 1}, None),
        ("net.ipv4.tcp_notsent_lowat", "1", "2", {"TcpInSegs": 2}, "next to nothing moved over"),
        ("net.ipv4.tcp_congestion_control", "cubic", "bbr", {"TcpInSegs": 99}, "no connection"),
        ("net.ipv4.tcp_congestion_control", "cubic", "bbr", {"TcpPassiveOpens": 1}, None),
        (RMEM, "1 2 8000", "1 2 80000", {"LinkBytesIn": 900}, "too little data"),
        (RMEM, "1 2 8000", "1 2 80000", {"LinkBytesIn": 9000}, None),
        (RMEM, "1 2 8000", "1 20 8000", {"LinkBytesIn": 900, "TcpInSegs": 9}, None),
        ("kernel.pid_max", "1", "2", {}, None),
    ],
)
def test_a_load_that_missed_the_change_is_told_so(key, old, new, counters, lack):
    evidence = caveats.evidence_for({key: (old, new)})
    notes = list(caveats.never_reached(evidence, [made_run(1, "with", 1, **counters)] * 12))
    assert [f"never reached {key}: {lack}" in note for note in notes] == [True] * bool(lack)


def test_only_what_misses_open_sockets_is_said_to():
    changed = {
        "net.core.somaxconn": ("1", "2"),
        "net.ipv4.tcp_slow_start_after_idle": ("1", "0"),
        "net.ipv4.tcp_wmem": ("1 2 3", "1 2 4"),
    }
    (note,) = caveats.acting_late(changed)
    assert "net.core.somaxconn" in note
    assert "A listener that is already open keeps its backlog" in note
