# SPDX-License-Identifier: GPL-2.0-only
"""`nostall trace` under a known load: its counts must be the kernel's. They run on any flavour."""

import contextlib
import errno
import json
import os
import queue
import re
import socket
import subprocess
import sys
import threading
from pathlib import Path

import pytest
from click.testing import CliRunner

import disks
from booted import HAS_KFUNC, needs_kfunc
from nostall import paths
from nostall.cli.trace import trace
from nostall.crypt import mapper
from nostall.proc import counters
from nostall.process import run
from nostall.sysctl.host import live
from nostall.trace import bpftrace, collapse, common, window
from nostall.trace.bpftrace import TracerError
from nostall_bench.tcp.flight import Flight
from nostall_bench.tcp.peer import FIN, KERNEL, MSS, PEER, PEER_PORT, RST, WARM_UP, Peer
from nostall_bench.tcp.traffic import hostile

BUFFER = 8 << 20
REMOTE = f"{PEER}:{PEER_PORT}"


@pytest.fixture
def traced(monkeypatch):
    """Run a tool with `load` in place of its wait."""

    def invoke(tool, load):
        monkeypatch.setattr(common, "wait", lambda seconds: load() or seconds)
        done = CliRunner().invoke(trace, [tool, "--json"], catch_exceptions=False)
        seen = json.loads(done.output)
        assert done.exit_code == seen["found"]
        print(os.uname().release, {k: v for k, v in seen.items() if k != "histograms"})
        return seen

    return invoke


@pytest.fixture
def without(monkeypatch):
    """As if these functions were inlined."""

    def hide(*hidden):
        def require(*names, **_):
            if set(names) & set(hidden):
                raise TracerError(f"{names[0]}() is inlined")

        monkeypatch.setattr(common, "require_functions", require)

    return hide


@pytest.fixture
def overflow(netns):
    with contextlib.closing(Peer()) as peer:
        yield lambda: hostile.run(peer, "overlaps", BUFFER) and None


def test_collapse_counts_each_overflow_and_names_the_connection(traced, overflow):
    seen = traced("collapse", overflow)
    assert seen["counts"]["overflows"] == seen["kernel_counts"]["TcpExtPruneCalled"] > 0
    (event,) = seen["worst"]
    assert event["local"].startswith(f"{KERNEL}:")
    assert (event["remote"], event["pid"], event["uid"]) == (REMOTE, os.getpid(), 0)
    assert event["queued_bytes"] > event["buffer_bytes"] == BUFFER
    assert seen["found"] == (event["ns"] >= collapse.STALL_NS)


def fill_a_hole(peer):
    flood(peer, range(WARM_UP + 1, WARM_UP + 60_000, 2), 3)
    return lambda: peer.send(WARM_UP, 1)


def cover_queued_packets(peer):
    flood(peer, range(WARM_UP + 3, WARM_UP + MSS, 2), 1)
    return lambda: peer.send(WARM_UP + 2, MSS)


def end_under_a_hole(peer):
    flood(peer, range(WARM_UP + 1, WARM_UP + 30_000, 2), 1)
    return lambda: peer.send(WARM_UP, 0, FIN)


def close_unread(peer):
    flood(peer, range(WARM_UP - 1, WARM_UP + 30_000, 2), 3)
    return peer.socket.close


def acknowledge_a_window(peer):
    (flight := Flight(peer)).launch(128 << 20)
    return flight.acknowledge


def reset_a_window(peer):
    Flight(peer).launch(128 << 20)
    return lambda: peer.send(0, 0, RST)


def flood(peer, offsets, length):
    peer.connect(64 << 20)
    for offset in offsets:
        peer.send(offset, length)


@needs_kfunc
@pytest.mark.parametrize(
    ("event", "prepare"),
    {
        "hole": fill_a_hole,
        "ack": acknowledge_a_window,
        "reset": reset_a_window,
        "close": close_unread,
        "fin": end_under_a_hole,
        "cover": cover_queued_packets,
    }.items(),
)
def test_collapse_names_the_other_events(netns, event, prepare):
    seen, worst, lines = common.Trace(), collapse.WorstEvents(), queue.Queue()
    with contextlib.closing(Peer()) as peer, contextlib.ExitStack() as probes:
        happen = prepare(peer)
        local = "{}:{}".format(*peer.socket.getsockname())
        window.attach(probes, seen, lambda *line: lines.put(line))
        happen()
        # bpftrace drops the lines that it has not read when it is stopped.
        worst.add(*lines.get(timeout=60))
    assert seen.notes == []
    (found,) = worst.events()
    assert (found["event"], found["local"], found["remote"]) == (event, local, REMOTE)
    assert found["queued_bytes"] > 1 << 20


def test_collapse_says_when_it_watched_only_overflows(traced):
    notes = traced("collapse", lambda: None)["notes"]
    assert any(note.startswith("only overflows were watched") for note in notes) != HAS_KFUNC


def test_collapse_falls_back_to_another_function(traced, overflow, without):
    without(*collapse.FUNCTIONS[:2])
    seen = traced("collapse", overflow)
    assert seen["probe"] == "tcp_collapse"
    assert "tcp_try_rmem_schedule() is inlined" in seen["notes"]
    assert (seen["worst"][0]["pid"], seen["worst"][0]["remote"]) == (os.getpid(), REMOTE)


