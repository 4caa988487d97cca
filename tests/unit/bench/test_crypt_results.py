# SPDX-License-Identifier: GPL-2.0-only
"""The figures and verdicts made from a dm-crypt result. The saved file is from a real run."""

from collections import Counter

import pytest

from nostall_bench.crypt import figures
from nostall_bench.crypt.settings import Cell, CryptSettings
from nostall_bench.crypt.words import WORDS

CELL = Cell("ram", 512, "read", 4, 1, 1)


@pytest.fixture
def saved(saved_result):
    return saved_result("crypt")


def timed(variant, cell, megabytes):
    return {
        "kind": "timed",
        "variant": variant,
        **cell._asdict(),
        "counters": {"workqueue": 500},
        "requests": 500,
        "bytes": megabytes * 10**6,
        "milliseconds": 1000,
        "busy_cpus": 1.5,
        "mean_ns": 1000,
        "p50_ns": 2000,
        "p99_ns": 3000,
        "p99.9_ns": 4000,
    }


def test_a_saved_result_shows_upstreams_flags_beside_ours(saved, shown):
    text = shown(saved)
    assert "upstream's flags 199 MB/s 1.21x 18.8 us 18.6 us 20.9 us 26.5 us 20.2 us" in text
    assert "force_inline 248 MB/s 1.51x 14.8 us 14.7 us 17 us 18.3 us 16.5 us" in text
    assert "fio and bpftrace agree" in text
    assert "of 4 KiB are 1.18 to 1.27 times as fast as with upstream's flags (4 cases" in text
    assert "did not measure" not in text


def test_a_verdict_names_only_the_sizes_that_were_measured(saved, shown):
    saved["runs"] = [
        timed(variant, CELL._replace(block_kib=kib), 100)
        for variant in ("default", "force-inline")
        for kib in (64, 4, 16, 1024)
    ]
    assert "requests of 4, 16 and 64 KiB are 1.00 times" in shown(saved)
    assert "requests of 1024 KiB are 1.00 times" in shown(saved)


def test_a_trace_that_cannot_be_of_fios_requests_says_so(saved, shown):
    figures.records(saved, "traced")[0]["latency"]["total_ns"] *= 2
    assert "fio and bpftrace DISAGREE" in shown(saved)


def test_runs_with_probes_do_not_count_towards_throughput(saved):
    assert figures.records(saved, "traced")
    assert {len(each.runs) for row in figures.grid(saved).values() for each in row.values()} == {1}


@pytest.mark.parametrize(
    ("variant", "counters"),
    [
        ("force-inline", {"inline": 0}),
        ("force-inline", {"no_simd": 10**6}),
        ("inline-xtsproxy", {"aesni": 0}),
    ],
)
def test_a_run_that_missed_its_path_says_so(saved, shown, variant, counters):
    for run in figures.records(saved, "timed"):
        run["counters"] |= counters if run["variant"] == variant else {}
    assert f"{WORDS.variant(variant)} did not measure its own path, in: 4 KiB reads" in shown(saved)


@pytest.mark.parametrize(
    ("kib", "depth", "missed"), [(64, 32, False), (64, 1, True), (4, 32, True)]
)
def test_the_workqueue_is_the_right_path_for_a_deep_submitter(kib, depth, missed):
    cell = CELL._replace(block_kib=kib, depth=depth)
    assert figures.missed_its_path(cell, "force-inline", Counter(workqueue=9, inline=1)) == missed


def test_a_row_has_no_percentile_that_its_run_was_too_short_for(saved, shown):
    saved["runs"] = [timed("default", CELL, 20)]
    assert "default 20.0 MB/s 1.00x 1 us 2 us 3 us - 3 ms" in shown(saved)


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({}, 200),
        ({"pattern": "write"}, 120),
        ({"pattern": "readwrite"}, 150),
        ({"depth": 32}, 240),
        ({"block_kib": 1024}, 240),
        ({"disk": "device"}, 200),
        ({"disk": "device", "depth": 32}, 300),
    ],
)
def test_the_ceiling(changes, expected):
    speeds = {"kind": "cipher", "encrypt": 200, "decrypt": 600}
    document = {"environment": {"cpus": 2}, "runs": [speeds]}
    assert figures.ceiling(document, CELL._replace(**changes), 300) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("ours", "verdict"),
    [
        ([97] * 6, "(2 cases: 2 worse;"),
        ([99] * 6, "(2 cases: 2 no difference;"),
        ([90] * 6 + [101], "(2 cases: 2 inconclusive;"),
        ([50] * 5, "2 had too few runs to tell"),
    ],
)
def test_only_a_steady_loss_on_the_wall_clock_is_called_behind(saved, shown, ours, verdict):
    saved["environment"]["clock"] = "wall"
    saved["runs"] = [
        timed(variant, CELL._replace(block_kib=kib), megabytes)
        for rate in ours
        for kib in (128, 1024)
        for variant, megabytes in (("default", 100), ("force-inline", rate))
    ]
    assert verdict in shown(saved)


def test_one_job_for_each_cpu_is_not_run_twice_on_one_cpu():
    assert [len(CryptSettings().cells(cpus)) for cpus in (1, 2)] == [80, 160]
