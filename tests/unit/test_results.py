# SPDX-License-Identifier: GPL-2.0-only
"""Result files and their tables. The files in results/ are real, and must open for ever."""

import json
from pathlib import Path

import pytest

from nostall.errors import NostallError
from nostall_bench import report, result, tables
from nostall_bench.tcp import summary as tcp_summary

SAVED = Path(__file__).with_name("results")


@pytest.fixture
def shown(tmp_path, capsys):
    def show(document):
        path = tmp_path / "result.json"
        path.write_bytes(document if isinstance(document, bytes) else json.dumps(document).encode())
        report.show(path)
        return " ".join(capsys.readouterr().out.split())

    return show


@pytest.fixture
def tcp():
    return result.load(SAVED / "tcp-format-1.json")


def test_a_saved_tcp_result_names_its_clock_and_its_provocation(tcp, shown):
    text = shown(tcp)
    assert "provoked-on 512 MiB 6 MiB 482 us 143982 421 0 844" in text
    assert "provoked-off 512 MiB off 341 ms 655197 0 5719 849" in text
    assert "Before and after, provoked, on the instruction clock" in text
    assert "Nothing collapsed in plain-on, iperf3-on" in text


def test_goodput_leaves_out_the_first_cycle_and_each_first_second():
    samples = [
        {"cycle": cycle, "phase": phase, "second": second, "bytes": size, "seconds": 1.0}
        for cycle, phase, second, size in [
            (1, "fast", 2, 10**9),
            (2, "fast", 1, 10**9),
            (2, "fast", 2, 10**6),
            (2, "slow", 2, 10**9),
            (3, "fast", 2, 3 * 10**6),
        ]
    ]
    assert tcp_summary.goodput_mbit({"workload": "reader", "samples": samples}) == 16
    assert tcp_summary.goodput_mbit({"workload": "reader", "samples": samples[:2]}) is None


def test_no_gain_is_claimed_when_nothing_collapsed(tcp, shown):
    for run in tcp["runs"]:
        run["counters"] |= {"TcpExtTCPRcvCollapsed": 0, "TcpExtTCPCollapseSlice": 0}
    text = shown(tcp)
    assert "Nothing collapsed in provoked-off, provoked-on" in text
    assert "Before and after" not in text


def test_text_in_a_file_stays_text(tcp, shown):
    tcp["environment"]["kernel"] = "[bold]6.12[/x]:smile:\x1b[2J"
    tcp["skipped"] = {"[red]": "[/red]"}
    text = shown(tcp)
    assert "[bold]6.12[/x]:smile:" in text
    assert "Not run: [red]: [/red]" in text
    assert "\x1b" not in text


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_saved_again_on_windows_opens(tcp, shown, encoding):
    assert shown(json.dumps(tcp, indent=2).replace("\n", "\r\n").encode(encoding)) == shown(tcp)


@pytest.mark.parametrize(
    ("damage", "complaint"),
    [
        (lambda saved: json.dumps(saved).encode()[:500], "cut short"),
        (lambda saved: b"\xff\x00\xfe", "not JSON"),
        (lambda saved: [saved], "not a benchmark result"),
        (lambda saved: {"format_version": 1}, "not a benchmark result"),
        (lambda saved: saved | {"format_version": 2}, "upgrade nostall"),
        (lambda saved: saved | {"harness": "other"}, "another harness"),
        (lambda saved: saved | {"runs": [{}]}, "damaged"),
        (lambda saved: bytes(result.MAX_FILE_BYTES + 1), "over 64 MiB"),
    ],
)
def test_a_bad_file_is_refused_with_the_cause(tcp, shown, damage, complaint):
    with pytest.raises(NostallError, match=complaint):
        shown(damage(tcp))


@pytest.mark.parametrize(
    ("nanoseconds", "text"),
    [(512, "512 ns"), (999_700, "1 ms"), (483_210, "483 us"), (2.5e9, "2.5 s"), (None, "no call")],
)
def test_durations(nanoseconds, text):
    assert tables.duration(nanoseconds) == text
