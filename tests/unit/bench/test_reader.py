# SPDX-License-Identifier: GPL-2.0-only
"""The reader's schedule, on a made-up clock."""

import socket
import types

import pytest

from nostall_bench.net import reader


class Link:
    """Flows that deliver up to 1000 bytes in each quarter of a second."""

    def __init__(self):
        self.now = 0.0

    def sleep(self, seconds):
        self.now += seconds

    def begin(self, phase):
        self.phase = phase

    def queued(self):
        return 7 if self.phase == "slow" else 0

    def received(self):
        return 0

    def read(self, most, timeout):
        assert timeout > 0
        self.now += 0.25
        return min(most, 1000)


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
    assert [sample["queued"] for sample in samples] == [0, 0, 7, 7, 7] * 2


def test_a_closed_connection_is_an_error_not_a_zero():
    near, far = socket.socketpair()
    far.close()
    with near, pytest.raises(ConnectionError):
        reader.Flows([near], small_writes=False, slow_rcvbuf=0).read(1, 1)


def test_flows_share_the_quota():
    pairs = [socket.socketpair() for _ in range(3)]
    for _, far in pairs:
        far.send(bytes(100))
    flows = reader.Flows([near for near, _ in pairs], small_writes=False, slow_rcvbuf=0)
    assert flows.read(90, 1) == 90
    assert flows.queued() == 210
    assert all(65 < len(near.recv(100)) < 75 for near, _ in pairs)
