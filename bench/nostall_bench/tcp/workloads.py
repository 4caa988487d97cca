# SPDX-License-Identifier: GPL-2.0-only
"""Driving a row's traffic over a path, and the bystander beside it."""

import contextlib
import json
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from nostall import process
from nostall.errors import NostallError
from nostall_bench.result import Record
from nostall_bench.tcp.network import SENDER_ADDRESS, SENDER_ADDRESS_V6, Namespace, Network
from nostall_bench.tcp.rows import Row


def drive(network: Network, row: Row) -> Record:
    if row.scripted:
        module = f"{__package__}.hostile"
        output = network.receiver.run(
            sys.executable, "-P", "-m", module, row.workload, row.buffer_bytes
        )
        return {"script": json.loads(output)}
    if row.reorder_percent:
        network.reorder(row.reorder_percent)
    if row.trigger == "mtu-drop":
        network.use_jumbo_frames()
    return {"samples": (_run_iperf3 if row.workload == "iperf3" else _run_reader)(network, row)}


@contextlib.contextmanager
def bystander(place: Namespace, seconds: int) -> Iterator[Record]:
    """It stops before the traffic does, so it does not see the sockets being torn down."""
    place.ip("link set lo up")
    with process.background(
        *place.command(*_script("bystander"), seconds), stdout=subprocess.PIPE
    ) as child:
        assert child.stdout
        if not child.stdout.readline():
            raise NostallError("the bystander did not start: see its message above")
        record: Record = {}
        yield record
        record.update(json.load(child.stdout))


def _script(name: str) -> list[process.Argument]:
    """These need only the standard library, and start faster without more."""
    return [sys.executable, "-I", "-S", Path(__file__).with_name(f"{name}.py")]


def _sender(row: Row) -> str:
    return SENDER_ADDRESS_V6 if row.ipv6 else SENDER_ADDRESS


def _reader_options(row: Row) -> list[process.Argument]:
    options: list[process.Argument] = [
        *("--cycles", row.cycles, "--flows", row.flows, f"--slow-percent={row.slow_percent}"),
        *("--fast-seconds", row.fast_seconds, "--slow-seconds", row.slow_seconds),
    ]
    if row.trigger == "small-writes":
        options += ["--small-writes"]
    elif row.trigger == "lower-rcvbuf":
        options += ["--slow-rcvbuf", row.buffer_bytes // 2]
    return options


def _run_reader(network: Network, row: Row) -> list[Record]:
    serve = network.sender.command(
        *(*_script("daemon"), "--address", _sender(row)),
        *("--flows", row.flows, "--seconds", row.seconds + 3600),
    )
    on_slowing = {"offloads-off": network.provoke, "mtu-drop": network.drop_path_mtu}
    samples = []
    with process.background(*serve, stdout=subprocess.PIPE) as server:
        assert server.stdout
        if not (port := server.stdout.readline().strip()):
            raise NostallError("the sending daemon did not start: see its message above")
        read = network.receiver.command(
            *_script("reader"), _sender(row), port, *_reader_options(row)
        )
        with process.background(*read, stdout=subprocess.PIPE) as client:
            assert client.stdout
            for line in client.stdout:
                samples.append(json.loads(line))
                if len(samples) == row.fast_seconds and row.trigger in on_slowing:
                    on_slowing[row.trigger]()
                if len(samples) == row.seconds:
                    return samples
    raise NostallError("the reader failed: see its message above")


def _run_iperf3(network: Network, row: Row) -> list[Record]:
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
                "iperf3", "--client", _sender(row), "--reverse", "--json", "--time", row.seconds
            )
        )
        if "error" in report:
            raise NostallError(f"iperf3 failed: {report['error']}")
    return [
        {"second": second, "bytes": interval["sum"]["bytes"], "seconds": interval["sum"]["seconds"]}
        for second, interval in enumerate(report["intervals"], start=1)
    ]
