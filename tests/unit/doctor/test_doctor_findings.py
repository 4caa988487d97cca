# SPDX-License-Identifier: GPL-2.0-only
"""The doctor's rules, ranking and screen, on made-up readings. tests/kernel plants each."""

import socket
from collections import Counter

import pytest
from click.testing import CliRunner

from flow_recordings import MACHINE, recorded_flows
from nostall.cli.doctor import doctor
from nostall.doctor import display, examination
from nostall.doctor.check import Scene, Seen
from nostall.doctor.checks import CHECKS
from nostall.doctor.checks.disk import crypt, dirty_pages
from nostall.doctor.checks.host import cgroup_cpu, cgroup_memory, conntrack, udp_buffers, udp_memory
from nostall.doctor.checks.tcp import listeners, memory, patch, ports, syns
from nostall.flows.diag import Queue, Socket
from nostall.flows.records import Memory
from nostall.flows.report import Report
from nostall.flows.rules.limits import Cause
from nostall.proc import cgroups, counters, disks, files, links, namespaces, owners, pressure
from nostall.sysctl.files.profiles import COLLAPSE_LIMIT_KEY

CALM = Memory(1 << 20, (100 << 20, 200 << 20, 300 << 20), False)
PORT_80 = Socket(socket.AF_INET, (80).to_bytes(2, "big") + bytes(46))
CARD = links.Link("eth0", 0, 0, 0, 0, 0, 0)
FLOWS = recorded_flows()
PASSING = [check for check in CHECKS if not check.standing]
COLLAPSED = "TcpExtTCPRcvCollapsed"
RMEM, LIMIT = (files.numbers, "net.ipv4.tcp_rmem"), (files.number, COLLAPSE_LIMIT_KEY)
HEALTHY = {
    counters.with_ipv6: Counter(),
    counters.backlog_drops: 0,
    links.links: {2: CARD},
    links.qdiscs: {},
    links.neighbour_tables: {},
    listeners.listeners: [],
    memory.memory: CALM,
    ports.use: ports.Use(32768, 60999),
    conntrack.drops: 0,
    udp_buffers.dropping: {},
    udp_memory.used: 0,
    cgroup_cpu.quotas: {},
    cgroup_memory.usage: {},
    pressure.waited_us: dict.fromkeys(pressure.RESOURCES, 0),
    disks.totals: {},
    disks.physical: [],
    dirty_pages.dirty: dirty_pages.Dirty(0, 100, 200),
    owners.blocked: [],
    (owners.of_socket, 1): None,
    (files.number, "net.core.somaxconn"): 4096,
    (files.number, "net.netfilter.nf_conntrack_count"): 10,
    (files.number, conntrack.MOST): 65536,
    (files.sysctl, ports.RESERVED): "",
    RMEM: (4096, 131072, 6 << 20),
    LIMIT: None,
}


@pytest.fixture(autouse=True)
def nothing_is_read(monkeypatch):
    monkeypatch.setattr("nostall.doctor.check.read", lambda _, wanted: pytest.fail(str(wanted)))


def judged(after=(), before=(), causes=(), checks=(*PASSING, patch.CHECK)):
    def readings(changes):
        merged = HEALTHY | dict(changes)
        return {key if isinstance(key, tuple) else (key,): value for key, value in merged.items()}

    flows = [next(flow for flow in FLOWS if flow.cause is cause) for cause in causes]
    scene = Scene(MACHINE, 3, Report(3, len(flows), flows, []), everywhere=[])
    seen = Seen(namespaces.OWN, scene, readings(before), readings(after))
    scene.everywhere.append(seen)
    return examination.judge(examination.Look(seen, [], {}), checks)


def codes(result):
    return [finding.code for finding in result.findings]


def counted(**counts):
    return {counters.with_ipv6: Counter(counts)}


def screen(result):
    return " ".join(" ".join(display.lines(result, 3)).split())


def test_an_all_clear_says_what_was_looked_at_and_what_traffic_there_was():
    busy = counted(TcpInSegs=900, TcpOutSegs=100, TcpRetransSegs=2, TcpPassiveOpens=5)
    text = screen(judged(busy, causes=[Cause.PATH, Cause.WRITER, Cause.PEER, Cause.LOSS]))
    assert "No problem found in 3 s." in text
    assert "Looked at: conntrack, the neighbour tables," in text
    assert "4 open and 5 new TCP connections, 1000 segments of which 2 were sent again" in text
    assert "too little" not in text
    assert "too little to judge" in screen(judged())


def test_errors_that_no_check_explains_are_shown_and_are_no_all_clear():
    result = judged(counted(TcpInErrs=7) | {links.links: {2: CARD._replace(receive_errors=3)}})
    assert (codes(result), result.unexplained) == (
        [],
        {"TcpInErrs": 7, "receive errors on eth0": 3},
    )
    assert "No cause found in 3 s." in screen(result)
    assert "no check explains it: 7 TcpInErrs, 3 receive errors on eth0." in screen(result)


