# SPDX-License-Identifier: GPL-2.0-only
"""The TCP harness's figures, its calibration, and continuing a saved run."""

import copy
import json
from dataclasses import asdict, replace
from pathlib import Path

import pytest
from click.testing import CliRunner

from nostall.cli.bench import common
from nostall.cli.bench.group import bench
from nostall.errors import NostallError
from nostall_bench import result, schema
from nostall_bench.run.journal import Journal
from nostall_bench.tcp import bottleneck, calibration
from nostall_bench.tcp.report.figures import figures, goodput_mbit
from nostall_bench.tcp.rows import ROWS
from nostall_bench.tcp.settings import TcpSettings

SAVED = Path(__file__).parents[1] / "results"


@pytest.fixture
def saved(saved_result):
    return saved_result("tcp")


def test_a_saved_result_names_its_clock_its_provocation_and_its_idle_rows(saved, shown):
    text = shown(saved)
    assert (
        "is 93.7 ms with the limit off, and 445 us with the limit on "
        "(137 MiB buffer, provoked; instruction clock)"
    ) in text
    assert "provoked: We force the overflow" in text
    assert "the limit plays no part, in: 512 MiB buffer, steady flow." in text
    assert "137 MiB buffer, provoked 93.7 ms 3.26 us 445 us" in text
    assert "137 MiB buffer, provoked 71 Mb/s 67 Mb/s 877 Mb/s" in text
    assert "the reader's bytes and the kernel's agree" in text


def test_no_gain_is_claimed_when_nothing_collapsed(saved, shown):
    saved["runs"] = [run for run in saved["runs"] if "iperf3" in run["cell"]["row"]["name"]]
    text = shown(saved)
    assert "did not reach the work that the limit bounds" in text
    assert "longest stall is" not in text


def test_a_wait_for_a_lost_packet_is_told_from_a_wait_for_the_cpu(saved, shown):
    assert "Its packets lost" not in shown(saved)
    for run in saved["runs"]:
        run["bystander"] |= {
            "worst_wake_ns": 3_900_000,
            "lost": 2 * (run["cell"]["column"] == "off"),
        }
    text = shown(saved)
    assert "Its packets lost" in text
    assert "137 MiB buffer, provoked 2 0 0" in text
    assert "137 MiB buffer, provoked 3.9 ms 3.9 ms 3.9 ms" in text


def test_a_reader_that_miscounts_is_caught(saved, shown):
    saved["runs"][0]["samples"][3]["bytes"] += 50 << 20
    assert "the kernel's DISAGREE" in shown(saved)


@pytest.mark.parametrize(
    ("cpu", "window_mb", "send_buffer", "goodput", "cause"),
    [
        (1, 10, 0, 950, "the link"),
        (1, 5, 0, 390, "the receive window"),
        (1, 10, 0, 390, "the CPU"),
        (0.2, 10, 0.8, 390, "the send buffer"),
        (0.2, 10, 0.1, 390, "the congestion window"),
    ],
)
def test_what_limits_a_cell(cpu, window_mb, send_buffer, goodput, cause):
    seen = {"cpu": cpu, "window_bytes": window_mb * 10**6, "send_buffer": send_buffer}
    assert bottleneck.name(seen, {"rate_mbit": 1000, "rtt_ms": 100}, goodput) == cause


def test_a_saved_calibration_gives_its_limit(saved_result, shown):
    text = shown(saved_result("tcp-calibration"))
    assert "1 ms on the instruction clock: net.ipv4.tcp_collapse_max_bytes = 1245184" in text


def test_goodput_leaves_out_the_first_cycle_and_what_was_buffered():
    samples = [
        {"cycle": cycle, "phase": phase, "bytes": size, "queued": queued, "seconds": 1.0}
        for cycle, phase, size, queued in [
            (1, "fast", 10**9, 0),
            (1, "slow", 10**5, 9 * 10**6),
            (2, "fast", 10**7, 0),
            (2, "fast", 3 * 10**6, 0),
            (2, "slow", 10**9, 0),
        ]
    ]
    cell = {"row": {"workload": "reader"}}
    assert goodput_mbit({"cell": cell, "samples": samples}) == 16
    assert goodput_mbit({"cell": cell, "samples": samples[:2]}) is None


def test_repeats_give_the_longest_time_and_the_median_rate(saved):
    runs = [copy.deepcopy(saved["runs"][0]) for _ in range(3)]
    for run, factor in zip(runs, (1, 10, 2), strict=True):
        run["latency"]["longest_above_ns"] = factor
        for sample in run["samples"]:
            sample["seconds"] /= factor
    assert figures(runs).above_ns == 10
    assert figures(runs).goodput_mbit == goodput_mbit(runs[2])


