# SPDX-License-Identifier: GPL-2.0-only
"""Running the TCP cases and collecting their raw samples."""

import contextlib
import json
import subprocess
import sys
from dataclasses import asdict
from pathlib import Path

from nostall import process
from nostall.errors import NostallError
from nostall.progress import say
from nostall.sysctl import live, profiles
from nostall.trace.latency import trace_latency
from nostall_bench import environment
from nostall_bench.result import Record
from nostall_bench.tcp import daemon, reader
from nostall_bench.tcp.network import SENDER_ADDRESS, Namespace, Network, long_path
from nostall_bench.tcp.settings import CASES, Case, TcpSettings

HYSTART = Path("/sys/module/tcp_cubic/parameters/hystart")
RECORDED_KEYS = ("rmem", "wmem", "notsent_lowat", "congestion_control")


def run(settings: TcpSettings) -> tuple[list[Record], dict[str, str]]:
    """Return the runs, and the reason for each case that could not run."""
    process.require("bpftrace", "ethtool", "ip", "iperf3", "nstat", "sysctl", "tc")
    patched = live.path_of(profiles.COLLAPSE_LIMIT_KEY).exists()
    skipped = {
        name: f"this kernel has no {profiles.COLLAPSE_LIMIT_KEY}"
        for name in settings.cases
        if CASES[name].limited and not patched
    }
    # Three hosts share one kernel's TCP memory here, and its pressure is not what we measure.
    tcp_mem = " ".join([str(environment.memory_pages() * 3 // 4)] * 3)
    with contextlib.ExitStack() as undo:
        undo.enter_context(live.temporarily(live.path_of("net.ipv4.tcp_mem"), tcp_mem))
        # HyStart leaves slow start early, and at 300 ms cubic then needs minutes to fill the path.
        undo.enter_context(live.temporarily(HYSTART, "0"))
        runs = [
            _run_case(name, settings, patched) for name in settings.cases if name not in skipped
        ]
    return runs, skipped


def _run_case(name: str, settings: TcpSettings, patched: bool) -> Record:
    case = CASES[name]
    say(f"tcp: {name}")
    with long_path(settings.rtt_ms, settings.rate_mbit) as network:
        for end in (network.sender, network.receiver):
            _tune(end, case, settings.limit, patched)
        with trace_latency("collapse.bt") as latency:
            if case.workload == "reader":
                samples = _run_reader(network, settings, name)
            else:
                samples = _run_iperf3(network, settings.cycle_seconds)
        return {
            "case": name,
            **asdict(case),
            "sysctls": _sysctls(network.receiver, patched)
            | {"hystart": HYSTART.read_text().strip()},
            "samples": samples,
            "counters": network.receiver.tcp_counters(),
            "sender_counters": network.sender.tcp_counters(),
            "latency": latency,
        }


def _tune(end: Namespace, case: Case, limit: int | None, patched: bool) -> None:
    if case.profile:
        end.run("sysctl", "--load", profiles.LONG_FAT_PATH)
    values = ["net.ipv4.tcp_congestion_control=cubic"]
    if case.limited and limit is None:
        end.run("sysctl", "--load", profiles.COLLAPSE_LIMIT)
    elif patched:
        values.append(f"{profiles.COLLAPSE_LIMIT_KEY}={limit if case.limited else 0}")
    end.run("sysctl", *values)


def _sysctls(end: Namespace, patched: bool) -> dict[str, str]:
    keys = [f"net.ipv4.tcp_{key}" for key in RECORDED_KEYS]
    if patched:
        keys.append(profiles.COLLAPSE_LIMIT_KEY)
    values = end.run("sysctl", "--values", *keys).splitlines()
    values.append(live.path_of("net.ipv4.tcp_mem").read_text())
    return {
        key: " ".join(value.split())
        for key, value in zip([*keys, "net.ipv4.tcp_mem"], values, strict=True)
    }


def _script(file: str | None) -> list[process.Argument]:
    """The daemon and the reader need only the standard library, and start faster without more."""
    assert file
    return [sys.executable, "-I", "-S", file]


def _run_reader(network: Network, settings: TcpSettings, name: str) -> list[Record]:
    lifetime = settings.reader_seconds + 3600
    serve = network.sender.command(
        *_script(daemon.__file__), "--address", SENDER_ADDRESS, "--seconds", lifetime
    )
    samples = []
    with process.background(*serve, stdout=subprocess.PIPE) as server:
        assert server.stdout
        if not (port := server.stdout.readline().strip()):
            raise NostallError("the sending daemon did not start: see its message above")
        read = network.receiver.command(
            *(*_script(reader.__file__), SENDER_ADDRESS, port, "--cycles", settings.cycles),
            *("--fast-seconds", settings.fast_seconds, "--slow-seconds", settings.slow_seconds),
            f"--slow-percent={settings.slow_percent}",
        )
        with process.background(*read, stdout=subprocess.PIPE) as client:
            assert client.stdout
            for line in client.stdout:
                samples.append(sample := json.loads(line))
                if sample["second"] == 1:
                    phase, cycle = sample["phase"], sample["cycle"]
                    say(f"tcp: {name}: cycle {cycle} of {settings.cycles}, {phase}")
                if CASES[name].provoked and len(samples) == settings.fast_seconds:
                    network.provoke()
                if len(samples) == settings.reader_seconds:
                    return samples
    raise NostallError("the reader failed: see its message above")


def _run_iperf3(network: Network, seconds: int) -> list[Record]:
    serve = network.sender.command(
        "iperf3", "--server", "--one-off", "--forceflush", "--interval=0"
    )
    with process.background(*serve, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as server:
        assert server.stdout
        greeting = ""
        while "listening" not in greeting:
            if not (line := server.stdout.readline()):
                raise NostallError(f"the iperf3 server did not start: {greeting}")
            greeting += line
        # In reverse, the client's intervals count what was received.
        report = json.loads(
            network.receiver.run(
                "iperf3", "--client", SENDER_ADDRESS, "--reverse", "--json", "--time", seconds
            )
        )
        if "error" in report:
            raise NostallError(f"iperf3 failed: {report['error']}")
    return [
        {"second": second, "bytes": interval["sum"]["bytes"], "seconds": interval["sum"]["seconds"]}
        for second, interval in enumerate(report["intervals"], start=1)
    ]
