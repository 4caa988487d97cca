# SPDX-License-Identifier: GPL-2.0-only
"""A short run of the TCP harness: it reaches the measured path and leaves nothing behind."""

from pathlib import Path

from nostall.process import run
from nostall_bench import harnesses, report, result
from nostall_bench.tcp.settings import TcpSettings


def machine_state():
    return [
        run("ip", "netns", "list"),
        run("dmsetup", "ls"),
        run("sysctl", "net.ipv4.tcp_mem", "net.ipv4.tcp_rmem", "net.ipv4.tcp_collapse_max_bytes"),
        Path("/sys/module/tcp_cubic/parameters/hystart").read_text(),
        Path("/dev/ram0").exists(),
    ]


def measure_and_report(settings, folder):
    before = machine_state()
    measured = harnesses.measure(settings)
    assert machine_state() == before
    result.save(measured, folder / "result.json")
    report.show(folder / "result.json")
    return measured


def test_tcp(tmp_path, capsys):
    settings = TcpSettings(
        cases=("provoked-on", "iperf3-off"),
        rtt_ms=20,
        rate_mbit=50,
        fast_seconds=2,
        slow_seconds=1,
        cycles=1,
    )
    reader, iperf3 = measure_and_report(settings, tmp_path)["runs"]
    assert [sample["phase"] for sample in reader["samples"]] == ["fast", "fast", "slow"]
    assert reader["sysctls"]["net.ipv4.tcp_collapse_max_bytes"] == "6291456"
    assert iperf3["sysctls"]["net.ipv4.tcp_collapse_max_bytes"] == "0"
    for measured in (reader, iperf3):
        assert measured["sysctls"]["net.ipv4.tcp_rmem"] == "8192 262144 536870912"
        assert sum(sample["bytes"] for sample in measured["samples"]) > 0
        calls = sum(bucket["count"] for bucket in measured["latency"]["histogram"])
        assert 0 < calls <= measured["counters"]["TcpInSegs"]
    assert "iperf3-off: the limit plays no part" in " ".join(capsys.readouterr().out.split())
