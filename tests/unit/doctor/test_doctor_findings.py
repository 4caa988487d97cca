# SPDX-License-Identifier: GPL-2.0-only
"""The doctor's ranking and its screen. tests/kernel plants each problem for real."""

import socket

import pytest

from flow_recordings import MACHINE, recorded_flows
from nostall.doctor import display, examination, findings, network, volumes
from nostall.doctor.checks import tcp_host
from nostall.doctor.tcp_state import Counts, Destination, TcpState
from nostall.errors import NostallError
from nostall.flows.diag import Listener, Socket
from nostall.flows.limits import Cause
from nostall.flows.records import Memory
from nostall.flows.sampling import Watch
from nostall.flows.tunables import HostKeys
from nostall.proc import namespaces

QUIET = Counts({}, ())
HEALTHY = TcpState(
    namespaces.OWN, QUIET, QUIET, 4096, (32768, 60999), None, 10, 65536, 6 << 20, None
)
CALM = Memory(1 << 20, (100 << 20, 200 << 20, 300 << 20), False)
PORT_80 = Socket(socket.AF_INET, (80).to_bytes(2, "big") + bytes(46))
FLOWS = recorded_flows()


def judged(stack=HEALTHY, causes=(), memory=CALM):
    connections = [next(f.connection for f in FLOWS if f.found.verdict.cause is c) for c in causes]
    watch = Watch(connections, len(connections), memory, HostKeys(), ())
    parts = [network.judge(watch, [stack], {}, MACHINE), volumes.judge([], None, MACHINE)]
    return findings.combined(parts)


def codes(result):
    return [finding.code for finding in result.findings]


def counted(name, before, after, **others):
    return HEALTHY._replace(
        before=Counts({name: before}, ()), after=Counts({name: after}, ()), **others
    )


def test_a_healthy_host_gets_a_few_lines():
    result = judged(causes=[Cause.PATH, Cause.WRITER, Cause.PEER, Cause.LOSS])
    lines = list(display.lines(result, 3))
    assert "No problem found in 3 s." in lines[0]
    assert len(lines) == 4


def test_everything_at_once_is_ranked_and_fits_a_screen(monkeypatch):
    monkeypatch.setenv("COLUMNS", "100")
    full = (Listener(PORT_80, 1, 129, 128, 0),)
    stack = HEALTHY._replace(
        before=Counts({}, full),
        after=Counts({tcp_host.COLLAPSED: 9}, full),
        destination=Destination("192.0.2.1:80", 28000),
        conntrack_count=65000,
    )
    result = judged(stack, [Cause.TCP_WMEM, Cause.TCP_MEM], CALM._replace(pressure=True))
    assert codes(result) == list(findings.BY_HARM[:6])
    assert all(finding.advice.command for finding in result.findings)
    screen = "\n".join(display.lines(result, 3))
    assert "Also: collapse, slow-flows." in screen
    assert len(screen.splitlines()) <= 30


@pytest.mark.parametrize(
    "name", ["TcpExtListenOverflows", "TcpExtTCPMemoryPressures", tcp_host.COLLAPSED]
)
def test_a_counter_is_a_finding_only_while_it_rises(name):
    old, rising = judged(counted(name, 7, 7)), judged(counted(name, 7, 8))
    assert (codes(old), list(old.since_boot.values())) == ([], [7])
    assert (len(rising.findings), rising.since_boot) == (1, {})


def test_a_queue_that_was_full_for_a_moment_is_no_finding():
    once = HEALTHY._replace(after=Counts({}, (Listener(PORT_80, 1, 129, 128, 0),)))
    assert codes(judged(once)) == []


def test_loss_is_a_finding_only_when_most_flows_have_it():
    assert codes(judged(causes=[Cause.LOSS, Cause.PATH, Cause.PEER])) == []
    assert codes(judged(causes=[Cause.LOSS, Cause.LOSS, Cause.PEER])) == ["loss"]


@pytest.mark.parametrize(
    ("before", "after", "mib", "limit", "helps"),
    [
        (0, 0, 32, None, "no"),
        (0, 0, 512, None, "maybe"),
        (0, 5, 6, None, "no"),
        (5, 5, 32, None, "maybe"),
        (5, 9, 32, None, "yes"),
        (5, 9, 32, 0, "yes"),
        (5, 9, 32, 6 << 20, "in use"),
    ],
)
def test_whether_the_tcp_patch_helps(before, after, mib, limit, helps):
    stack = counted(
        tcp_host.COLLAPSED, before, after, largest_receive_buffer=mib << 20, collapse_limit=limit
    )
    assert tcp_host.tcp_patch([stack]).helps == helps


def test_a_part_that_cannot_be_read_is_named_and_costs_no_other(monkeypatch):
    def refuse(*_):
        raise NostallError("netlink is forbidden")

    monkeypatch.setattr(network, "examine", refuse)
    monkeypatch.setattr(volumes.devices, "crypt_devices", list)
    result = examination.examine(0.5, None)
    assert result.unchecked == ["the network, since netlink is forbidden"]
    assert [verdict.helps for verdict in result.patches.values()] == ["unknown", "no"]