def test_everything_at_once_is_ranked_and_fits_a_screen(monkeypatch):
    monkeypatch.setenv("COLUMNS", "100")
    full = {listeners.listeners: [Queue(PORT_80, 1, 129, 128, 0)]}
    after = {
        **counted(**{COLLAPSED: 9}),
        ports.use: ports.Use(32768, 60999, "192.0.2.1:80", 28000),
        (files.number, "net.netfilter.nf_conntrack_count"): 65000,
        memory.memory: CALM._replace(pressure=True),
    }
    result = judged(after | full, full, [Cause.TCP_WMEM, Cause.TCP_MEM])
    worst = ["conntrack", "ports", "listen-overflow", "memory-pressure", "collapse", "slow-flows"]
    assert codes(result) == worst
    assert all(finding.advice.command for finding in result.findings)
    assert "Also: collapse, slow-flows." in screen(result)
    assert len("\n".join(display.lines(result, 3)).splitlines()) <= 30


@pytest.mark.parametrize(
    "name", ["TcpExtListenOverflows", "TcpExtTCPMemoryPressures", COLLAPSED, "UdpRcvbufErrors"]
)
def test_a_counter_is_a_finding_only_while_it_rises(name):
    old, rising = (judged(counted(**{name: n}), counted(**{name: 7})) for n in (7, 8))
    assert (codes(old), list(old.since_boot.values())) == ([], [7])
    assert (len(rising.findings), rising.since_boot) == (1, {})


def test_a_queue_that_was_full_for_a_moment_is_no_finding():
    assert codes(judged({listeners.listeners: [Queue(PORT_80, 1, 129, 128, 0)]})) == []


def test_loss_is_a_finding_only_when_most_flows_have_it():
    assert codes(judged(causes=[Cause.LOSS, Cause.PATH, Cause.PEER])) == []
    assert codes(judged(causes=[Cause.LOSS, Cause.LOSS, Cause.PEER])) == ["loss"]


def test_repeated_answers_to_a_port_scan_are_not_lost_syns():
    assert codes(judged(counted(TcpExtTCPSynRetrans=500) | {syns.unanswered: []})) == []


def test_a_cards_ring_is_named_and_explains_its_drops():
    result = judged({links.links: {2: CARD._replace(received=990, ring_drops=10)}})
    (finding,) = result.findings
    assert "eth0 dropped 10 of 1000 packets" in finding.evidence
    assert (finding.advice.command, result.unexplained) == ("ethtool -g eth0", {})


@pytest.mark.parametrize(
    ("use", "settings"),
    [
        (ports.Use(32768, 60999, "a", 15000), "ip_local_port_range='32768 65535'"),
        (ports.Use(1024, 30000, "a", 15000), "ip_local_port_range='1024 65535'"),
        (ports.Use(32768, 60999, "a", 15000, in_time_wait=14000), "tcp_tw_reuse=1"),
    ],
)
def test_the_port_range_is_never_narrowed_or_taken_down_among_servers(use, settings):
    (finding,) = judged({ports.use: use}).findings
    assert finding.advice.command == f"nostall sysctl apply net.ipv4.{settings}"


def test_a_cgroup_that_its_page_cache_fills_or_a_rare_throttle_is_no_finding():
    def cgroup(hits, periods, throttled):
        return {
            cgroup_memory.usage: {"/a": cgroups.Memory(hits, 0.01, 0)},
            cgroup_cpu.quotas: {"/a": cgroups.Cpu(50000, 100000, periods, throttled)},
            (owners.in_cgroup, "/a"): None,
        }

    assert codes(judged(cgroup(99, 30, 3), cgroup(0, 0, 0))) == []
    (finding,) = judged(cgroup(99, 30, 25), cgroup(0, 0, 0)).findings
    assert finding.advice.command == "echo 100000 100000 | tee /sys/fs/cgroup/a/cpu.max"


def test_a_fast_disk_that_is_never_idle_is_not_saturated():
    def disk(requests, waited_ms):
        totals = {"sda": disks.Totals(requests, 0, waited_ms, 3000 * bool(requests))}
        return {disks.totals: totals, disks.physical: ["sda"], crypt.stacks: []}

    assert codes(judged(disk(300_000, 24_000), disk(0, 0))) == []
    assert codes(judged(disk(600, 24_000), disk(0, 0))) == ["disk"]


def test_pressure_is_one_line():
    waited = {pressure.waited_us: {"cpu": 2_400_000, "memory": 600_000, "io": 100_000}}
    (finding,) = judged(waited).findings
    assert finding.evidence == "Tasks waited for memory 20% and for a CPU 80% of the time."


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
    now = counted(**{COLLAPSED: after}) | {RMEM: (1, 2, mib << 20), LIMIT: limit}
    result = judged(now, counted(**{COLLAPSED: before}))
    assert result.as_json(3)["patches"]["tcp"]["helps"] == helps


@pytest.mark.parametrize("reader", [key for key in HEALTHY if key is not counters.with_ipv6])
def test_a_reading_that_fails_costs_only_the_checks_that_need_it(reader):
    refused = {reader: PermissionError(13, "Permission denied", "/proc/x")}
    result = judged(refused, refused)
    assert len(result.unchecked) <= 2
    assert all(
        text.endswith("/proc/x cannot be read (Permission denied)") for text in result.unchecked
    )
    assert len(result.checked) >= len(judged().checked) - 2


@pytest.mark.parametrize("text", ["soon", "0", "8 weeks", "1e9", ""])
def test_a_bad_time_to_wait_is_refused_with_examples(text):
    done = CliRunner().invoke(doctor, [f"--wait={text}"])
    assert (done.exit_code, "such as 90s, 30m, 8h" in done.output) == (2, True)
