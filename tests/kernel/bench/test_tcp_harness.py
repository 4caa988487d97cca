# SPDX-License-Identifier: GPL-2.0-only
"""Short runs of the TCP harness: it reaches the measured path and leaves nothing behind."""

import json
from dataclasses import replace

import pytest

from booted import needs_kfunc
from nostall.proc import counters
from nostall.process import run
from nostall_bench.net import tuning
from nostall_bench.run import measuring
from nostall_bench.tcp import calibration, scenario
from nostall_bench.tcp.events.settings import Case, EventSettings
from nostall_bench.tcp.report.figures import figures
from nostall_bench.tcp.rows import MIB, ROWS, Row
from nostall_bench.tcp.settings import CalibrationSettings, Cell, TcpSettings
from nostall_bench.tcp.traffic import connections

QUICK = Row("quick", MIB, rtt_ms=20, rate_mbit=20, fast_seconds=1, slow_seconds=1, cycles=1)


@pytest.fixture(autouse=True)
def machine_is_left_as_it_was():
    def state():
        keys = ("net.ipv4.tcp_mem", "net.ipv4.tcp_rmem", "net.ipv4.tcp_collapse_max_bytes")
        switches = [path.read_text() for path in (tuning.HYSTART, scenario.SKIP_ABOVE)]
        return [run("ip", "netns", "list"), run("sysctl", *keys), switches]

    before = state()
    yield
    assert state() == before


@needs_kfunc
def test_the_three_columns_differ_as_they_should():
    row = replace(ROWS["runs-51"], buffer_bytes=2 * MIB)
    runs = measuring.measure(TcpSettings.for_rows([row], limit=MIB))["runs"]
    off, skip, ours = (figures([each]) for each in runs)
    assert (off.collapsed > 0, off.slices, off.drops) == (True, 0, 0)
    assert (skip.collapsed, skip.slices, skip.drops > 0) == (0, 0, True)
    assert (ours.collapsed > 0, ours.slices > 0, ours.drops) == (True, True, 0)
    assert all(column.above_ns and column.within_ns for column in (off, skip, ours))


@needs_kfunc
def test_the_command_runs_a_reader_and_does_not_run_it_twice(tmp_path):
    command = ["nostall", "bench", "tcp", "--row=ipv6-137", "--column=ours", "--cycles=2"]
    command += ["--rtt-ms=20", "--rate-mbit=20", "--fast-seconds=1", "--slow-seconds=1"]
    out = tmp_path / "result.json"
    assert "another flow's worst wait" in " ".join(run(*command, "--out", out).lower().split())
    saved = out.read_text()
    (measured,) = json.loads(saved)["runs"]
    assert [sample["phase"] for sample in measured["samples"]] == ["fast", "slow", "fast"]
    assert sum(sample["bytes"] for sample in measured["samples"]) > 0
    assert measured["sysctls"]["net.ipv4.tcp_collapse_max_bytes"] == "1048576"
    assert measured["sysctls"]["net.ipv4.tcp_rmem"] == f"8192 262144 {137 * MIB}"
    assert measured["bystander"]["round_trips"] > 0
    assert 0 < measured["bystander"]["worst_wake_ns"] < measured["bystander"]["worst_ns"]
    run(*command, "--out", out)
    assert out.read_text() == saved


def test_short_connections_are_counted_and_timed(monkeypatch, capsys):
    monkeypatch.setattr(connections, "CONNECTIONS", 20)
    before = counters.of_process()["TcpPassiveOpens"]
    connections._main()
    assert json.loads(capsys.readouterr().out)["segments"] == 20
    assert counters.of_process()["TcpPassiveOpens"] - before == 20


@pytest.mark.parametrize(
    "changes",
    [
        {"workload": "iperf3"},
        {"trigger": "small-writes", "flows": 3, "congestion": "bbr"},
        pytest.param({"trigger": "mtu-drop", "loss_percent": 0.1}, marks=pytest.mark.long),
        pytest.param({"trigger": "lower-rcvbuf", "reorder_percent": 1}, marks=pytest.mark.long),
    ],
    ids=str,
)
def test_other_workloads_carry_data(changes):
    row = replace(QUICK, observed=False, cycles=2, last_slow=False, **changes)
    (measured,) = scenario.run([Cell(row, "off", MIB)])
    assert measured["sysctls"]["net.ipv4.tcp_collapse_max_bytes"] == "0"
    assert measured["sysctls"]["net.ipv4.tcp_congestion_control"] == row.congestion
    assert sum(sample["bytes"] for sample in measured["samples"]) > 0


@pytest.mark.long
def test_the_profile_rows_run_the_published_before_values():
    row = replace(ROWS["profile-121ms-512"], rate_mbit=20, fast_seconds=6, slow_seconds=6)
    (measured,) = scenario.run([Cell(row, "before", MIB)])
    assert measured["sysctls"]["net.ipv4.tcp_rmem"] == "8192 2097152 16777216"
    assert measured["sysctls"]["net.ipv4.tcp_collapse_max_bytes"] == "0"
    assert 0 < measured["held_by"]["window_bytes"] <= 16 * MIB


@pytest.mark.long
def test_calibration_measures_both_kinds_of_stall():
    first, *_ = calibration.trials(measuring.measure(CalibrationSettings(1_000_000))["runs"])
    assert first.whole_ns
    assert first.slice_ns


@needs_kfunc
def test_an_event_of_a_flow_and_of_the_scripted_peer_reach_their_paths():
    cases = [Case("reset", 1, "ours", 1), Case("fill-tun", 1, "ours", 1)]
    reset, fill = measuring.measure(EventSettings(cases))["runs"]
    assert reset["sender_ns"] > 0 < reset["receiver_ns"]
    assert fill["receiver_ns"] > 0
    assert fill["counters"]["TcpExtTCPCollapseOfoPacked"] > 0
