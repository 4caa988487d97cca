# SPDX-License-Identifier: GPL-2.0-only
"""The harnesses as guests on somebody's machine: they leave it as it was, however they end."""

import json
import signal
import subprocess
import time
from pathlib import Path

import pytest

from booted import KERNEL
from nostall import process
from nostall.errors import NostallError
from nostall.process import run
from nostall_bench.connect.settings import ConnectSettings
from nostall_bench.harness import of as harness_of
from nostall_bench.net import tuning
from nostall_bench.net.network import SENDER_ADDRESS, long_path
from nostall_bench.priority.settings import PrioritySettings
from nostall_bench.run import leftovers, measuring
from nostall_bench.sendbuf import settings as sendbuf

SLOW = {
    "sendbuf": ("sendbuf", "--seconds=600", "--buffer-mib=1"),
    "crypt": ("crypt", "--published", "--disk=hardirq", "--disk-mib=4", "--milliseconds=600000"),
}
WORKER = {"sendbuf": b"reader.py", "crypt": b"fio\0"}


def running(sign):
    def command(file):
        try:
            return file.read_bytes()
        except OSError:
            return b""

    return any(sign in command(file) for file in Path("/proc").glob("[0-9]*/cmdline"))


def machine_state():
    return [
        run("ip", "netns", "list"),
        Path("/proc/sys/net/ipv4/tcp_mem").read_text(),
        tuning.HYSTART.read_text(),
        sorted(Path("/sys/block").iterdir()),
        [running(sign) for sign in (*WORKER.values(), b"daemon.py", b"nginx")],
        leftovers.NOTES.exists(),
    ]


@pytest.fixture(autouse=True)
def before():
    state = machine_state()
    yield state
    assert machine_state() == state


@pytest.mark.parametrize(
    ("harness", "ending"),
    [
        ("sendbuf", signal.SIGKILL),
        ("crypt", signal.SIGKILL),
        ("sendbuf", signal.SIGTERM),
        pytest.param("sendbuf", signal.SIGINT, marks=pytest.mark.long),
        pytest.param("crypt", signal.SIGINT, marks=pytest.mark.long),
        pytest.param("crypt", signal.SIGTERM, marks=pytest.mark.long),
    ],
)
def test_a_run_that_is_stopped_leaves_nothing(before, harness, ending, tmp_path):
    command = "nostall", "bench", *SLOW[harness], "--out", tmp_path / "result.json"
    with process.background(*command) as bench:
        while not running(WORKER[harness]):
            assert bench.poll() is None
            time.sleep(0.5)
        with pytest.raises(NostallError, match="is running here"), leftovers.sole_run():
            pass
        bench.send_signal(ending)
        assert bench.wait() != 0
    if ending == signal.SIGKILL:
        assert machine_state() != before
        with leftovers.sole_run():
            pass
    assert machine_state() == before


def figures_of(settings):
    measured = measuring.measure(settings)
    kind = harness_of(settings).summary
    assert kind.verdict(measured)
    assert {each.variant for each in kind.series(measured)} == set(settings.variants)
    return {run["variant"]: run for run in measured["runs"]}


def test_sendbuf_runs_with_and_without_the_setting():
    runs = figures_of(sendbuf.SendbufSettings(rounds=1, rtt_ms=20, seconds=2, buffer_mib=1))
    assert [run["sysctls"][sendbuf.KEY] for run in runs.values()] == ["4294967295", "131072"]
    assert all(sum(sample["bytes"] for sample in run["samples"]) for run in runs.values())


def test_priority_gets_its_urgent_response_from_nginx():
    runs = figures_of(PrioritySettings(rounds=1, lead_seconds=1, queue_ms=200))
    algorithms = [run["sysctls"]["net.ipv4.tcp_congestion_control"] for run in runs.values()]
    assert algorithms == ["cubic", "bbr"]
    assert all(run["bulk_bytes"] and run["urgent_seconds"] >= 0.05 for run in runs.values())


@pytest.mark.skipif(KERNEL < (6, 1), reason="this kernel has no IP_LOCAL_PORT_RANGE")
def test_connect_fills_nine_tenths_of_the_range():
    runs = figures_of(ConnectSettings(rounds=1, ports=200))
    assert {name: run["ports"] for name, run in runs.items()} == {
        "default": 200,
        "wider-range": 400,
        "socket-option": 200,
    }
    assert {run["bands"][-1]["connections"] for run in runs.values()} == {180}


@pytest.mark.long
def test_the_daemon_and_the_reader_on_two_hosts(tmp_path):
    with long_path(20, 20) as network:
        serve = network.sender.command("nostall", "bench", "daemon", "--address", SENDER_ADDRESS)
        with process.background(*serve, stderr=subprocess.PIPE) as daemon:
            assert "Listening" in daemon.stderr.readline()
            shown = run(
                # Unlike `ip netns exec`, this leaves bpftrace its /sys/kernel/tracing.
                *("nsenter", f"--net=/run/netns/{network.receiver.name}"),
                *("nostall", "bench", "reader", SENDER_ADDRESS, "--cycles=1"),
                *("--fast-seconds=2", "--slow-seconds=1", "--out", tmp_path / "result.json"),
            )
            assert daemon.wait() == 0
    assert "the reader's bytes and the kernel's agree" in shown
    (measured,) = json.loads((tmp_path / "result.json").read_text())["runs"]
    assert measured["counters"]["TcpActiveOpens"] == 1
    assert measured["latency"]["histogram"]
