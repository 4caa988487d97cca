# SPDX-License-Identifier: GPL-2.0-only
"""The reader's schedule, on a made-up clock."""

import types

import pytest

from nostall_bench.tcp import reader


class Link:
    """A socket that delivers up to 1000 bytes in each quarter of a second."""

    def __init__(self):
        self.now = 0.0

    def sleep(self, seconds):
        self.now += seconds

    def settimeout(self, seconds):
        assert seconds > 0

    def recv_into(self, buffer, size):
        self.now += 0.25
        return min(size, 1000)


@pytest.fixture
def link(monkeypatch):
    made = Link()
    clock = types.SimpleNamespace(monotonic=lambda: made.now, sleep=made.sleep)
    monkeypatch.setattr(reader, "time", clock)
    return made


@pytest.mark.parametrize(("percent", "slow_bytes"), [(5, 200), (0, 0), (100, 4000)])
def test_slow_seconds_read_a_share_of_the_best(link, percent, slow_bytes):
    samples = list(reader.oscillate(link, 2, 3, percent, cycles=2))
    assert [sample["bytes"] for sample in samples] == ([4000] * 2 + [slow_bytes] * 3) * 2
    assert [sample["second"] for sample in samples] == [1, 2, 1, 2, 3] * 2
    assert {sample["seconds"] for sample in samples} == {1}


def test_a_closed_connection_is_an_error_not_a_zero(link):
    link.recv_into = lambda buffer, size: 0
    with pytest.raises(ConnectionError):
        next(reader.oscillate(link, 1, 1, 5, 1))
