# SPDX-License-Identifier: GPL-2.0-only
"""Result files and their tables."""

import json

import pytest

from nostall.errors import NostallError
from nostall.units import show_ns
from nostall_bench import result


@pytest.fixture
def tcp(saved_result):
    return saved_result("tcp")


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
        (lambda saved: saved | {"format_version": 2}, "newer nostall"),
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
    [(512, "512 ns"), (999_700, "1 ms"), (483_210, "483 us"), (2.5e9, "2.5 s")],
)
def test_durations(nanoseconds, text):
    assert show_ns(nanoseconds) == text
