# SPDX-License-Identifier: GPL-2.0-only
"""Running TCP cells and collecting their raw samples."""

import contextlib
from collections.abc import Collection, Iterable, Iterator
from dataclasses import asdict
from pathlib import Path
from typing import cast

from nostall import process, resources
from nostall.measurement import environment
from nostall.progress import say
from nostall.sysctl.files import profiles
from nostall.sysctl.host import live
from nostall_bench.net import tuning
from nostall_bench.net.network import NETEM_PACKETS, Namespace, long_path
from nostall_bench.records import Batches
from nostall_bench.run import leftovers
from nostall_bench.run.latency import trace_latency
from nostall_bench.tcp.runs import Run, SavedCell
from nostall_bench.tcp.settings import Cell, TcpSettings
from nostall_bench.tcp.traffic import workloads

SKIP_ABOVE = Path("/sys/module/tcp_input/parameters/skip_collapse_above")
RECORDED_KEYS = ("rmem", "wmem", "notsent_lowat", "congestion_control", "adv_win_scale")


def missing_columns() -> dict[str, str]:
    """Those that this kernel cannot run, each with its reason."""
    missing = {}
    if not SKIP_ABOVE.exists():
        missing["skip"] = "only the lab's patched kernel can skip the collapse"
    if not live.path_of(profiles.COLLAPSE_LIMIT_KEY).exists():
        missing["ours"] = f"this kernel has no {profiles.COLLAPSE_LIMIT_KEY}"
    return missing


def limit_of(column: str, limit: int) -> dict[str, int]:
    """The patch's sysctl for a column, if this kernel has it."""
    if "ours" in missing_columns():
        return {}
    return {profiles.COLLAPSE_LIMIT_KEY: limit if column == "ours" else 0}


def in_batches(columns: Collection[str], runs: Iterable[Run]) -> Batches[Run]:
    # First a batch without runs, so that a wrong machine is refused before any work.
    yield [], {name: why for name, why in missing_columns().items() if name in columns}
    for each in runs:
        yield [each], {}


def run_cells(settings: TcpSettings) -> Batches[Run]:
    return in_batches({cell.column for cell in settings.cells}, run(settings.cells))


def run(cells: Iterable[Cell]) -> Iterator[Run]:
    process.require("bpftrace", "ethtool", "ip", "iperf3", "nstat", "sysctl", "tc")
    for cell in cells:
        if cell.column not in missing_columns():
            say(f"tcp: {cell.name}")
            yield _run_cell(cell)


def _run_cell(cell: Cell) -> Run:
    row = cell.row
    with contextlib.ExitStack() as undo:
        undo.enter_context(tuning.for_long_paths())
        if row.deep_backlog:
            backlog = live.path_of("net.core.netdev_max_backlog")
            undo.enter_context(leftovers.setting(backlog, str(NETEM_PACKETS)))
        if cell.column == "skip":
            undo.enter_context(leftovers.setting(SKIP_ABOVE, str(cell.limit)))
        network = undo.enter_context(
            long_path(row.rtt_ms, row.rate_mbit, loss_percent=row.loss_percent, ipv6=row.ipv6)
        )
        for end in (network.sender, network.receiver):
            _tune(end, cell)

        record: Run = {
            "cell": cast(SavedCell, asdict(cell)),
            "sysctls": _sysctls(network.receiver),
            "busy_seconds": 0,
            "counters": {},
            "sender_counters": {},
        }
        with contextlib.ExitStack() as observers:
            if row.observed:
                tracer = trace_latency(
                    resources.packaged("nostall_bench.tcp", "making_room.bt"), cell.limit
                )
                record["latency"] = observers.enter_context(tracer)
            if row.observed and not row.scripted:
                record["bystander"] = observers.enter_context(
                    workloads.beside(network.receiver, row.seconds)
                )
            before = environment.busy_seconds()
            traffic = workloads.drive(network, row)
            record["busy_seconds"] = environment.busy_seconds() - before
        record["counters"] = network.receiver.tcp_counters()
        record["sender_counters"] = network.sender.tcp_counters()
        return {**record, **traffic}


def _tune(end: Namespace, cell: Cell) -> None:
    values: dict[str, object] = dict(ours := tuning.profile("long-fat-path"))
    least, initial, _ = ours["net.ipv4.tcp_rmem"].split()
    values["net.ipv4.tcp_rmem"] = f"{least} {initial} {cell.row.buffer_bytes}"
    values["net.ipv4.tcp_congestion_control"] = cell.row.congestion
    if cell.row.compares_profiles:
        # As published, on both sides. It does nothing from Linux 6.6.
        values["net.ipv4.tcp_adv_win_scale"] = -2
    if cell.row.win_scale is not None:
        values["net.ipv4.tcp_adv_win_scale"] = cell.row.win_scale
    if cell.column == "before":
        values |= tuning.BEFORE
    tuning.tune(end, values | limit_of(cell.column, cell.limit))


def _sysctls(end: Namespace) -> dict[str, str]:
    keys = [f"net.ipv4.tcp_{key}" for key in RECORDED_KEYS]
    if "ours" not in missing_columns():
        keys.append(profiles.COLLAPSE_LIMIT_KEY)
    values = dict(zip(keys, end.run("sysctl", "--values", *keys).splitlines(), strict=True))
    values["net.ipv4.tcp_mem"] = live.path_of("net.ipv4.tcp_mem").read_text()
    values["hystart"] = tuning.HYSTART.read_text()
    return {key: " ".join(value.split()) for key, value in values.items()}