def test_collapse_falls_back_to_the_counters(traced, overflow, without):
    without(*collapse.FUNCTIONS)
    seen = traced("collapse", overflow)
    assert seen["probe"] is None
    assert seen["kernel_counts"]["TcpExtTCPRcvCollapsed"] > 0
    assert "only probes can tell" in seen["verdict"]


def test_collapse_keeps_its_histogram_in_a_file_while_it_runs(overflow, tmp_path, monkeypatch):
    def write(path, content):
        reports.append(
            dict(re.findall(r"(?m)^nostall_tcp_overflow_seconds_(\S+) (\S+)", content.decode()))
        )
        if len(reports) == 1:
            with counters.rise() as risen:
                overflow()
            pruned.append(risen["TcpExtPruneCalled"])
        elif reports[-1] == reports[-2] != reports[0]:
            raise SystemExit(143)  # as SIGTERM does
        assert len(reports) < 60

    reports, pruned = [], []
    monkeypatch.setattr(collapse, "REPORT_SECONDS", 2)
    monkeypatch.setattr(paths, "write", write)
    words = ["collapse", "--prometheus", str(tmp_path / "a.prom")]
    assert CliRunner().invoke(trace, words, catch_exceptions=False).exit_code == 143
    first, last = reports[0], reports[-1]
    print(last)
    assert (first.keys(), first["count"]) == (last.keys(), "0")
    assert int(last["count"]) == int(last['bucket{le="+Inf"}']) == pruned[0] > 0
    assert float(last["sum"]) > 0


def test_crypt_counts_each_request_in_each_part(traced):
    def load():
        for node in nodes:
            for number in range(20):
                disks.write(node, number * 4096, bytes(4096))
                disks.read(node, number * 4096, 4096)

    with disks.null_disk("hardirq") as disk, contextlib.ExitStack() as volumes:
        nodes = [volumes.enter_context(disks.volume(name, disks.table_for(disk))) for name in "ab"]
        if mapper.inline_status("b").on is not None:
            mapper.set_inline("b", True)
        seen = traced("crypt", load)
    assert seen["counts"] == seen["kernel_counts"] == {"requests": 80}
    assert [sum(b["count"] for b in part) for part in seen["histograms"].values()] == [80] * 3
    assert min(seen["mean_ns"].values()) > 0


@pytest.mark.parametrize("tracer", ["bpftrace", pytest.param("bcc", marks=pytest.mark.long)])
def test_connect_counts_each_call_and_those_without_a_port(traced, netns, monkeypatch, tracer):
    if tracer != "bcc":
        monkeypatch.setitem(sys.modules, "bcc", None)
    run("ip", "link", "set", "lo", "up")
    live.path_of("net.ipv4.ip_local_port_range").write_text("2000 2019")

    def load():
        for family, listening, address in (
            (socket.AF_INET, "127.0.0.1", "127.0.0.1"),
            (socket.AF_INET6, "::1", "::1"),
            (socket.AF_INET6, "127.0.0.2", "::ffff:127.0.0.2"),
        ):
            with contextlib.ExitStack() as kept:
                own = socket.AF_INET6 if ":" in listening else socket.AF_INET
                kept.enter_context(socket.create_server((listening, 1000), family=own))
                clients = [kept.enter_context(socket.socket(family)) for _ in range(23)]
                results = [client.connect_ex((address, 1000)) for client in clients]
                assert results == [0] * 20 + [errno.EADDRNOTAVAIL] * 3
        # The same error, for want of a source address and not of a port.
        live.write("net/ipv6/conf/lo/disable_ipv6", "1")
        with socket.socket(socket.AF_INET6) as client:
            assert client.connect_ex(("::1", 1000)) == errno.EADDRNOTAVAIL

    seen = traced("connect", load)
    assert seen["probe"] == f"tcp_v4_connect and tcp_v6_connect, with {tracer}"
    assert seen["counts"] == {"calls": 70, "no_port": 9}
    assert seen["kernel_counts"] == {"TcpActiveOpens": 60}
    assert "found no free port" in seen["verdict"]


def test_a_tracer_that_was_busy_when_told_to_stop_still_stops(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    os.mkfifo("pipe")
    script = 'BEGIN { @kept = count(); printf("hello"); cat("pipe"); }'
    script += " interval:s:30 { @overlooked = count(); exit(); }"
    with bpftrace.running(script) as maps:
        # It reads the pipe from this open until the close, and the signal comes in between.
        threading.Timer(2, os.close, [os.open("pipe", os.O_WRONLY)]).start()
    assert (maps["@kept"], maps.get("@overlooked", 0)) == (1, 0)


def test_the_tracers_own_error_is_passed_on_whole():
    script = "BEGIN {\n" + "".join(f'$v{n} = 1; $v{n} = "text";\n' for n in range(12)) + "}"
    own = subprocess.run(
        ["bpftrace", "--no-warnings", "-e", script], capture_output=True, text=True
    )
    with pytest.raises(TracerError) as raised, bpftrace.running(script):
        pass
    assert len(own.stderr) > 1000
    assert str(raised.value).endswith(f"It said:\n{own.stderr.rstrip()}")


@pytest.mark.long
@pytest.mark.parametrize("name", ["collapse", "crypt", "connect"])
def test_each_script_runs_by_itself(name):
    run("modprobe", "dm-crypt")
    assert run("bpftrace", "-c", "/bin/true", Path(common.__file__).with_name(f"{name}.bt"))
