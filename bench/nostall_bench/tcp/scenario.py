# SPDX-License-Identifier: GPL-2.0-only
"""Running TCP cells and collecting their raw samples."""

import contextlib
import os
from collections.abc import Iterable, Iterator
from dataclasses import asdict
from pathlib import Path

from nostall import process
from nostall.progress import say
from nostall.sysctl import live, profiles
from nostall_bench import environment
from nostall_bench.latency import trace_latency
from nostall_bench.result import Record
from nostall_bench.tcp import workloads
from nostall_bench.tcp.network import NETEM_PACKETS, Namespace, long_path
from nostall_bench.tcp.settings import Cell

HYSTART = Path("/sys/module/tcp_cubic/parameters/hystart")
SKIP_ABOVE = Path("/sys/module/tcp_input/parameters/skip_collapse_above")
RECORDED_KEYS = ("rmem", "wmem", "notsent_lowat", "congestion_control")


def missing_columns() -> dict[str, str]:
    """Those that this kernel cannot run, each with its reason."""
    missing = {}
    if not SKIP_ABOVE.exists():
        missing["skip"] = "only the lab's patched kernel can skip the collapse"
    if not live.path_of(profiles.COLLAPSE_LIMIT_KEY).exists():
        missing["ours"] = f"this kernel has no {profiles.COLLAPSE_LIMIT_KEY}"
    return missing


def run(cells: Iterable[Cell]) -> Iterator[Record]:
    process.require("bpftrace", "ethtool", "ip", "iperf3", "nstat", "sysctl", "tc")
    for cell in cells:
        if cell.column not in missing_columns():
            say(f"tcp: {cell.name}")
            yield _run_cell(cell)


def _run_cell(cell: Cell) -> Record:
    row = cell.row
    # Three hosts share one kernel's TCP memory here, and its pressure is not what we measure.
    tcp_mem = " ".join([str(environment.memory_pages() * 3 // 4)] * 3)
    with contextlib.ExitStack() as undo:
        undo.enter_context(live.temporarily(live.path_of("net.ipv4.tcp_mem"), tcp_mem))
        # HyStart leaves slow start early, and at 300 ms cubic then needs minutes to fill the path.
        undo.enter_context(live.temporarily(HYSTART, "0"))
        if row.deep_backlog:
            backlog = live.path_of("net.core.netdev_max_backlog")
            undo.enter_context(live.temporarily(backlog, str(NETEM_PACKETS)))
        if cell.column == "skip":
            undo.enter_context(live.temporarily(SKIP_ABOVE, str(cell.limit)))
        network = undo.enter_context(
            long_path(row.rtt_ms, row.rate_mbit, loss_percent=row.loss_percent, ipv6=row.ipv6)
        )
        for end in (network.sender, network.receiver):
            _tune(end, cell)

        record: Record = {"cell": asdict(cell), "sysctls": _sysctls(network.receiver)}
        with contextlib.ExitStack() as observers:
            if row.observed:
                tracer = trace_latency(Path(__file__).with_name("making_room.bt"), cell.limit)
                record["latency"] = observers.enter_context(tracer)
            if row.observed and not row.scripted:
                record["bystander"] = observers.enter_context(
                    workloads.bystander(network.receiver, row.seconds)
                )
            before = _busy_seconds()
            record |= workloads.drive(network, row)
            record["busy_seconds"] = _busy_seconds() - before
        record["counters"] = network.receiver.tcp_counters()
        record["sender_counters"] = network.sender.tcp_counters()
        return record


def _busy_seconds() -> float:
    """Idle time is counted exactly, where user and system time are sampled."""
    up, idle = map(float, Path("/proc/uptime").read_text().split())
    return up * os.sysconf("SC_NPROCESSORS_ONLN") - idle


def _tune(end: Namespace, cell: Cell) -> None:
    end.run("sysctl", "--load", profiles.LONG_FAT_PATH)
    least, initial, _ = end.run("sysctl", "--values", "net.ipv4.tcp_rmem").split()
    values = [
        f"net.ipv4.tcp_rmem={least} {initial} {cell.row.buffer_bytes}",
        f"net.ipv4.tcp_congestion_control={cell.row.congestion}",
    ]
    if "ours" not in missing_columns():
        values.append(f"{profiles.COLLAPSE_LIMIT_KEY}={cell.limit if cell.column == 'ours' else 0}")
    end.run("sysctl", *values)


def _sysctls(end: Namespace) -> dict[str, str]:
    keys = [f"net.ipv4.tcp_{key}" for key in RECORDED_KEYS]
    if "ours" not in missing_columns():
        keys.append(profiles.COLLAPSE_LIMIT_KEY)
    values = dict(zip(keys, end.run("sysctl", "--values", *keys).splitlines(), strict=True))
    values["net.ipv4.tcp_mem"] = live.path_of("net.ipv4.tcp_mem").read_text()
    values["hystart"] = HYSTART.read_text()
    return {key: " ".join(value.split()) for key, value in values.items()}
