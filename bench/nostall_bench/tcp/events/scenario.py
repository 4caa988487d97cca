# SPDX-License-Identifier: GPL-2.0-only
"""Running each event in namespaces of its own."""

import re
from collections import Counter
from dataclasses import asdict
from typing import cast

from nostall import process, resources
from nostall.errors import NostallError
from nostall.proc import ram
from nostall.progress import say
from nostall.trace import bpftrace
from nostall_bench.net import network, tuning
from nostall_bench.net.network import Namespace
from nostall_bench.records import Batches
from nostall_bench.tcp.events.settings import (
    EVENTS,
    RATE_MBIT,
    SENDER_PORT,
    Case,
    EventSettings,
    Run,
    Timings,
    round_trip_seconds,
)
from nostall_bench.tcp.rows import MIB
from nostall_bench.tcp.scenario import limit_of, missing_columns

TIMED = ("tcp_v4_do_rcv", "tcp_write_timer_handler", "tcp_close")
# The sender's two, the receiver's with its overhead, and room to spare.
WINDOWS_IN_MEMORY = 5


def _script() -> str:
    def for_each(probes: re.Match[str]) -> str:
        return "".join(
            probes[0].replace("FUNCTION", name).replace("PLACE", str(place))
            for place, name in enumerate(TIMED)
        )

    text = resources.text("nostall_bench.tcp.events", "calls.bt")
    return re.sub(r"(?ms)^kfunc:FUNCTION.*(?=^END)", for_each, text)


def _tune(end: Namespace, case: Case) -> None:
    tuning.tune(end, {**tuning.profile("long-fat-path"), **limit_of(case.column, case.limit)})


def _program(place: Namespace, module: str, *arguments: process.Argument) -> Timings:
    found: Timings = place.python("-m", f"{__package__}.{module}", *arguments)
    return found


def _of_a_flow(case: Case) -> tuple[Timings, Counter[str]]:
    window = case.window_mib * MIB
    with network.long_path(round_trip_seconds(window) * 1000, RATE_MBIT) as path:
        for end in (path.sender, path.receiver):
            _tune(end, case)
        with bpftrace.running(_script(), SENDER_PORT) as maps:
            timings = _program(path.receiver, "flow", case.event, window, path.sender.name)
        timings |= Timings(receiver_ns=maps["@receiver_ns"], sender_ns=maps["@sender_ns"])
        return timings, Counter(path.sender.tcp_counters()) + Counter(path.receiver.tcp_counters())


def _of_a_script(case: Case) -> tuple[Timings, Counter[str]]:
    with network.namespace("scripted") as place:
        _tune(place, case)
        timings = _program(place, "scripted", case.event, case.window_mib * MIB or case.limit)
        return timings, +Counter(place.tcp_counters())


def run(settings: EventSettings) -> Batches[Run]:
    process.require("ip", "nstat", "sysctl", "tc")
    if any(EVENTS[case.event].flow for case in settings.cases):
        process.require("bpftrace", "ethtool")
    needed = WINDOWS_IN_MEMORY * max(case.window_mib for case in settings.cases)
    if needed * MIB > ram.total_ram():
        raise NostallError(f"this needs {needed} MiB of memory: choose smaller windows with --row")
    asked = {case.column for case in settings.cases}
    skipped = {name: why for name, why in missing_columns().items() if name in asked}
    yield [], skipped
    for case in settings.cases:
        if case.column in skipped:
            continue
        say(f"tcp: {case.event}, {case.window_mib} MiB, {case.column}")
        with tuning.for_long_paths():
            timings, counters = (_of_a_flow if EVENTS[case.event].flow else _of_a_script)(case)
        yield [cast(Run, {**asdict(case), **timings, "counters": dict(counters)})], {}
