# SPDX-License-Identifier: GPL-2.0-only
"""The files that `nostall_bench.flows.generated --record` wrote, as the records that were read."""

from __future__ import annotations

import json
import lzma
from pathlib import Path
from types import SimpleNamespace
from typing import NamedTuple

from nostall.flows.advice import advise
from nostall.flows.records import (
    Connection,
    CpuUse,
    HostDrops,
    Memory,
    Observation,
    RateCap,
    Sample,
    Settings,
    Shaper,
)
from nostall.flows.remedies import Machine
from nostall.flows.report import Flow
from nostall.flows.rules.verdict import assess
from nostall.proc import namespaces
from nostall.proc.records import FullCgroup

FOLDER = Path(__file__).parent / "recordings"
MACHINE = Machine("nostall", True, False, 64 << 30, 4096, namespaces.OWN)
_AROUND = {"shaper": Shaper, "host_drops": HostDrops, "cpu": CpuUse}


class End(NamedTuple):
    file: str
    case: SimpleNamespace
    end: str
    right: str | None  # None: any limit that blames no sysctl
    reached: bool  # whether what was planted did hold the flow down
    seen: Observation


def _observation(stored):
    columns = {name: row for name, row in stored["samples"].items() if name in Sample._fields}
    # Some were recorded with these totals only in bytes.
    for segments, size in (("delivered", "acked"), ("segments_received", "received")):
        columns.setdefault(segments, [total // 1448 for total in columns[size]])
    return Observation(
        [Sample(**dict(zip(columns, row))) for row in zip(*columns.values())],
        Settings(*stored["settings"]),
        Memory(*stored["memory"]),
        stored["full_cgroup"] and FullCgroup(*stored["full_cgroup"]),
        [RateCap(*cap) for cap in stored["rate_caps"]],
        *(stored.get(name) and kind(*stored[name]) for name, kind in _AROUND.items()),
    )


def _share_of_path(case, seen):
    first, last = seen.samples[0], seen.samples[-1]
    moved = last.acked + last.received - first.acked - first.received
    return (
        moved
        * 8
        / (last.at_us - first.at_us)
        / case.rate_mbit
        / (1 - getattr(case, "cross_traffic", 0))
    )


def load(pattern="*"):
    for file in sorted(FOLDER.glob(f"{pattern}.json.xz")):
        document = json.loads(lzma.decompress(file.read_bytes()))
        assert document["format_version"] == 1
        for recorded in document["cases"]:
            case, kind = SimpleNamespace(**recorded["case"]), recorded["kind"]
            for end, stored in recorded["ends"].items():
                seen = _observation(stored)
                reached = (_share_of_path(case, seen) > 0.7) == kind["fills_path"]
                yield End(file.name, case, end, kind[end], reached or not kind[end], seen)


def flow_of(seen, machine=MACHINE, namespace=namespaces.OWN):
    connection = Connection("192.0.2.2:40000", "198.51.100.2:443", namespace, None, seen)
    found = assess(seen)
    return Flow(connection, found, advise(connection, found.verdict.cause, machine))


def recorded_flows():
    return [flow_of(end.seen) for end in load()]