@pytest.mark.parametrize(("slowdown", "is_told"), [(1.5, False), (100, True)])
def test_a_run_that_the_limit_slowed_is_not_hidden_by_the_median(saved, shown, slowdown, is_told):
    model = saved["runs"][0]
    saved["runs"] = [
        copy.deepcopy(model) | {"cell": model["cell"] | {"column": column, "repeat": repeat}}
        for column in ("off", "ours")
        for repeat in (1, 2, 3)
    ]
    for sample in saved["runs"][-1]["samples"]:
        sample["seconds"] *= slowdown
    assert ("1 of 3 runs had under half the throughput" in shown(saved)) == is_told


def part(saved, cells, **environment):
    runs = [saved["runs"][0] | {"cell": asdict(cell)} for cell in cells]
    return saved | {"runs": runs, "environment": saved["environment"] | environment}


@pytest.fixture
def plan():
    return TcpSettings.for_rows([ROWS["loss-137"]])


@pytest.fixture
def interrupted(saved, plan, tmp_path):
    journal = Journal(tmp_path / "out.json", plan)
    for cell in plan.cells[:2]:
        journal.add(part(saved, [cell]))
    return journal.path


def test_an_interrupted_run_continues_with_the_missing_cells(saved, plan, interrupted):
    journal = Journal(interrupted, plan)
    assert journal.remaining.cells == plan.cells[2:]
    journal.add(part(saved, journal.remaining.cells))
    assert [run["cell"] for run in result.load(interrupted)["runs"]] == asdict(plan)["cells"]
    assert Journal(interrupted, plan).remaining.cells == []


def test_unlike_runs_are_not_mixed_and_the_file_stays(saved, plan, interrupted):
    before = interrupted.read_bytes()
    with pytest.raises(NostallError, match="another clock"):
        Journal(interrupted, plan).add(part(saved, [], clock="wall"))
    with pytest.raises(NostallError, match="loss-137 had other settings"):
        Journal(interrupted, TcpSettings([replace(plan.cells[5], limit=1)]))
    assert interrupted.read_bytes() == before


@pytest.mark.parametrize(
    "content", [b"my notes", (SAVED / "crypt-format-1.json").read_bytes()], ids=["text", "crypt"]
)
def test_another_file_is_not_overwritten(plan, tmp_path, content):
    (tmp_path / "other").write_bytes(content)
    with pytest.raises(NostallError):
        Journal(tmp_path / "other", plan)
    assert (tmp_path / "other").read_bytes() == content


def machine(whole_ns_per_byte, slice_ns=200_000):
    def run(cells):
        for cell in cells:
            took = slice_ns if cell.column == "ours" else int(cell.limit * whole_ns_per_byte)
            counters = {"TcpExtTCPRcvCollapsed": whole_ns_per_byte > 0}
            yield {"cell": asdict(cell), "counters": counters, "latency": {"longest_ns": took}}

    return run


@pytest.mark.parametrize("ns_per_byte", [0.02, 0.3, 0.65, 1.5])
def test_calibration_comes_near_the_budget_from_below(ns_per_byte):
    tried = calibration.trials(list(calibration.search(10**6, machine(ns_per_byte))))
    assert 0.8e6 <= calibration.best(tried, 10**6).limit * ns_per_byte <= 1e6


@pytest.mark.parametrize("run", [machine(0.1, slice_ns=2 * 10**6), machine(100), machine(0)])
def test_calibration_offers_no_limit_that_it_did_not_see_fit(run):
    assert calibration.best(calibration.trials(list(calibration.search(10**6, run))), 10**6) is None


def test_a_calibration_interrupted_before_its_first_run_gives_no_advice(saved_result):
    assert calibration.verdict(saved_result("tcp-calibration") | {"runs": []}) == []


@pytest.fixture
def asked(monkeypatch):
    """The settings that a command line leads to, or its complaint."""

    def invoke(*arguments):
        seen = []
        monkeypatch.setattr(common, "run_harness", lambda settings, **_: seen.append(settings))
        done = CliRunner().invoke(bench, ["tcp", *arguments])
        return seen[0] if seen else done.output

    return invoke


@pytest.mark.parametrize("text", ["1ms", "1 MS", "1000us", "1000µs", ".001s", "1.0ms"])
def test_a_budget_can_be_written_in_any_usual_way(asked, text):
    assert asked("--calibrate", text).budget_ns == 10**6


@pytest.mark.parametrize("text", ["1", "fast", "-1ms", "0ms", "1h", "1e999s", "2s"])
def test_a_bad_budget_is_refused(asked, text):
    assert "--calibrate" in asked(f"--calibrate={text}")


def test_a_changed_row_gets_another_name(asked):
    settings = asked("--row=provoked-137", "--rtt-ms=20", "--cycles=3", "--column=ours")
    assert [cell.name for cell in settings.cells] == ["provoked-137 rtt_ms=20.0/ours/1"]
    assert schema.read(TcpSettings, json.loads(json.dumps(asdict(settings)))) == settings
