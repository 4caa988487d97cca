# SPDX-License-Identifier: GPL-2.0-only
"""Driving a row's traffic over a path, and the bystander beside it."""

import contextlib
import json
import subprocess
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

from nostall import process
from nostall.errors import NostallError
from nostall_bench.net import transfer
from nostall_bench.net.network import SENDER_ADDRESS, SENDER_ADDRESS_V6, Namespace, Network
from nostall_bench.net.reader import Sample
from nostall_bench.tcp import bottleneck
from nostall_bench.tcp.rows import Row
from nostall_bench.tcp.runs import Bystander, Traffic


def drive(network: Network, row: Row) -> Traffic:
    if row.workload == "connections":
        return {"script": network.receiver.python("-m", f"{__package__}.connections")}
    if row.scripted:
        hostile = f"{__package__}.hostile", row.workload, row.buffer_bytes
        return {"script": network.receiver.python("-m", *hostile)}
    if row.reorder_percent:
        network.reorder(row.reorder_percent)
    if row.trigger == "mtu-drop":
        network.use_jumbo_frames()
    if row.workload == "iperf3":
        return _run_iperf3(network, row)
    on_slowing = {"offloads-off": network.provoke, "mtu-drop": network.drop_path_mtu}
    samples = []
    with reading(network, row) as seconds:
        for sample in seconds:
            samples.append(sample)
            if len(samples) == row.fast_seconds and row.trigger in on_slowing:
                on_slowing[row.trigger]()
    return {"samples": samples}


@contextlib.contextmanager
def beside(place: Namespace, seconds: int) -> Iterator[Bystander]:
    """The bystander. It stops before the traffic, so it does not see the sockets torn down."""
    place.ip("link set lo up")
    bystander = transfer.script("nostall_bench.tcp.traffic", "bystander.py")
    with transfer.started("bystander", place.command(*bystander, seconds)) as (_, output, _):
        record = Bystander(worst_ns=0, round_trips=0)
        yield record
        record.update(json.load(output))


def _sender(row: Row) -> str:
    return SENDER_ADDRESS_V6 if row.ipv6 else SENDER_ADDRESS


def reading(network: Network, row: Row) -> contextlib.AbstractContextManager[Iterator[Sample]]:
    options: list[process.Argument] = [
        *("--cycles", row.cycles, f"--slow-percent={row.slow_percent}"),
        *("--fast-seconds", row.fast_seconds, "--slow-seconds", row.slow_seconds),
    ]
    if row.trigger == "small-writes":
        options += ["--small-writes"]
    elif row.trigger == "lower-rcvbuf":
        options += ["--slow-rcvbuf", row.buffer_bytes // 2]
    return transfer.reading(network, row.seconds, *options, address=_sender(row), flows=row.flows)


def _run_iperf3(network: Network, row: Row) -> Traffic:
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
        with ThreadPoolExecutor(1) as pool:
            if row.compares_profiles:
                shares = pool.submit(bottleneck.observe, network.sender, row.seconds)
            # In reverse, the client's intervals count what was received.
            report = json.loads(
                network.receiver.run(
                    "iperf3", "--client", _sender(row), "--reverse", "--json", "--time", row.seconds
                )
            )
        if "error" in report:
            raise NostallError(f"iperf3 failed: {report['error']}")
    samples = [
        transfer.Interval(second=second, bytes=each["sum"]["bytes"], seconds=each["sum"]["seconds"])
        for second, each in enumerate(report["intervals"], start=1)
    ]
    if row.compares_profiles:
        return {"samples": samples, "held_by": shares.result()}
    return {"samples": samples}
